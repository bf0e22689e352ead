"""Threads for kernels that release the GIL."""

import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context

from pymethis.errors import PymethisError

_ENDINGS: ContextVar[tuple[threading.Event, ...]] = ContextVar("endings", default=())  # of the maps that a task is in


def worker_count(workers: int | None) -> int:
    """Return the number of threads to use. None means every core that this process may use."""
    if workers is None:
        return os.process_cpu_count() or 1
    if workers < 1:
        raise PymethisError(f"workers must be at least 1, not {workers}.")
    return workers


def map_in_threads[Task, Result](
    work: Callable[[Task], Result], tasks: Iterable[Task], workers: int | None
) -> Generator[Result]:
    """Yield `work(task)` for each task, in order, using threads. An error or Ctrl-C cancels the tasks not yet begun."""
    pool, context, ended = ThreadPoolExecutor(worker_count(workers)), copy_context(), threading.Event()
    context.run(_ENDINGS.set, (*_ENDINGS.get(), ended))
    # pandas and Numba change the warning filters in a way that is not thread-safe and can leave all later warnings
    # muted, so restore the filters afterwards.
    with warnings.catch_warnings():
        try:
            yield from pool.map(lambda task: context.copy().run(work, task), tasks)
        finally:
            ended.set()
            pool.shutdown(wait=False, cancel_futures=True)


def stop_if_cancelled() -> None:
    """End a long task of `map_in_threads` whose result is no longer wanted, as after Ctrl-C."""
    if any(ended.is_set() for ended in _ENDINGS.get()):
        raise CancelledError


def read_ahead[Result](results: Iterator[Result]) -> Iterator[Result]:
    """Yield the same results, computing the next in another thread while one is in use. No result may be None."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, results, None)
        while (result := coming.result()) is not None:
            coming = pool.submit(next, results, None)
            yield result


class PerThread[Result]:
    """Keeps a separate object, such as a kernel's working memory, for each thread. `make` creates it on first use."""

    def __init__(self, make: Callable[[], Result]) -> None:
        self._make = make
        self.by_thread: dict[int, Result] = {}

    def get(self) -> Result:
        if (thread := threading.get_ident()) not in self.by_thread:
            self.by_thread[thread] = self._make()
        return self.by_thread[thread]
