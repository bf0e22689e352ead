"""The R engine: the same methods as the built-in one, by calls to the functions of r_bridge/R."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from pymethis.arrays import Values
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
from pymethis.inference.r.r_process import RProcesses
from pymethis.parallel import worker_count
from pymethis.progress import track


class REngine:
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
    ) -> csr_array:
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
        return csr_array((answer["weight"], places), (len(targets) + len(left_out), len(response)))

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
    return (indices + 1).astype(np.int32)


def _r_seed(seed: int) -> int:
    return int(seed) % 2**31
