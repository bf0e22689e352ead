"""Threads for kernels that release the GIL."""

import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from pymethis.errors import PymethisError


def worker_count(workers: int | None) -> int:
    """By default, every core that this process may use."""
    if workers is None:
        return os.process_cpu_count() or 1
    if workers < 1:
        raise PymethisError(f"workers must be at least 1, not {workers}.")
    return workers


def map_in_threads[Task, Result](
    work: Callable[[Task], Result], tasks: Iterable[Task], workers: int | None
) -> Generator[Result]:
    """Results in the order of the tasks. An error or Ctrl-C drops the tasks that have not begun."""
    pool, context = ThreadPoolExecutor(worker_count(workers)), copy_context()
    # pandas and Numba catch warnings in a way that is not safe among threads, and can leave all later ones muted.
    with warnings.catch_warnings():
        try:
            yield from pool.map(lambda task: context.copy().run(work, task), tasks)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def read_ahead[Result](results: Iterator[Result]) -> Iterator[Result]:
    """The same results, each made in another thread while the one before is in use. None must not be among them."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, results, None)
        while (result := coming.result()) is not None:
            coming = pool.submit(next, results, None)
            yield result


class PerThread[Result]:
    """One object for each thread that asks, such as a kernel's working memory."""

    def __init__(self, make: Callable[[], Result]) -> None:
        self._make = make
        self.by_thread: dict[int, Result] = {}

    def get(self) -> Result:
        if (thread := threading.get_ident()) not in self.by_thread:
            self.by_thread[thread] = self._make()
        return self.by_thread[thread]
