"""The process that holds R. It is run as a script, and answers pickled calls until its input closes.

R gets a process of its own because it must be loaded before pyarrow, keeps to one thread, and ignores Ctrl-C.
"""

import os
import pickle
import sys
from pathlib import Path
from typing import Any


def serve() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever R prints must not mix with the answers

    from rpy2.rinterface_lib import embedded

    embedded.set_initoptions(("rpy2", "--quiet", "--no-save", "--no-restore"))

    from rpy2 import robjects  # isort: skip
    import numpy as np
    from rpy2.robjects import numpy2ri

    def to_r(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        converted = robjects.StrVector(value.tolist()) if value.dtype.kind == "U" else numpy2ri.numpy2rpy(value)
        return converted if value.ndim > 1 else robjects.r["as.vector"](converted)

    def from_r(value: Any) -> Any:
        if isinstance(value, robjects.ListVector):
            return {name: from_r(item) for name, item in zip(value.names, value, strict=True)}
        return list(value) if isinstance(value, robjects.StrVector) else np.array(value)

    # The user's profile has run, to set library paths. Discard any objects it made, and reset the random generator.
    robjects.r("rm(list = ls(all.names = TRUE)); RNGkind('default', 'default', 'default')")
    for source in sorted(Path(__file__).with_name("R").glob("*.R")):
        robjects.r["source"](str(source))
    calls = os.fdopen(sys.stdin.fileno(), "rb")
    while calls.peek(1):
        function, arguments = pickle.load(calls)
        converted = robjects.r["list"](**{name: to_r(value) for name, value in arguments.items()})
        pickle.dump(from_r(robjects.globalenv["call_for_python"](function, converted)), answers)
        answers.flush()


if __name__ == "__main__":
    serve()
