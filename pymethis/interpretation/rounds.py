"""Simulates in rounds, each within bounds that the round before set near the data (Miller et al. 2021).

A history's derived quantities take microseconds, and its simulation milliseconds. So networks learn those quantities
from a small table, and later draws of the prior are simulated only if they lie where the data allow. The posterior has
next to nothing outside those bounds, so it stays as it is.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pandas as pd

from pymethis.errors import collecting_warnings
from pymethis.inference.neural.ensemble import Training
from pymethis.inference.neural.joint_posterior import JointPosterior
from pymethis.inference.selection import Statistics, usable
from pymethis.model.priors import MAX_GENERATIONS
from pymethis.model.scenario import Scenario
from pymethis.model.truncation import Bounds, SimulatedPrior, Truncation, are_within
from pymethis.parallel import map_in_threads
from pymethis.progress import say
from pymethis.simulation.reference import RowMaker
from pymethis.tables.store import Batch, RowSet
from pymethis.tables.table import ReferenceTable
from pymethis.tables.targets import target_for

FEWEST_TRUNCATED = 4000  # rows; a smaller table would be spent on finding its bounds
_FIRST_PILOT, _MOST_PILOTS = 1000, 3
_WORTH_ANOTHER = 0.35  # another pilot follows one that kept less than this fraction of the rows
_TRAINING, _DRAWS = Training(2, (64, 64), None), 4000
_TAIL, _MARGIN, _EDGE = 0.005, 0.12, 0.01
_LEAST_KEPT = 0.005  # of the prior, below which screening its draws would outweigh simulating them
_LEAST_OF_RIVAL = 0.01  # of the rows, for the second scenario, without which there would be nothing to choose among
_DRAWS_A_TASK, _DRAWS_TO_JUDGE = 10_000, 10_000


class _Screen:
    """The first draws of each scenario's prior that lie within the bounds, with their derived quantities."""

    def __init__(self, maker: RowMaker, scenarios: Sequence[Scenario], bounds: Bounds) -> None:
        self.bounds, self._maker, self._screened = dict(bounds), maker, 0
        self._priors = {scenario.name: SimulatedPrior(scenario) for scenario in scenarios}
        self._kept = {name: prior.screen(np.arange(1), 0, {})[:0] for name, prior in self._priors.items()}

    def kept_shares(self, bounds: Bounds) -> list[float]:
        """The fraction of each scenario's prior that lies within these narrower bounds, from the least to the most."""
        self._reach(_DRAWS_TO_JUDGE // len(self._priors))
        return sorted(are_within(own, bounds).sum() / self._screened for own in self._kept.values())

    def narrow(self, bounds: Bounds) -> None:
        self.bounds, self._kept = dict(bounds), {name: own[are_within(own, bounds)] for name, own in self._kept.items()}

    def first(self, rows: int) -> tuple[dict[str, pd.DataFrame], Truncation]:
        """By scenario, what is kept of the fewest draws of each that give so many `rows` in all."""
        while (kept := sum(map(len, self._kept.values()))) < rows:
            self._reach(int(1.05 * self._screened * rows / kept) + 1 if kept else 2 * self._screened + rows)
        draws = int(np.sort(np.concatenate([own.index for own in self._kept.values()]))[rows - 1]) + 1
        found = {name: own[own.index < draws] for name, own in self._kept.items()}
        return found, Truncation(bounds=self.bounds, draws=draws)

    def _reach(self, draws: int) -> None:
        seed, starts = self._maker.job.seed, range(self._screened, draws, _DRAWS_A_TASK)
        blocks = [np.arange(start, min(start + _DRAWS_A_TASK, draws)) for start in starts]
        for name, prior in self._priors.items():
            found = map_in_threads(partial(prior.screen, seed=seed, bounds=self.bounds), blocks, self._maker.workers)
            self._kept[name] = pd.concat([self._kept[name], *found])
        self._screened = max(draws, self._screened)


class Rounds:
    """The truncated tables of one study. `rows` holds all that was simulated for any of them, and `keep` adds to it."""

    def __init__(self, maker: RowMaker, rows: RowSet, keep: Callable[[Batch], None], statistics: Statistics) -> None:
        self._maker, self.rows, self._keep, self._statistics = maker, rows, keep, statistics

    def tables(
        self, scenarios: Sequence[Scenario], sizes: Sequence[int], within: Truncation | None = None
    ) -> Iterator[ReferenceTable]:
        """Find bounds near the data, inside those of `within`, and yield a table of each of these `sizes` in turn."""
        screen = _Screen(self._maker, scenarios, within.bounds if within else {})
        for pilot in (_FIRST_PILOT << number for number in range(_MOST_PILOTS)):
            table, derived = self._table(screen, pilot)
            screen.narrow(bounds := self._bounds(screen, table, derived))
            if are_within(derived, bounds).mean() > _WORTH_ANOTHER or 4 * pilot > sizes[-1]:
                break
        say(f"Simulating the {np.mean(screen.kept_shares(bounds)):.1%} of the prior that lies near the data.")
        for size in sizes:
            yield self._table(screen, size)[0]

    def _table(self, screen: _Screen, rows: int) -> tuple[ReferenceTable, pd.DataFrame]:
        """A table of so many rows, and their derived quantities."""
        kept, truncation = screen.first(rows)
        numbers = {name: own.index.to_numpy(np.int64) for name, own in kept.items()}
        self._maker.complete(self.rows, numbers, self._keep)
        table, own = self.rows.table(numbers), self._maker.job.user_statistics
        origin = table.origin.model_copy(update={"truncation": truncation})
        table = replace(table, provenance=origin, functions=own.functions if own else ())
        return table, pd.concat(kept.values(), ignore_index=True)

    def _bounds(self, screen: _Screen, table: ReferenceTable, derived: pd.DataFrame) -> Bounds:
        """Bounds that hold the posterior of the derived quantities, widened if they would keep too little."""
        target, derived = target_for(table, None), derived.loc[:, derived.round(9).nunique() > 1]
        if derived.empty:
            return screen.bounds
        with collecting_warnings(is_quiet=True):  # the final table gives the same ones
            rows, names = usable(table, table.frame, target, self._statistics)
        values, seed = derived.loc[rows.index].to_numpy(), table.origin.seed
        posterior = JointPosterior(rows[names].to_numpy(), values, _TRAINING, seed, self._maker.workers)
        low, high = np.quantile(posterior.draw(target[names].to_numpy(), _DRAWS)[0], [_TAIL, 1 - _TAIL], axis=0)
        # Draws never pass the simulated values, so a posterior that nears their edge sets no bound there.
        lowest, highest = np.quantile(values, [_EDGE, 1 - _EDGE], axis=0)
        old = np.array([screen.bounds.get(name, (0, MAX_GENERATIONS if name == "age" else 1)) for name in derived]).T
        for margin in (_MARGIN * 1.4**number for number in count()):
            reach = margin * np.maximum(high - low, 0.02 * np.ptp(values, axis=0))
            lows = np.where(low > lowest, np.maximum(np.floor(1e4 * (low - reach)) / 1e4, old[0]), old[0])
            highs = np.where(high < highest, np.minimum(np.ceil(1e4 * (high + reach)) / 1e4, old[1]), old[1])
            bounds = screen.bounds | dict(zip(derived, zip(lows.tolist(), highs.tolist(), strict=True), strict=True))
            shares = screen.kept_shares(bounds)
            if np.mean(shares) >= _LEAST_KEPT and shares[-2:][0] >= _LEAST_OF_RIVAL * sum(shares):
                return bounds
            if (reach > np.ptp(values, axis=0)).all():
                break
        return screen.bounds
