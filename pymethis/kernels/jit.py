"""Numba's options, set once for every kernel."""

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
    return _cached(function, fastmath=False)  # if unset, it would follow whichever caller was compiled first


def vector_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile with sums free to be reordered, which lets them use vector instructions."""
    # Each caller holds its own copy, with its own order. Unless that is inlined, the first to be loaded serves all.
    return _cached(function, fastmath={"reassoc", "contract", "nsz"}, forceinline=True)


def inline[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a step of an inner loop into its callers, which must be kernels of one kind."""
    return numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function)


def _cached[Function: Callable[..., object]](function: Function, **options: Any) -> Function:
    # Numba names its cache after the function, and would not notice a new version of a file that this one calls into.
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
    # Nor would it notice that a cached kernel was compiled without the bounds checks that are now asked for.
    return digest.hexdigest()[:8] + "_checked" * bool(numba.config.BOUNDSCHECK)


class _Announcer(event.Listener):
    announced = False
    outlook = "That is only done once."

    def on_start(self, compilation: event.Event) -> None:
        if not self.announced and compilation.data["dispatcher"].py_func.__module__.startswith("pymethis"):
            self.announced = True
            say(f"Compiling kernels for this processor, in 10 to 20 seconds. {self.outlook}")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
