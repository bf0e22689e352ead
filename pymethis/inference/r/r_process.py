"""Starts, calls and stops the processes that hold R."""

import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from pymethis.errors import PymethisError, warn


class _Process:
    def __init__(self, scratch: str) -> None:
        # R lies beside Python in a conda environment, which need not have been activated.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        self._log = Path(tempfile.mkdtemp(dir=scratch), "log")
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("r_worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"PATH": path, "TMPDIR": scratch, "OPENBLAS_NUM_THREADS": "1"},
                cwd=scratch,  # R would run a .Rprofile in the working folder
                start_new_session=True,  # Ctrl-C reaches only us, and we stop R
            )

    def call(self, function: str, arguments: dict[str, Any]) -> dict[str, Any]:
        assert self._process.stdin is not None and self._process.stdout is not None
        try:
            pickle.dump((function, arguments), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except EOFError, BrokenPipeError:
            last_words = self._log.read_text(errors="replace").strip().splitlines()[-1:]
            cause = last_words[0] if last_words else "no message; it may have run out of memory"
            raise PymethisError(f"R stopped ({cause}). The built-in engine needs no R: --engine builtin.") from None

    def stop(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process:  # closes the pipes and waits
            pass


class RProcesses:
    """One R for each thread that calls. Leaving the `with` block stops them all and removes their files."""

    def __enter__(self) -> Self:
        self._scratch = tempfile.TemporaryDirectory(prefix="pymethis-r-")
        self._processes: dict[int, _Process] | None = {}
        self._lock = threading.Lock()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            processes, self._processes = self._processes or {}, None
        for process in processes.values():
            process.stop()
        self._scratch.cleanup()

    def call(self, function: str, **arguments: Any) -> dict[str, Any]:
        """Call a function of r_bridge/R. Its warnings become Python's, and its error a `PymethisError`."""
        with self._lock:
            if self._processes is None:
                raise PymethisError("R has been stopped.")
            if (process := self._processes.get(threading.get_ident())) is None:
                process = self._processes[threading.get_ident()] = _Process(self._scratch.name)
        answer = process.call(function, arguments)
        for message in answer["warnings"]:
            warn(f"R: {message}")
        if "error" in answer:
            raise PymethisError(f"R failed: {answer['error'][0]}")
        return answer["value"]


@cache
def r_versions() -> dict[str, str]:
    """The versions of R and of those of abc and abcrf that it has; empty if R cannot be started."""
    if importlib.util.find_spec("rpy2") is None:
        return {}
    try:
        with RProcesses() as r:
            return {name: version[0] for name, version in r.call("package_versions").items()}
    except PymethisError:
        return {}
