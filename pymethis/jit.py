"""Numba's options, set once for every kernel."""

from collections.abc import Callable
from typing import TypeVar

import numba
from numba.core import event

from pymethis.progress import say

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {"nogil": True, "cache": True, "no_cfunc_wrapper": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile for this processor, with IEEE arithmetic."""
    return numba.njit(**_OPTIONS)(function)


def vector_kernel(function: Function) -> Function:
    """Compile with sums free to be reordered, which lets them use vector instructions."""
    return numba.njit(**_OPTIONS, fastmath={"reassoc", "contract", "nsz"})(function)


def inline(function: Function) -> Function:
    """Compile a step of an inner loop into its callers."""
    return numba.njit(error_model="numpy", forceinline=True)(function)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.announced and compilation.data["dispatcher"].py_func.__module__.startswith("pymethis"):
            self.announced = True
            say("Compiling kernels for this processor. It takes some seconds, and only the first time.")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
