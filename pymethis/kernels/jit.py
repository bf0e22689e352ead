"""The decorators that compile and cache kernels with Numba, and the note that tells the user of a compilation."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from pymethis.progress import say

_OPTIONS = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile for this processor, with IEEE arithmetic."""
    return _cached(function, fastmath=False)  # if unset, fastmath is inherited from the first caller to be compiled


def vector_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile with sums free to be reordered, which lets them use vector instructions."""
    # Each cached caller holds its own copy of the function, which may sum in a different order. Without inlining, all
    # callers would use whichever copy was loaded first, and rounding would depend on the order of loading.
    return _cached(function, fastmath={"reassoc", "contract", "nsz"}, forceinline=True)


def inline[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a helper that is inlined into its callers. They must all be `kernel`s, or all be `vector_kernel`s."""
    return numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function)


def _cached[Function: Callable[..., object]](function: Function, **options: Any) -> Function:
    # Numba's cache does not notice edits to other files that a function calls into. The cache is named after the
    # function, so adding a digest of all the kernels' source to that name forces a recompilation.
    function.__qualname__ += f"_{_kernels_digest()}"
    try:
        return numba.njit(**_OPTIONS, **options, cache=True)(function)
    except RuntimeError:  # neither the installation nor the home folder can be written to
        _Announcer.outlook = "To keep them for the next time, set NUMBA_CACHE_DIR to a folder that can be written to."
        return numba.njit(**_OPTIONS, **options)(function)


@cache
def _kernels_digest() -> str:
    texts = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    digest = hashlib.sha256(b"".join(text for text in texts if b"numba" in text or b"pymethis.kernels" in text))
    # Numba's cache also ignores whether bounds checks are on, so checked kernels need names of their own.
    return digest.hexdigest()[:8] + "_checked" * bool(numba.config.BOUNDSCHECK)


class _Announcer(event.Listener):
    """Explains the wait, once per process, when Numba starts to compile a kernel of this package."""

    announced = False
    outlook = "That is only done once."

    def on_start(self, compilation: event.Event) -> None:
        if not self.announced and compilation.data["dispatcher"].py_func.__module__.startswith("pymethis"):
            self.announced = True
            say(f"Compiling kernels for this processor, in 10 to 20 seconds. {self.outlook}")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
