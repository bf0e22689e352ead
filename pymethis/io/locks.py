"""Keeps two runs from writing the same output."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pymethis.errors import PymethisError

if TYPE_CHECKING:
    import filelock

_NO_FLOCK = (
    errno.ENOSYS,
    errno.ENOLCK,
    errno.EOPNOTSUPP,
)  # as on Lustre without flock, or NFS without its lock manager
_LEASE_SECONDS = 20


@contextmanager
def exclusively(path: Path, *, patience: float = 0) -> Iterator[None]:
    """Hold `path` against other runs, after waiting up to `patience` seconds. The hold ends with the process."""
    import filelock  # slow to import, and many commands write nothing

    try:
        lock = _acquire(path, patience)
    except filelock.Timeout:
        raise PymethisError(f"Another run is writing {path}. Wait for it, or choose another output.") from None
    try:
        yield
    finally:
        lock.release()


def _acquire(path: Path, patience: float) -> filelock.BaseFileLock:
    import filelock

    lock: filelock.BaseFileLock = filelock.FileLock(path.with_name(f".{path.name}.lock"), fallback_to_soft=False)
    try:
        lock.acquire(timeout=patience)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        # A live run keeps touching its lease. Only by watching it can another machine tell that the run has died.
        lock = filelock.SoftFileLease(
            path.with_name(f".{path.name}.lease"), lease_duration=_LEASE_SECONDS, heartbeat_interval=_LEASE_SECONDS / 10
        )
        lock.acquire(timeout=patience + 1.2 * _LEASE_SECONDS)
    return lock
