"""Runs a job's rows on a Dask cluster."""

import inspect
import pickle
import threading
import warnings
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from typing import Any

from pymethis.errors import PymethisError, import_extra
from pymethis.evidence.user_statistics import UserStatistics, unwrapped
from pymethis.model.scenario import Scenario
from pymethis.progress import say
from pymethis.simulation.jobs import Job, RowNumbers, Simulator, split
from pymethis.tables.store import Batch
from pymethis.version import __version__

_SECONDS_PER_TASK = 1.0
_MOST_TASKS_IN_FLIGHT = 10_000
_SECONDS_TO_CONNECT = 10


class _Bench:
    """A job as a Dask worker holds it. Only the job is sent; each worker builds its own simulator on first use."""

    def __init__(self, job: Job, user_statistics: bytes, version: str) -> None:
        self._job, self._user_statistics, self._version = job, user_statistics, version
        self._lock = threading.Lock()
        self._simulator: Simulator | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Bench, (self._job, self._user_statistics, self._version)

    def simulate(self, scenario: Scenario, rows: RowNumbers) -> list[Batch]:
        if self._version != __version__:
            raise PymethisError(f"A worker has pymethis {__version__}, not {self._version}. Install the same on all.")
        with self._lock:
            if self._simulator is None:
                self._simulator = Simulator(replace(self._job, user_statistics=pickle.loads(self._user_statistics)), 1)
        return list(self._simulator.simulate(scenario, rows))


def _pickled_whole(own: UserStatistics | None) -> bytes:
    """Pickle the user's statistics together with their modules' code, since the workers may not have those files."""
    cloudpickle = import_extra("cloudpickle", "Running on a cluster")
    modules = {inspect.getmodule(unwrapped(function)) for function in (own.functions if own else ())}
    modules = {
        module for module in modules if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    }
    with ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(own)
        except (pickle.PicklingError, TypeError) as error:
            raise PymethisError(
                f"Your statistics cannot be sent to the workers ({error}). Let them use only plain data, or use shards."
            ) from None


def simulate_on_cluster(job: Job, wanted: Sequence[tuple[Scenario, RowNumbers]], scheduler: Any) -> Generator[Batch]:
    """Simulate the `wanted` rows of each scenario, and yield batches as they finish.

    `scheduler` is a Dask client, or the address of a scheduler. Dask repeats the tasks of a worker that dies.
    """
    distributed = import_extra("distributed", "Running on a cluster")
    own = _pickled_whole(job.user_statistics)
    with ExitStack() as stack:
        client = scheduler
        if isinstance(scheduler, str):
            try:
                client = stack.enter_context(
                    distributed.Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
                )
            except (OSError, ValueError) as error:
                raise PymethisError(
                    f"Cannot reach a Dask scheduler at {scheduler}: {error}. Check the address."
                ) from None
        if not client.nthreads():
            say("The cluster has no workers yet. Waiting for some.")
        # Send the job as a task: unlike scattered data, Dask can recompute it if the workers that hold it die.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            bench = client.submit(_Bench, replace(job, user_statistics=None), own, __version__, pure=False)
        futures = (
            client.submit(_Bench.simulate, bench, scenario, some, pure=False)
            for scenario, rows in wanted
            for some in split(rows, _SECONDS_PER_TASK / job.seconds_per_row(scenario))
        )
        pending = distributed.as_completed(islice(futures, _MOST_TASKS_IN_FLIGHT), loop=client.loop)
        stack.callback(pending.clear)
        for future in pending:
            yield from future.result()
            pending.update(list(islice(futures, 1)))
