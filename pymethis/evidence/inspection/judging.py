"""Takes the first look at a sketch: decides how each person's data are used, and who is left out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError, list_some
from pymethis.evidence.inspection import outliers
from pymethis.evidence.inspection.admixture_tests import admixed_sources, admixture_tests
from pymethis.evidence.inspection.hybrids import AncestryEvidence, class_names, shrunk_frequencies
from pymethis.evidence.inspection.inbreeding import Homozygosity, Outcrossing
from pymethis.evidence.inspection.inspection import FOREIGN, MISPLACED, RELATED, USED, Inspection
from pymethis.evidence.inspection.kinship import Kinship, fewest_to_drop
from pymethis.evidence.inspection.observation import CALLS, ONE_ALLELE, READS, Heterozygotes, Observations
from pymethis.evidence.inspection.proportions import Estimate, Panels, Residuals, as_proportions, estimate_ancestry
from pymethis.evidence.inspection.sketch import Sketch
from pymethis.evidence.losses import Losses, find_copies
from pymethis.evidence.people import ancestry_columns

type Marks = NDArray[np.bool_]

MAX_KINSHIP = 0.0884  # midway, on a log scale, between second and third degree
MAX_MISSING = 0.5

_CLEANINGS = 3  # rounds of removing people from the panels, since each makes the rest clearer
_MOST_MISSED = 0.2  # of a person's heterozygotes; with more, one allele of each call is used
_EXCESS_OF_POLYPLOIDS = 0.15  # of heterozygotes; autotetraploids have about 0.5
_MOST_FOREIGN = 0.2  # of the admixed people; more are a part of the population
_DEVIATIONS = 4
_FEWEST_FOR_COPIES = 10  # heterozygotes
_SITES_FOR_PLOIDY = 8000


@dataclass(frozen=True)
class Rules:
    """The settings of the first look. `screen` describes them, and `read_genotypes` describes `selfing`.

    With `has_unsampled`, a source that has no sample is modelled, so those who have most of it are no outliers.
    """

    max_kinship: float = MAX_KINSHIP
    max_missing: float = MAX_MISSING
    keep_outliers: bool = False
    selfing: float | None = None
    has_unsampled: bool = False

    def __post_init__(self) -> None:
        for name in ("max_kinship", "max_missing"):
            if not 0 <= (limit := getattr(self, name)) <= 1:
                raise PymethisError(f"{name} must be from 0 to 1, not {limit}. 1 turns the check off.")
        if not 0 <= (self.selfing or 0) < 1:
            raise PymethisError(f"selfing is a fraction of the offspring, at least 0 and below 1, not {self.selfing}.")


def too_many_missing(limit: float) -> str:
    return f"over {100 * limit:g}% of the genotypes are missing (`max_missing`)"


def inspect_sketch(sketch: Sketch, rules: Rules) -> Inspection:
    """Judge the people of a sketch, and test those who remain for admixture."""
    look = _Look(sketch, rules)
    look.drop_poorly_called()
    look.drop_misplaced()
    look.settle_observations()
    look.drop_foreign()
    look.drop_relatives()
    return look.inspection()


class _Look:
    """The steps of `inspect_sketch`, in order. `status` has the reason for which each person was dropped, or USED."""

    def __init__(self, sketch: Sketch, rules: Rules) -> None:
        self.sketch, self.rules, self.names = sketch, rules, sketch.people["name"].to_numpy(object)
        self.groups, self.populations = (pd.factorize(sketch.people[key])[0] for key in ("group", "population"))
        self.sources, self.is_admixed = sketch.people["group"].unique()[:-1], self.groups == self.groups[-1]
        self.status = np.full(len(self.groups), USED, object)
        self.observations = Observations.as_written(sketch.copies, sketch.reads)
        self.counts = self.observations.counts(sketch.copies, sketch.reads)
        self.fractions = self.observations.fractions(self.counts)
        self.missing = 1 - self.fractions.is_seen.mean(axis=0, dtype=float)
        self.shown = Heterozygotes.of(self.counts, self.observations.kinds == READS)
        reads = np.zeros((2, 0, len(self.groups))) if sketch.reads is None else sketch.reads
        depths = reads.clip(0).sum(axis=(0, 1)) / (reads[0] >= 0).sum(axis=0).clip(1)
        self.depths = np.where(self.observations.kinds == READS, depths, np.nan)
        self.outcrossing: Outcrossing | None = None
        self.relatives, self.threshold = np.zeros((len(self.groups),) * 2, bool), np.nan

    def drop(self, people: Marks, reason: str) -> None:
        """Drop those who are still used, unless that would leave their group empty."""
        is_left = (self.status == USED) & ~people
        self.status[people & (self.status == USED) & np.isin(self.groups, self.groups[is_left])] = reason

    def fit_ancestry(self) -> None:
        members = (self.groups == np.arange(len(self.sources))[:, None]) & (self.status == USED)
        self.panels = Panels.of(self.fractions, members)
        self.ancestry = estimate_ancestry(self.fractions, self.panels)

    def drop_poorly_called(self) -> None:
        """Only diploid calls are judged. Reads, and single alleles as in ancient DNA, are expected to be sparse."""
        limit, observed = self.rules.max_missing, self.observations
        self.drop(self.missing == 1, "has no data")
        people = (observed.kinds == CALLS) & (observed.ploidies == 2) & self.shown.are_shown.any(axis=0)
        if (self.missing[people] > limit).any():
            is_missing = self.fractions.is_seen[:, people] == 0
            is_missing = is_missing[is_missing.mean(axis=1) <= limit + 1e-12]
            people[people] = is_missing.sum(axis=0) > limit * len(is_missing)
            self.drop(people, too_many_missing(limit))

    def drop_misplaced(self) -> None:
        self.fit_ancestry()
        for _ in range(0 if self.rules.keep_outliers else _CLEANINGS):
            if not (people := outliers.misplaced_in_sources(self.fractions, self.panels, self.ancestry)).any():
                break
            self.drop(people, MISPLACED)
            self.fit_ancestry()

    def fit_residuals(self) -> None:
        self.residuals = Residuals.of(self.fractions, self.panels, self.ancestry.value, self.populations)

    def settle_observations(self) -> None:
        """Explain each person's heterozygosity: by ploidy, by inbreeding, or by how their alleles were seen."""
        self.fit_residuals()
        written, sketch, diversity = self.observations, self.sketch, self.residuals.diversity
        uses_reads, is_alone = written.kinds == READS, (np.bincount(self.groups)[self.groups] < 3) & ~self.is_admixed
        if is_alone.any():  # such a source has no frequencies but its own, so it can be judged only roughly
            pooled = self.fractions.pooled[:, None]
            diversity = np.where(is_alone, pooled * (1 - pooled), diversity)
        self.homozygosity = found = Homozygosity.of(sketch, self.shown, diversity, uses_reads)
        is_suspect = uses_reads & (written.ploidies == 2) & (is_alone | ~(found.total.value > -_EXCESS_OF_POLYPLOIDS))
        self.observations = written.with_ploidy_from_reads(self.counts, is_suspect, self.groups)
        is_diploid = self.observations.ploidies == 2
        self.inbreeding = np.where(is_diploid & ~is_alone, found.total.value, np.nan)
        if not sketch.are_snps:
            return
        is_inbred = np.array([found.shows_inbreeding(is_diploid & (self.groups == n)) for n in np.unique(self.groups)])
        is_inbred[-1] = is_inbred[-1] if self.rules.selfing is None else self.rules.selfing > 0
        is_inbred = is_inbred[self.groups] & is_diploid & ~is_alone
        autozygosity = np.where(is_inbred, found.autozygosity, 0)
        scattered, error = found.scattered
        is_missed = (scattered > np.maximum(_MOST_MISSED, _DEVIATIONS * error)) & ~is_alone & ~uses_reads
        is_whole = found.is_whole & is_diploid & ~is_inbred
        is_single = ~uses_reads & (
            is_whole | (is_missed & is_diploid & ~found.is_whole & (sketch.is_placed | ~is_inbred))
        )
        ploidies = np.where(is_whole & uses_reads, 1, self.observations.ploidies)
        settled = Observations(np.where(is_single, ONE_ALLELE, written.kinds), ploidies, autozygosity)
        # A source's good calls say as much as its reads, and have been through the caller's filters.
        has_good_calls = uses_reads & ~self.is_admixed & ~settled.lack_diploid_calls(sketch.copies, self.depths)
        self.observe(replace(settled, kinds=np.where(has_good_calls, CALLS, settled.kinds)))
        if (unclear := is_whole & is_single & self.is_admixed).any() and self._are_haploid(unclear):
            self.observe(replace(self.observations, ploidies=np.where(unclear, 1, ploidies)))
        self.inbreeding[is_single] = np.nan
        if self.rules.selfing:
            self.outcrossing = Outcrossing.of_rate(self.rules.selfing)
        elif (selfers := is_inbred & self.is_admixed & (self.status == USED)).any():
            self.outcrossing = Outcrossing.of_sample(autozygosity[selfers])

    def observe(self, observations: Observations) -> None:
        was_plain, self.observations = (self.observations.kinds == CALLS).all(), observations
        if not (was_plain and (observations.kinds == CALLS).all()) or observations.autozygosity.any():
            self.counts = observations.counts(self.sketch.copies, self.sketch.reads)
            self.fractions = observations.fractions(self.counts)
            self.fit_ancestry()
            self.fit_residuals()

    def _are_haploid(self, people: Marks) -> bool:
        shares = as_proportions(self.ancestry.value[people])
        main = np.eye(len(self.sources))[shares.mean(axis=0).argmax()]
        rest = (shares.mean(axis=0) + 1e-6) * (1 - main)
        frequencies = shrunk_frequencies(self.panels, np.column_stack([main, rest / rest.sum()]))
        counts, are_reads = self.counts[:, :, people], np.ones(people.sum(), bool)
        evidence = AncestryEvidence.of(self.sketch, counts, are_reads, frequencies, _SITES_FOR_PLOIDY)
        return self.sketch.is_placed and evidence.favours_one_chromosome(shares @ main)

    @cached_property
    def has_heterozygotes(self) -> Marks:
        """Those whose heterozygosity is that of their population, as far as it is known."""
        observed, power = self.observations, self.shown.power.sum(axis=0)
        is_plain = (observed.ploidies == 2) & (observed.kinds != ONE_ALLELE) & (observed.autozygosity == 0)
        return is_plain & (power >= 0.2 * (1 - self.missing) * len(self.shown.power))

    @cached_property
    def kinship(self) -> Kinship:
        labels = self.populations, self.groups
        return Kinship.of(self.fractions, self.residuals, self.shown, self.has_heterozygotes, *labels)

    def drop_foreign(self) -> None:
        if self.rules.keep_outliers:
            return
        is_foreign, is_used = np.zeros(len(self.groups), bool), self.is_admixed & (self.status == USED)
        people, (scattered, error) = is_used & self.has_heterozygotes, self.homozygosity.scattered
        own = Estimate(np.where(self.observations.kinds == CALLS, scattered, np.nan)[people], error[people])
        if not self.rules.has_unsampled:
            pairs = np.ix_(people, people)
            is_foreign[people] = outliers.shares_unknown_drift(
                self.kinship.covariances[pairs], self.kinship.values[pairs], own
            )
        for alike in self._each(self.observations.kinds):
            is_foreign[alike & is_used] |= outliers.differs_from_all_sources(
                self.fractions, self.residuals, alike & is_used
            )
        if is_foreign.sum() <= _MOST_FOREIGN * is_used.sum():
            self.drop(is_foreign, FOREIGN)

    def drop_relatives(self) -> None:
        thresholds = self.kinship.thresholds(min(self.rules.max_kinship, MAX_KINSHIP))
        heterozygotes, seen = self.shown.are_shown.sum(axis=0), self.shown.power.sum(axis=0)
        varied = np.flatnonzero((heterozygotes >= _FEWEST_FOR_COPIES) & (heterozygotes < 0.75 * seen))  # F1s are alike
        for pair in find_copies(np.ascontiguousarray(self.counts[0].T)[varied]).items():
            cells = varied[list(pair)], varied[list(pair[::-1])]
            self.kinship.values[cells], thresholds[cells] = 0.5, 0  # exact copies show on however few sites
        self.relatives = self.kinship.values > thresholds
        if self.rules.max_kinship < 1:
            thresholds, is_used = np.maximum(thresholds, self.rules.max_kinship), self.status == USED
            related = (self.kinship.values > thresholds) & np.outer(is_used, is_used)
            self.drop(np.isin(np.arange(len(is_used)), fewest_to_drop(related, self.missing)), RELATED)
            self.threshold = max(float(np.median(thresholds[np.ix_(own, own)])) for own in self._each(self.groups))

    @staticmethod
    def _each(labels: NDArray) -> list[Marks]:
        return [labels == label for label in np.unique(labels)]

    def inspection(self) -> Inspection:
        if (self.status[~self.is_admixed] != USED).any():
            self.fit_ancestry()
        is_tested = self.is_admixed & (self.status == USED)
        tests = admixture_tests(self.sketch, self.fractions, self.panels, self.residuals.values, is_tested)
        runs, losses = self.homozygosity.runs, Losses()
        for reason in dict.fromkeys(self.status[self.status != USED]):
            losses.add_people(self.sketch.people[self.status == reason], reason)
        return Inspection(
            self.sketch.file,
            self._table(),
            tests,
            admixed_sources(self.sketch, self.panels, self.residuals.values),
            self._pairs(),
            self.sketch.sites,
            self.fractions.principal_components(max(len(self.sources) - 1, 2), self.status != RELATED),
            self.observations,
            {int(n): runs[:, n].copy() for n in np.flatnonzero(self.observations.autozygosity) if runs.any()},
            self.outcrossing,
            self.fractions.sums(self.panels.members),
            self.panels.divergences(),
            float(self.threshold),
            self.rules.max_kinship,
            losses,
        )

    def _pairs(self) -> pd.DataFrame:
        one, other = np.nonzero(np.triu(self.relatives))
        kinship = self.kinship.values[one, other].astype(float)
        return pd.DataFrame({"one": self.names[one], "other": self.names[other], "kinship": kinship})

    def _table(self) -> pd.DataFrame:
        table, observed = self.sketch.people.set_index("name")[["population", "group"]], self.observations
        has_data = (self.missing < 1)[:, None]
        shares = np.where(has_data, as_proportions(self.ancestry.value), np.nan)
        table = table.join(ancestry_columns(shares, self.names, self.sources))
        table[[f"error.{source}" for source in self.sources]] = np.where(has_data, self.ancestry.error, np.nan)
        power = self.shown.power.sum(axis=0, dtype=float)
        table["heterozygosity"] = self.shown.are_shown.sum(axis=0) / np.where(power > 0, power, np.nan)
        table.loc[observed.ploidies != 2, "heterozygosity"] = np.nan
        table = table.assign(missing=self.missing, depth=self.depths)
        table = table.assign(observed=observed.kinds, ploidy=observed.ploidies, inbreeding=self.inbreeding)
        table["relatives"] = [list_some(self.names[row]) for row in self.relatives]
        return table.join(self._hybrids()).assign(status=self.status)

    def _hybrids(self) -> pd.DataFrame:
        people = self.is_admixed & (self.observations.ploidies == 2) & (self.missing < 1)
        if len(self.sources) > 2 or not people.any():
            return pd.DataFrame()
        are_reads = self.observations.kinds[people] != CALLS
        frequencies = shrunk_frequencies(self.panels, np.eye(2))
        evidence = AncestryEvidence.of(self.sketch, self.counts[:, :, people], are_reads, frequencies)
        found = pd.DataFrame(evidence.class_probabilities(), pd.Index(self.names[people]), class_names(*self.sources))
        first: dict[str, Values | pd.Series] = {"interclass_heterozygosity": evidence.heterozygosity()}
        return pd.DataFrame(first | {"hybrid_class": found.idxmax(axis=1)}).join(found.add_prefix("p."))
