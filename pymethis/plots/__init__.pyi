from . import ancestry as ancestry
from . import canvas as canvas
from . import fit as fit
from . import parameters as parameters
from . import populations as populations
from . import scenarios as scenarios
