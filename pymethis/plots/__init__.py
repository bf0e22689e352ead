"""Figures, drawn from plain frames. None touches pyplot's state or needs a display.

The modules load on first use, as `plots.scenarios.confusion(...)`, because matplotlib is slow to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
