"""Writes a job's output files into a folder, all or none, and locks outputs against other runs.

A job is one command that writes results. Its files are first written in the hidden folder .pymethis. Once all are
complete, a plan of renames is saved there and carried out: the old files move out, and then the new ones move in. If
the process is killed partway, the next job finishes the plan. A record of each job's files stays in .pymethis, so that
the user's own files are never replaced unasked.
"""

import errno
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict
from urllib.parse import quote

from pymethis.errors import PymethisError
from pymethis.io.files import OVERWRITE_REMEDY, PathLike, check_writable, write_text

if TYPE_CHECKING:
    import filelock

_STATE = ".pymethis"
_SIGNED_BYTES = 1 << 20
_SECONDS_FOR_RENAMES = 60
_SECONDS_TO_WRITE_RESULTS = 120  # a file modified more than this long after results.json was edited by the user

# The errors of a file system that has no locks, such as Lustre without flock, or NFS without its lock manager.
_NO_FLOCK = (
    errno.ENOSYS,
    errno.ENOLCK,
    errno.EOPNOTSUPP,
)
_LEASE_SECONDS = 20


class _Record(TypedDict):
    """What a finished job wrote.

    Attributes:
        job: A digest of each setting that identifies the job.
        files: The `signature` of each file, by its name.
        resumable: The names of the files that were written as `Resumable`.
    """

    job: dict[str, str]
    files: dict[str, str]
    resumable: list[str]


@dataclass(frozen=True)
class Resumable(os.PathLike[str]):
    """An output that is slow to make, such as a reference table, and so is kept if its job is interrupted.

    It is written at `waiting`, and moves to `path` when the whole job has finished.
    """

    path: Path
    waiting: Path

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def signature(path: Path) -> str:
    """Identify a file cheaply, by its size and a checksum of its first and last MiB. Return "" if it is absent."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        checksum, size = zlib.crc32(file.read(_SIGNED_BYTES)), file.seek(0, os.SEEK_END)
        file.seek(max(size - _SIGNED_BYTES, 0))
        return f"{size}:{zlib.crc32(file.read(), checksum):08x}"


@contextmanager
def job_outputs(
    folder: PathLike, names: Sequence[str], job: Mapping[str, Any], *, overwrite: bool, inputs: Collection[Path] = ()
) -> Iterator[Outputs]:
    """Yield an `Outputs` that says where to write a job's files. They move into `folder` if the block succeeds.

    Args:
        folder: The output folder.
        names: The files that the job may write, in the folder or in one below it. An earlier job that wrote any of them
            has all its files replaced. The first name is moved in last, so its presence shows that all are there.
        job: The settings that identify the job. An earlier job counts as the same if every setting that it recorded has
            the same value here.
        overwrite: Whether to replace files that this job did not write.
        inputs: The files that the job reads, which are never replaced.
    """
    outputs = Outputs(Path(folder).expanduser(), names, job, overwrite, inputs)
    with exclusively(check_writable(outputs.folder / names[0])):
        try:
            outputs.begin()
            yield outputs
            outputs.publish()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise PymethisError(
                f"Cannot write the results in {outputs.folder}: {error.strerror or error}. The folder is unchanged. "
                "Make room, and run the same command again."
            ) from None
        finally:
            outputs.clean_up()


class Outputs:
    """The output files of a job in progress. `job_outputs` makes one, and describes its arguments."""

    def __init__(
        self, folder: Path, names: Sequence[str], job: Mapping[str, Any], overwrite: bool, inputs: Collection[Path]
    ) -> None:
        self.folder, self._names, self._overwrite = folder, list(names), overwrite
        self._job = {name: _digest(value) for name, value in job.items()}
        self._inputs = {path.resolve() for path in inputs}
        self._state, self._key = folder / _STATE, _digest(names[0])
        self._new, self._plan = self._state / f"{self._key}.new", self._state / f"{self._key}.plan"
        self.waiting_folder = self._state / "waiting"
        self._resumable: dict[str, str] = {}  # by name, the signature of the file that was already in the folder

    def path(self, name: str) -> Path:
        """Return the temporary path at which to write one of the job's `names`."""
        assert name in self._names
        (self._new / name).parent.mkdir(exist_ok=True)
        return self._new / name

    def resumable(self, name: str) -> Resumable:
        """Add a resumable file to the job. Its writer must check that any existing file is from the same job."""
        self.waiting_folder.mkdir(exist_ok=True)
        self._resumable[name] = signature(self.folder / name)
        return Resumable(self.folder / name, self.waiting_folder / name)

    def replace_resumable(self, name: str, write: Callable[[Path], None]) -> None:
        """Have `write` save a resumable file whole, in place of what its parts or an earlier run held."""
        write(self.waiting_folder / name)
        shutil.rmtree(self.folder / f"{name}.parts", ignore_errors=True)

    def begin(self) -> None:
        """Check that no file would be lost, and make an empty folder for the new files."""
        self._state.mkdir(exist_ok=True)
        with self._alone_in_folder():
            self._refuse_losses(self._names, self._earlier_jobs())
        shutil.rmtree(self._new, ignore_errors=True)
        self._new.mkdir()

    def publish(self) -> None:
        """Move out the files of the jobs being replaced, and move in the new files and their record."""
        sources = {name: self.waiting_folder / name for name in self._resumable}
        sources |= {name: self._new / name for name in reversed(self._names) if (self._new / name).exists()}
        files = {name: signature(source) for name, source in sources.items()}
        write_text(self._new / ".record", json.dumps(_Record(job=self._job, files=files, resumable=[*self._resumable])))
        (old := self._new / ".old").mkdir()
        with self._alone_in_folder():
            earlier = self._earlier_jobs()
            self._refuse_losses(sources, earlier)
            leaving = dict.fromkeys(reversed(sources), old)
            for record in earlier.values():
                for name in filter(lambda name: name not in sources, self._untouched(record)):
                    is_worth_keeping = name in record["resumable"] and self._difference(record) is None
                    is_kept_already = (self.waiting_folder / name).exists()
                    leaving[name] = self.waiting_folder if is_worth_keeping and not is_kept_already else old
            moves = [(self.folder / name, place / name) for name, place in leaving.items()]
            record_file = self._state / f"{self._key}.json"
            moves += [(path, old / path.name) for path in {*earlier, record_file}]
            moves += [(self._new / ".record", record_file)]
            moves += [(source, self.folder / name) for name, source in sources.items()]
            steps = [(*(str(path.relative_to(self.folder)) for path in move), signature(move[0])) for move in moves]
            write_text(self._plan, json.dumps(steps))
            try:
                self._carry_out(self._plan)
            except KeyboardInterrupt:
                self._carry_out(self._plan)
                raise

    def clean_up(self) -> None:
        if not self._plan.exists():
            shutil.rmtree(self._new, ignore_errors=True)
        with suppress(OSError):  # only if it is empty
            self.waiting_folder.rmdir()

    @contextmanager
    def _alone_in_folder(self) -> Iterator[None]:
        """Lock the folder against other jobs' renames, and finish any plan that an interrupted job left."""
        with exclusively(self._state / "renames", patience=_SECONDS_FOR_RENAMES):
            for plan in self._state.glob("*.plan"):
                self._carry_out(plan)
            yield

    def _carry_out(self, plan: Path) -> None:
        """Do a plan's renames. This is safe to repeat: a file moves only if it is unchanged and its target is free."""
        steps = [(self.folder / old, self.folder / new, seen) for old, new, seen in _load(plan) or ()]
        due = [(source, target) for source, target, seen in steps if seen and signature(source) == seen]
        for source, target in due:
            if not target.exists() and _is_within(self.folder, source, target):
                target.parent.mkdir(exist_ok=True)
                source.rename(target)
        plan.unlink(missing_ok=True)

    def _earlier_jobs(self) -> dict[Path, _Record]:
        """Return the records of the jobs that this one would replace, by each record's path."""
        records: dict[Path, _Record] = {path: found for path in self._state.glob("*.json") if (found := _load(path))}
        is_recorded = any("results.json" in record["files"] for record in records.values())
        if not is_recorded and (found := _record_from_results(self.folder, self._names)):
            records[self._state / "none"] = found
        return {path: record for path, record in records.items() if not record["files"].keys().isdisjoint(self._names)}

    def _untouched(self, record: _Record) -> list[str]:
        """List a job's files that are still as it wrote them. One that has changed since counts as the user's."""
        return [name for name, seen in reversed(record["files"].items()) if signature(self.folder / name) == seen]

    def _difference(self, record: _Record) -> str | None:
        """Name the first setting in which a recorded job differs from this one, or return None."""
        return next((name for name, value in record["job"].items() if self._job.get(name) != value), None)

    def _refuse_losses(self, names: Collection[str], earlier: Mapping[Path, _Record]) -> None:
        """Refuse to replace an input or, without `overwrite`, another job's results or the user's own files."""
        ours = set()
        for record in earlier.values():
            ours.update(left := self._untouched(record))
            if left and (difference := self._difference(record)) and not self._overwrite:
                raise PymethisError(
                    f"{self.folder} holds results of another job, which differs in its {difference}. {OVERWRITE_REMEDY}"
                )
        for part in {(self.folder / name).parent for name in names} - {self.folder}:
            if os.path.lexists(part) and (part.is_symlink() or not part.is_dir()):
                raise PymethisError(f"{part} is not a plain folder, and results go there. Choose another output.")
        for name in [*names, *ours]:
            if not os.path.lexists(path := self.folder / name):
                continue
            if path.resolve() in self._inputs or not path.is_file():
                cause = "this job reads it" if path.is_file() else "it is not a plain file"
                raise PymethisError(f"{path} cannot be replaced, since {cause}. Choose another output.")
            if not (self._overwrite or name in ours or self._resumable.get(name) == signature(path)):
                raise PymethisError(f"{path} exists, and this job did not write it as it is. {OVERWRITE_REMEDY}")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _is_within(folder: Path, *paths: Path) -> bool:
    return all(path.parent.resolve().is_relative_to(folder.resolve()) for path in paths)


def _load(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError, ValueError:
        return None


def _record_from_results(folder: Path, possible: Sequence[str]) -> _Record | None:
    """Rebuild a job's record from results.json, for an output folder of `run` or `date` that has no record.

    Such a folder was copied without its hidden files, or written by release 0.1. Those of the `possible` names
    that lie in its `folders` count too.
    """
    try:
        results, written = _load(folder / "results.json"), (folder / "results.json").stat().st_mtime
        is_dating = results["software"]["pymethis"] and not results.get("choice")
        job = {"command": "date", "results": None}
        names, tables = ["tracts.bed", "ancestry.arrow", *["dropped.tsv"] * ("people" in results)], []
        if not is_dating:
            job = {"command": "run", "data": results["data"]["fingerprint"]}
            job |= {name: results[name] for name in ("seed", "like_methis")}
            names = ["dropped.tsv", *["history.yaml"] * bool(results["history"])]
            names += ["tracts.bed"] * bool(results.get("dating"))
            tables = ["reference.arrow", *[winner_table_name(results["choice"]["best"])] * bool(results["estimation"])]
        names += [name for name in possible if Path(name).parent.name in results.get("folders", ())]
    except OSError, KeyError, TypeError:
        return None
    files = {
        name: signature(path)
        for name in (*tables, *names, "results.json", "report.html")
        if (path := folder / name).is_file() and path.stat().st_mtime < written + _SECONDS_TO_WRITE_RESULTS
    }
    return _Record(job={name: _digest(value) for name, value in job.items()}, files=files, resumable=tables)


def winner_table_name(scenario: str) -> str:
    """Return the file name for the further simulations of the chosen scenario."""
    return f"winner-{quote(scenario, safe='')[:200]}.arrow"


@contextmanager
def exclusively(path: Path, *, patience: float = 0) -> Iterator[None]:
    """Lock `path` against other runs, waiting up to `patience` seconds. The lock does not outlive the process."""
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
        # Fall back on a lease file, which a live run keeps renewing. Another machine can tell that the run has died
        # only by watching that file for a whole lease, hence the longer timeout.
        lock = filelock.SoftFileLease(
            path.with_name(f".{path.name}.lease"), lease_duration=_LEASE_SECONDS, heartbeat_interval=_LEASE_SECONDS / 10
        )
        lock.acquire(timeout=patience + 1.2 * _LEASE_SECONDS)
    return lock
