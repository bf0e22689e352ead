"""What the first look at a sample found."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis import plots
from pymethis.arrays import Values
from pymethis.errors import join_and, list_some
from pymethis.evidence.inspection.inbreeding import Outcrossing, selfing_rate
from pymethis.evidence.inspection.observation import ONE_ALLELE, READS, Observations
from pymethis.evidence.losses import Losses
from pymethis.streams import generator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

USED = "used"
RELATED = "a close relative of someone else (`max_kinship`)"
MISPLACED = "in a source, but with another source's ancestry (`keep_outliers`)"
FOREIGN = "has ancestry that no source has, or many miscalled genotypes (`keep_outliers`)"
KINSHIP_CHECK = "One of each pair with a kinship above"

_F2_OR_LATER = "Without linkage, an F2 cannot be told from a later hybrid of even ancestry."
_COPIES = 0.45  # a kinship
_MOST_NAMED = 12


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """The first look at a study's genotypes. docs/inspection.md describes its methods and its columns.

    Attributes:
        file: The name of the genotype file.
        people: A row for each person, by name: their ancestry, how they were observed, their relatives and their class
            of hybrid. `status` is "used", or why they were dropped.
        tests: A row for each test of admixture and each two sources.
        admixed_sources: The number of each source whose panel has tracts of another source, and the number of that.
        relatives: A row for each pair of close relatives: `one`, `other` and their `kinship`.
        sites: The `chromosome` and `position` of the sites that were looked at.
        components: (people, axes) coordinates on the principal components.
        observations: How each person's data are used.
        runs: For each inbred person, by row number, which of the `sites` are in runs of homozygosity.
        outcrossing: If the admixed people inbreed, what is known of 1 - F. `selfing` gives it as a rate.
        panels: (sites, sources, 2) counts of independent alleles in the sources' people who are used.
        divergences: Each source's Fst from their common ancestor.
        threshold: The kinship above which people were dropped; `max_kinship`, unless the markers are too few for it.
        max_kinship: As in `screen`.
        losses: The log of the people who were left out.
    """

    file: str
    people: pd.DataFrame
    tests: pd.DataFrame
    admixed_sources: Sequence[tuple[int, int]]
    relatives: pd.DataFrame
    sites: pd.DataFrame
    components: Values
    observations: Observations
    runs: Mapping[int, NDArray[np.bool_]]
    outcrossing: Outcrossing | None
    panels: Values
    divergences: Values
    threshold: float
    max_kinship: float
    losses: Losses

    @property
    def is_admixed(self) -> bool:
        """Whether any of the `tests` shows admixture."""
        return bool(self.tests["shows_admixture"].any())

    @property
    def selfing(self) -> dict[str, float] | None:
        """The rate of selfing that would explain the admixed people's inbreeding, with a 95% interval; or None."""
        if self.outcrossing is None:
            return None
        drawn = selfing_rate(self.outcrossing.draw(generator(0, "selfing"), 10_000))
        lower, upper = np.quantile(drawn, [0.025, 0.975]).tolist()
        return {"rate": selfing_rate(self.outcrossing.fraction), "lower": lower, "upper": upper}

    @property
    def sources(self) -> tuple[str, ...]:
        """The names of the sources."""
        return tuple(self.people["group"].unique()[:-1])

    @property
    def admixed(self) -> str:
        """The name of the admixed population."""
        return str(self.people["group"].iloc[-1])

    @property
    def is_used(self) -> pd.Series:
        """For each person, whether they were kept."""
        return self.people["status"] == USED

    @property
    def names(self) -> tuple[str, ...]:
        """The admixed people who are used."""
        return tuple(self.people.index[(self.people["group"] == self.admixed) & self.is_used])

    @property
    def outline(self) -> str:
        """Its size in words."""
        return f"{len(self.people):,} people at {len(self.sites):,} sites"

    @property
    def checks(self) -> tuple[str, ...]:
        """Sentences that say how the people were screened, and how their data were used."""
        used, found = self.people[self.is_used], []
        if self.max_kinship < 1:
            few = (
                "; so few markers cannot show more distant relatives."
                if self.threshold > 1.01 * self.max_kinship
                else "."
            )
            found.append(f"{KINSHIP_CHECK} {self.threshold:.3g}, adjusted for ancestry and structure, was dropped{few}")
        if count := (used["observed"] == ONE_ALLELE).sum():
            found.append(
                f"{count:,} samples show few or no heterozygotes, so each of their calls was taken as one allele."
            )
        for ploidy, alike in used[(used["ploidy"] != 2) & (used["observed"] == READS)].groupby("ploidy"):
            found.append(f"By their reads, {list_some(alike.index)} have a ploidy of {ploidy}.")
        if selfing := self.selfing:
            found.append(
                "{} is as inbred as with {rate:.0%} selfing ({lower:.0%} to {upper:.0%}). That slows the breaking "
                "up of ancestry, which the dates allow for.".format(self.admixed, **selfing)
            )
        return tuple(found)

    def cautions(self) -> list[str]:
        """What the user should check: who was dropped as out of place, and what could not be told."""
        people, found = self.people, []
        shares = people.filter(like="ancestry.")
        named = [
            f"{name} ({people['group'][name]}, but {other.max():.0%} {other.idxmax().removeprefix('ancestry.')})"
            for name in people.index[people["status"] == MISPLACED]
            for other in [shares.loc[name].drop(f"ancestry.{people['group'][name]}")]
        ]
        if named:
            found.append(f"Left out of the sources, as mislabelled or admixed: {list_some(named, _MOST_NAMED)}.")
        found += [
            f"The people of the source {self.sources[source]} have tracts of {self.sources[other]} ancestry. "
            "Dates from local ancestry allow for that; other proportions are of the panel as it is."
            for source, other in self.admixed_sources
        ]
        if len(foreign := people.index[people["status"] == FOREIGN]):
            found.append(
                f"Left out of {self.admixed}: {list_some(foreign, _MOST_NAMED)}. They have ancestry that no source "
                "has, or many miscalled genotypes. Add a source for them, or set `keep_outliers`."
            )
        if len(copies := self.relatives[self.relatives["kinship"] > _COPIES]) and not self.outcrossing:
            pairs = list_some(copies["other"] + " = " + copies["one"])
            fate = "One of each was dropped." if self.max_kinship < _COPIES else "Each counts twice, so leave one out."
            found.append(f"Some samples are copies, twins or clones of another ({pairs}). {fate}")
        is_line = (people["group"] == self.admixed) & (people["ploidy"] == 1) & self.is_used
        if len(lines := people.index[is_line & people["observed"].isin([ONE_ALLELE, READS])]):
            found.append(
                f"{list_some(lines)} have one set of chromosomes. If they are inbred lines of a selfer, dates count "
                "only its outcrossing; give `selfing` for dates in real generations."
            )
        return found

    def finding(self) -> str:
        """Whether the population is admixed, in words."""
        sources, admixed = self.sources, self.admixed
        best = self.tests.assign(key=self.tests["z"].where(self.tests["test"] != "f3", -self.tests["z"]))
        best = best.sort_values(["shows_admixture", "key"], na_position="first").drop_duplicates("test", keep="last")
        scores = dict(zip(best["test"], best["z"], strict=True))
        names = {"f3": "f3", "linkage": "ancestry's linkage"}
        shown = " and ".join(
            f"{names[test]} has Z = {scores[test]:.1f}" for test in names if np.isfinite(scores.get(test, np.nan))
        )
        if self.is_admixed:
            return f"{admixed} is admixed{f': {shown}' * bool(shown)}."
        return (
            f"There is no sign that {admixed} is a mixture of {join_and(sources)}{f': {shown}' * bool(shown)}. So it "
            "has no history or date here. It may be related to one source without admixture; or the sources are "
            "wrong, or the markers too few. If other evidence shows admixture, set `assume_admixed`."
        )

    def in_runs(self, person: int, chromosome: str, positions: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether each position on a chromosome is in one of the runs of homozygosity of a person in `runs`."""
        rows = np.flatnonzero(self.sites["chromosome"] == chromosome)
        if not len(rows):
            return np.zeros(len(positions), bool)
        return np.interp(positions, self.sites["position"].to_numpy()[rows], self.runs[person][rows]) > 0.5

    def plot(self) -> Figure:
        """The principal components, the triangle of hybrids if there are two sources, and everyone's ancestry."""
        return plots.populations.first_look(self.people, self.components, self.is_used)

    def with_ploidies(self, ploidies: NDArray[np.int64]) -> Inspection:
        """The same, with the ploidies that the user gave for the admixed people."""
        return replace(
            self, people=self.people.assign(ploidy=np.append(self.people["ploidy"][: -len(ploidies)], ploidies))
        )

    def person_table(self) -> pd.DataFrame:
        """The columns of `people` that describe them."""
        return self.people.drop(columns=["group", "status"])

    def fingerprint(self) -> str:
        """A SHA-256 hash of the table of people."""
        return hashlib.sha256(self.people.to_csv(float_format="%.4f").encode()).hexdigest()

    def record(self) -> dict[str, Any]:
        """Its entries under `data` in results.json, if the study simulates nothing."""
        by_group = self.people[self.is_used].groupby("group", sort=False)["population"]
        return {"people": by_group.size().to_dict(), "populations": by_group.unique().map(tuple).to_dict()}

    def to_dict(self) -> dict[str, Any]:
        """Its entries under `inspection` in results.json."""
        tests = self.tests.astype(object).where(self.tests.notna(), None).to_dict("records")
        relatives = self.relatives.to_dict("records")
        return {"admixed": self.is_admixed, "tests": tests, "relatives": relatives, "selfing": self.selfing}

    def __repr__(self) -> str:
        used = self.people[self.is_used]
        lines = [f"{self.file}: {self.outline}", *self.losses.lines(), *self.checks]
        if "hybrid_class" in used and self.is_admixed:
            classes = used["hybrid_class"].value_counts()
            lines.append(f"Classes of hybrid: {', '.join(f'{count:,} {name}' for name, count in classes.items())}.")
            lines += [_F2_OR_LATER] * ("F2" in classes and "linkage" not in self.tests["test"].to_numpy())
        return "\n".join([*lines, self.finding()])
