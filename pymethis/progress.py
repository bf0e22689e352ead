"""Progress bars and status messages, all of which go to standard error."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


_SECONDS_BETWEEN_LOG_LINES = 15


def set_quiet(quiet: bool = True) -> None:
    """Turn progress bars and status messages off, or on again. Warnings and errors still appear.

    Args:
        quiet: True, the default, turns them off; False turns them on.

    Example:
        >>> pm.set_quiet()
        >>> len(pm.simulate(pulse, like=data, simulations=10, seed=1, like_methis=True))  # shows no progress bar
        10
    """
    console.quiet = quiet


def say(text: str) -> None:
    console.print(text, soft_wrap=True)


@contextmanager
def track(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, and yield a function that advances it by a number of steps.

    Outside a terminal or notebook, as in a log file, an occasional line of progress replaces the bar.
    """
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        *([progress.MofNCompleteColumn()] if total else []),
        progress.TimeElapsedColumn(),
        *([progress.TimeRemainingColumn(), progress.TextColumn("left")] if total else []),
        console=console,
        refresh_per_second=3,
        transient=True,
        disable=console.quiet or not (console.is_terminal or console.is_jupyter),
    )
    task = bar.add_task(description, total=total)
    start = last_line = time.monotonic()

    def advance(steps: int) -> None:
        nonlocal last_line
        bar.advance(task, steps)
        if bar.disable and total and time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
            last_line, done = time.monotonic(), bar.tasks[0].completed
            left = timedelta(seconds=round((last_line - start) * (total - done) / done))
            say(f"{description}: {done:,.0f} of {total:,}, {left} left")

    with bar:
        yield advance
    say(f"{description}: done in {time.monotonic() - start:.1f} s")


def count_slowly(description: str, things: str) -> Callable[[int], None]:
    """Return a function that adds to a count of `things` and occasionally prints it, for work of unknown length."""
    done, last_line = 0, time.monotonic()

    def advance(steps: int) -> None:
        nonlocal done, last_line
        done += steps
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
            last_line = time.monotonic()
            say(f"{description}: {done:,} {things} so far")

    return advance


def tracked[Result](description: str, results: Iterable[Result], total: int) -> list[Result]:
    """Collect `total` results into a list while showing a progress bar."""
    collected = []
    with track(description, total) as advance:
        for result in results:
            collected.append(result)
            advance(1)
    return collected
