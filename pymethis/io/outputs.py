"""Gives a folder all of a job's files or none, and replaces nothing else unasked.

The files are made in the hidden folder .pymethis. Once all are whole, a plan of renames is saved there and carried
out: the old files leave first, and then the new ones arrive. The next job finishes a plan that a kill cut short. A
record of each job's files stays there, to tell them from the user's own.
"""

import errno
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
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
_SECONDS_TO_WRITE_RESULTS = 120  # a file that was changed longer than this after results.json is the user's

_NO_FLOCK = (
    errno.ENOSYS,
    errno.ENOLCK,
    errno.EOPNOTSUPP,
)  # as on Lustre without flock, or NFS without its lock manager
_LEASE_SECONDS = 20


class _Record(TypedDict):
    """What makes the `job` what it is; each of its `files`' signature; and which of them are `resumable`."""

    job: dict[str, str]
    files: dict[str, str]
    resumable: list[str]


@dataclass(frozen=True)
class Resumable(os.PathLike[str]):
    """A costly file that will be `path`. It is kept at `waiting` until its job is whole, even if that is stopped."""

    path: Path
    waiting: Path

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def signature(path: Path) -> str:
    """A file's size and a checksum of its two ends, which is quick at any size; "" if there is no such file."""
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
    """Yield the places to write a job's files. They enter the folder if the block ends without an error.

    Args:
        folder: Where they go.
        names: Those that the job may write. Earlier jobs that wrote any of them are replaced whole. The first is the
            last to arrive.
        job: What tells it from another job. An earlier job with only some of these items counts as the same.
        overwrite: Replace files that this job did not write.
        inputs: The files that it reads, which it never replaces.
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
                f"Cannot write the results in {outputs.folder}: {error.strerror or error}. What it held is as it was. "
                "Make room, and run the same command again."
            ) from None
        finally:
            outputs.clean_up()


class Outputs:
    """`job_outputs` makes one, and describes its arguments."""

    def __init__(
        self, folder: Path, names: Sequence[str], job: Mapping[str, Any], overwrite: bool, inputs: Collection[Path]
    ) -> None:
        self.folder, self._names, self._overwrite = folder, list(names), overwrite
        self._job = {name: _digest(value) for name, value in job.items()}
        self._inputs = {path.resolve() for path in inputs}
        self._state, self._key = folder / _STATE, _digest(names[0])
        self._new, self._plan = self._state / f"{self._key}.new", self._state / f"{self._key}.plan"
        self.waiting_folder = self._state / "waiting"
        self._resumable: dict[str, str] = {}  # the signature of what the folder had under each name

    def path(self, name: str) -> Path:
        """Where to write one of the names."""
        assert name in self._names
        return self._new / name

    def resumable(self, name: str) -> Resumable:
        """A further file, whose writer judges by its content whether the folder's is of the same job."""
        self.waiting_folder.mkdir(exist_ok=True)
        self._resumable[name] = signature(self.folder / name)
        return Resumable(self.folder / name, self.waiting_folder / name)

    def begin(self) -> None:
        self._state.mkdir(exist_ok=True)
        with self._alone_in_folder():
            self._refuse_losses(self._names, self._earlier_jobs())
        shutil.rmtree(self._new, ignore_errors=True)
        self._new.mkdir()

    def publish(self) -> None:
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
        with exclusively(self._state / "renames", patience=_SECONDS_FOR_RENAMES):
            for plan in self._state.glob("*.plan"):
                self._carry_out(plan)
            yield

    def _carry_out(self, plan: Path) -> None:
        """It can be repeated: a file moves only if it is still the one that the plan saw, and only to a free name."""
        steps = [(self.folder / old, self.folder / new, seen) for old, new, seen in _load(plan) or ()]
        due = [(source, target) for source, target, seen in steps if seen and signature(source) == seen]
        for source, target in due:
            if not target.exists() and _is_within(self.folder, source, target):
                source.rename(target)
        plan.unlink(missing_ok=True)

    def _earlier_jobs(self) -> dict[Path, _Record]:
        """By its file, the record of each job that this one would replace."""
        records: dict[Path, _Record] = {path: found for path in self._state.glob("*.json") if (found := _load(path))}
        is_recorded = any("results.json" in record["files"] for record in records.values())
        if not is_recorded and (found := _record_from_results(self.folder)):
            records[self._state / "none"] = found
        return {path: record for path, record in records.items() if not record["files"].keys().isdisjoint(self._names)}

    def _untouched(self, record: _Record) -> list[str]:
        """A file that has been changed since is the user's."""
        return [name for name, seen in reversed(record["files"].items()) if signature(self.folder / name) == seen]

    def _difference(self, record: _Record) -> str | None:
        return next((name for name, value in record["job"].items() if self._job.get(name) != value), None)

    def _refuse_losses(self, names: Collection[str], earlier: Mapping[Path, _Record]) -> None:
        ours = set()
        for record in earlier.values():
            ours.update(left := self._untouched(record))
            if left and (difference := self._difference(record)) and not self._overwrite:
                raise PymethisError(
                    f"{self.folder} holds results of another job, which differs in its {difference}. {OVERWRITE_REMEDY}"
                )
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


def _record_from_results(folder: Path) -> _Record | None:
    """For a folder of `run` or `date` without a record: one that release 0.1 wrote, or a copy of the visible files."""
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
    except OSError, KeyError, TypeError:
        return None
    files = {
        name: signature(path)
        for name in (*tables, *names, "results.json", "report.html")
        if (path := folder / name).is_file() and path.stat().st_mtime < written + _SECONDS_TO_WRITE_RESULTS
    }
    return _Record(job={name: _digest(value) for name, value in job.items()}, files=files, resumable=tables)


def winner_table_name(scenario: str) -> str:
    return f"winner-{quote(scenario, safe='')[:200]}.arrow"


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
