"""The R engine: the same methods as the built-in one, by calls to r_bridge/R in processes that hold R."""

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

import numpy as np
import scipy

from pymethis.arrays import Values
from pymethis.errors import PymethisError, warn
from pymethis.inference.abc.neighbours import Neighbours
from pymethis.inference.problems import (
    Adjustment,
    Classification,
    Forest,
    Labels,
    Reference,
    WeightedSample,
    from_unbounded,
    transform_names,
)
from pymethis.parallel import worker_count
from pymethis.progress import track


class _Process:
    """A subprocess that runs r_worker.py, and exchanges pickled calls and answers over pipes."""

    def __init__(self, scratch: str) -> None:
        # In a conda environment R is beside Python, and is not on the PATH unless the environment was activated.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        self._log = Path(tempfile.mkdtemp(dir=scratch), "log")
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("r_worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"PATH": path, "TMPDIR": scratch, "OPENBLAS_NUM_THREADS": "1"},
                cwd=scratch,  # otherwise R would run any .Rprofile in the user's working folder
                start_new_session=True,  # so that Ctrl-C reaches only this process, which then stops R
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
    """An R process for each calling thread. Leaving the `with` block stops them all and removes their files."""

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
    """The versions of R, and of abc and abcrf if they are installed; empty if R cannot be started."""
    if importlib.util.find_spec("rpy2") is None:
        return {}
    try:
        with RProcesses() as r:
            return {name: version[0] for name, version in r.call("package_versions").items()}
    except PymethisError:
        return {}


class REngine:
    """Runs abc and abcrf. Its methods take and return the same as `BuiltinEngine`'s, where they are described."""

    name = "r"

    def __init__(self, processes: RProcesses) -> None:
        self._call = processes.call

    def classify(
        self,
        statistics: Values,
        labels: Labels,
        targets: Values,
        forest: Forest,
        seed: int,
        workers: int | None,
    ) -> Classification:
        with track("Growing abcrf's forests in R (the built-in engine is much faster)", None):
            answer = self._call(
                "forest_choice",
                statistics=statistics,
                labels=_from_one(labels),
                targets=targets,
                trees=forest.trees,
                lda=forest.lda,
                error_curve=len(forest.checkpoints) > 0,
                seed=_r_seed(seed),
                threads=worker_count(workers),
            )
        return Classification(**answer | {name: answer[name] - 1 for name in ("best", "out_of_bag")})

    def forest_weights(
        self,
        statistics: Values,
        response: Values,
        targets: Values,
        left_out: Labels,
        trees: int,
        seed: int,
        workers: int | None,
    ) -> scipy.sparse.csr_array:
        answer = self._call(
            "forest_weights",
            statistics=statistics,
            response=response,
            targets=targets,
            left_out=_from_one(left_out),
            trees=trees,
            seed=_r_seed(seed),
            threads=worker_count(workers),
        )
        places = (answer["target"].astype(int) - 1, answer["row"].astype(int) - 1)
        return scipy.sparse.csr_array((answer["weight"], places), (len(targets) + len(left_out), len(response)))

    def adjust(
        self,
        reference: Reference,
        method: Adjustment,
        target: Values,
        seed: int,
        without: int | None,
    ) -> WeightedSample:
        common: dict[str, Any] = {
            "statistics": _without(reference.neighbours.statistics, without),
            "target": target,
            "tolerance": method.tolerance,
            "kernel": method.kernel,
            "heteroscedastic": method.heteroscedastic,
        }
        if method.method == "ridge":
            answer = self._call("ridge_posterior", parameters=_without(reference.unbounded, without), **common)
            return WeightedSample(from_unbounded(answer["values"], reference.bounds), answer["weights"])
        answer = self._call(
            "abc_posterior",
            parameters=_without(reference.parameters, without),
            method=method.method,
            transforms=np.array(transform_names(reference.bounds)),
            bounds=reference.bounds,
            hidden_units=method.hidden_units,
            seed=_r_seed(seed),
            **common,
        )
        return WeightedSample(**answer)

    def weigh_classes(
        self,
        neighbours: Neighbours,
        labels: Labels,
        method: str,
        tolerance: float,
        hidden_units: int,
        target: Values,
        seed: int,
        without: int | None,
    ) -> tuple[Labels, Values]:
        answer = self._call(
            "scenario_probabilities",
            statistics=_without(neighbours.statistics, without),
            labels=_from_one(_without(labels, without)),
            target=target,
            method=method,
            tolerance=tolerance,
            hidden_units=hidden_units,
            seed=_r_seed(seed),
        )
        return answer["accepted"], answer["probabilities"]

    def mean_distance(self, neighbours: Neighbours, tolerance: float, target: Values, without: int | None) -> float:
        statistics = _without(neighbours.statistics, without)
        answer = self._call("mean_distance", statistics=statistics, target=target, tolerance=tolerance)
        return float(answer["distance"][0])


def _without(values: np.ndarray, row: int | None) -> np.ndarray:
    return values if row is None else np.delete(values, row, axis=0)


def _from_one(indices: Labels) -> np.ndarray:
    """Convert indices from 0 to R's indices from 1."""
    return (indices + 1).astype(np.int32)


def _r_seed(seed: int) -> int:
    return int(seed) % 2**31
