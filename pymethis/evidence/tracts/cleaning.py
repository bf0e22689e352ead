"""Turns a local-ancestry caller's segments into tracts that tile each haplotype, and measures their phasing errors."""

import unicodedata
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from pymethis.arrays import Values
from pymethis.errors import PymethisError, list_some, suggest
from pymethis.evidence.losses import Losses
from pymethis.evidence.people import FEWEST_PEOPLE, MAX_PEOPLE
from pymethis.evidence.tracts.tracts import Tracts, close_gaps
from pymethis.io.chromosomes import AUTOSOME, SEX_LINKED, Karyotype, X, autosome_key
from pymethis.io.genetic_map import BASES_TO_JUDGE, GeneticMap, check_unit
from pymethis.model.history import MAX_SOURCES

_UNCALLED = {
    "centromere": "a centromere",
    "miscall": "marked as a miscall",
    **dict.fromkeys(("unk", "unknown", "na", "nan", "none", ".", "?", "-"), "of unknown ancestry"),
}
_MOST_UNCALLED = 0.25  # of a person's autosomes
_MOST_MALE_MISMATCH = 0.05
_COPY = ["chromosome", "sample", "haplotype"]
_NEAR = 0.5  # cM or Mb between two haplotypes' switches that count as one event


class Cleaner:
    """Cleans `segments`, the rows read from `file`, and logs what it drops in `losses`.

    Call `name_chromosomes`, `place_on` (if there is a genetic map), `check_places` and `assemble`, in that order.
    """

    def __init__(self, segments: pd.DataFrame, file: str, admixed: str, losses: Losses) -> None:
        self.segments, self.file, self._admixed, self._losses = segments, file, admixed, losses
        haplotypes = segments["haplotype"].astype(str).str.upper()
        self.is_unphased = bool(haplotypes.str.startswith("UNPHASED").any())
        codes = pd.Series(pd.factorize(haplotypes, sort=True)[0], segments.index)
        sides = codes.groupby(segments["sample"]).rank(method="dense").astype(int) - 1
        self._refuse(sides > 1, "this sample has a third haplotype. Give each person two.")
        segments["haplotype"] = sides

    @property
    def names(self) -> list[str]:
        return self.segments["sample"].unique().tolist()

    def drop(self, is_lost: pd.Series, reason: str) -> None:
        lost = self.segments[is_lost]
        positions = lost["start"].fillna(lost["start_cm"]).round().astype("Int64")
        self._losses.add_calls("tract", lost["sample"], lost.assign(position=positions, name=""), reason)
        self.segments = self.segments[~is_lost]

    def drop_people(self, names: Collection[str], reason: str) -> None:
        self._losses.add_people(pd.DataFrame({"name": list(names), "population": self._admixed}), reason)
        self.segments = self.segments[~self.segments["sample"].isin(names)]
        if (count := len(self.names)) < FEWEST_PEOPLE:
            cause = f" once these are dropped: {reason}" if len(names) else ""
            raise PymethisError(
                f"{self.file} has the tracts of {count} people{cause}. At least {FEWEST_PEOPLE} are needed."
            )

    def name_chromosomes(self, karyotype: Karyotype) -> None:
        """Give the chromosomes their internal names, and drop those that are neither an autosome nor X or Z."""
        if len(self.names) > MAX_PEOPLE:
            raise PymethisError(f"{self.file} has over {MAX_PEOPLE:,} people, the limit. List fewer in `populations`.")
        written = self.segments["chromosome"].astype(str)
        roles = dict(zip(written.unique(), karyotype.roles(written.unique()), strict=True))
        karyotype.check(self.file)
        names = {name: X if role == SEX_LINKED else autosome_key(name) for name, role in roles.items()}
        self.segments = self.segments.assign(chromosome=written.map(names), role=written.map(roles))
        for role in dict.fromkeys(role for role in roles.values() if role not in (AUTOSOME, SEX_LINKED)):
            self.drop(self.segments["role"] == role, role)

    def place_on(self, genetic_map: GeneticMap) -> None:
        """Take the segments' cM from the map. A segment that runs past an end of the map is cut there."""
        self._refuse(
            self.segments["start"].isna(), "it has no position, so `genetic_map` cannot place it. Leave that out."
        )
        genetic_map.require_names_for(self.segments["chromosome"].unique(), self.file)
        places = self.segments[["start", "end"]].astype(float)
        for name, own in places.groupby(self.segments["chromosome"]):
            places.loc[own.index] = genetic_map.centimorgans(name, own.to_numpy(), reach=np.inf)
        self.segments = self.segments.assign(start_cm=places["start"], end_cm=places["end"])
        self.drop(places["start"].isna(), "on a chromosome that the map lacks")

    def check_places(self, *, needs_positions: bool) -> None:
        """Drop inverted and repeated segments, and refuse missing, overlapping or wrongly scaled coordinates."""
        segments = self.segments
        if not (segments["chromosome"] != X).any():
            raise PymethisError(f"{self.file} has no tracts on an autosome. Check that the map names the same ones.")
        self._refuse(~np.isfinite(segments["end_cm"] - segments["start_cm"]), "it has no cM. Give a `genetic_map`.")
        self._refuse(segments["start"].isna() & needs_positions, "it has no position, so it cannot be measured in Mb.")
        is_inverted = (segments["end"] < segments["start"]) | (segments["end_cm"] < segments["start_cm"])
        self.drop(is_inverted, "ends before it starts")
        self.drop(
            self.segments.duplicated([*_COPY, "start", "start_cm", "end_cm", "label", "file"]), "repeats an earlier row"
        )
        ends = self._spans()
        if (ends["end"] - ends["start"]).sum() > BASES_TO_JUDGE and ends["end"].notna().all():
            knots = {name: (row[:2], row[2:]) for name, row in zip(ends.index, ends.to_numpy(), strict=True)}
            check_unit(self.file, knots, remedy="give a `genetic_map`")
        ordered = self.segments.sort_values([*_COPY, "start_cm", "end_cm"], kind="stable")
        before = ordered.groupby(_COPY)["end_cm"].shift()
        self._refuse(
            before - ordered["start_cm"] > np.maximum(_NEAR, (ordered["end_cm"] - ordered["start_cm"]) / 2),
            "this tract overlaps another of the same haplotype. Give each sample once, from one run of the caller.",
        )

    def assemble(
        self, labels: Mapping[str, tuple[str, ...]] | None, males: pd.Series, unit: str
    ) -> tuple[Tracts, tuple[str, ...], dict[str, tuple[Values, Values]]]:
        """Return the tracts in `unit`, the people's names, and each chromosome's map as matching cM and Mb.

        `labels` gives each source's labels in the file. `males` says, by name, who has a single X or Z.
        """
        self._require_whole(males, self._spans().index)
        sources = self._find_origins(labels)
        spans = self._spans()
        self.drop(
            self.segments["chromosome"].isin(spans.index[spans["end_cm"] == spans["start_cm"]]),
            "on a chromosome of 0 cM",
        )
        spans = self._spans()
        maps = {name: _knots(own, unit) for name, own in self.segments.groupby("chromosome")}
        self._drop_uncalled_people(males, spans)
        self._drop_second_x(males)

        names, segments = self.names, self.segments
        chromosomes = spans.index.get_indexer(segments["chromosome"])
        groups = (
            2 * (chromosomes * len(names) + pd.Index(names).get_indexer(segments["sample"]))
            + segments["haplotype"].to_numpy()
        )
        columns, scale = (["start_cm", "end_cm"], 1.0) if unit == "cM" else (["start", "end"], 1e-6)
        starts, ends = scale * (segments[columns].to_numpy(float).T - spans[columns[0]].to_numpy()[chromosomes])
        lengths = scale * (spans[columns[1]] - spans[columns[0]]).astype(float)
        order = np.lexsort((ends, starts, groups))
        firsts = groups[order].searchsorted(np.arange(2 * len(spans) * len(names) + 1))
        origins = segments["origin"].to_numpy(np.int8)[order]
        joined = close_gaps(firsts, starts[order], ends[order], origins, lengths.to_numpy(copy=True), 0.0)
        tracts = Tracts(sources, lengths.to_dict(), males[names].to_numpy(copy=True), *joined)
        return tracts, tuple(names), {name: maps[name] for name in spans.index}

    def _spans(self) -> pd.DataFrame:
        """Where each chromosome's calls start and end, in natural order with X last."""
        spans = self.segments.groupby("chromosome").agg(
            {"start": "min", "end": "max", "start_cm": "min", "end_cm": "max"}
        )
        return spans.loc[sorted(spans.index, key=lambda name: (name == X, len(name), name))].astype(float)

    def _lacking(self, males: pd.Series, chromosomes: pd.Index) -> pd.DataFrame:
        """A (chromosomes, samples) mask of where a sample has fewer haplotypes than its sex calls for."""
        counts = self.segments.groupby(_COPY[:2])["haplotype"].nunique().unstack(fill_value=0)
        counts = counts.reindex(chromosomes, columns=males.index, fill_value=0)
        return counts < 2 - np.outer(chromosomes == X, males)

    def _require_whole(self, males: pd.Series, chromosomes: pd.Index) -> None:
        if (lacking := self._lacking(males, chromosomes)).any(axis=None):
            name = lacking.any().idxmax()
            needs_two = lacking[name].idxmax() == X and not males[name]
            raise PymethisError(
                f"In {self.file}, {name} lacks a haplotype of chromosome {list_some(chromosomes[lacking[name]])}"
                f"{', and is listed as of the sex with two' * needs_two}. Add the missing file or rows, or `exclude` "
                "the sample."
            )

    def _find_origins(self, labels: Mapping[str, tuple[str, ...]] | None) -> tuple[str, ...]:
        """Number each segment's source in the column `origin`, drop other labels, and return the sources' names."""
        written = self.segments["label"].astype(str)
        by_use = written.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
        keys = written.map({label: _label_key(label) for label in by_use})
        spellings = {_label_key(label): label for label in by_use[::-1]}
        called = [spellings[key] for key in sorted(spellings) if key not in _UNCALLED]
        labels = labels or dict.fromkeys(called, ())
        if not 2 <= len(labels) <= MAX_SOURCES:
            raise PymethisError(f"Tracts need 2 to {MAX_SOURCES} sources, and {self.file} has {list_some(labels)}.")
        origins: dict[str, int] = {}
        for number, (source, own) in enumerate(labels.items()):
            found = [key for key in map(_label_key, own) if key in spellings] or {_label_key(source)} & spellings.keys()
            if not found:
                tried = " or ".join(dict.fromkeys((*own, source)))
                raise PymethisError(f"No tract of {self.file} is labelled {tried}. {suggest(source, called)}")
            if any(origins.setdefault(key, number) != number for key in found):
                raise PymethisError(f"{source} has the label of another source. Give each its own.")
        self.segments = self.segments.assign(origin=keys.map(origins), key=keys)
        for key in sorted(spellings.keys() - origins.keys()):
            self.drop(
                self.segments["key"] == key, _UNCALLED.get(key, f"labelled {spellings[key]}, which is not a source")
            )
        return tuple(labels)

    def _drop_uncalled_people(self, males: pd.Series, spans: pd.DataFrame) -> None:
        autosomal = self.segments[self.segments["chromosome"] != X]
        called = (autosomal["end_cm"] - autosomal["start_cm"]).groupby(autosomal["sample"]).sum()
        whole = 2 * (spans["end_cm"] - spans["start_cm"]).drop(X, errors="ignore").sum()
        is_poor = ~(called.reindex(males.index) >= (1 - _MOST_UNCALLED) * whole)
        self.drop_people(
            males.index[is_poor], f"over {_MOST_UNCALLED:.0%} of the autosomes is from none of the sources"
        )
        lacking = self._lacking(males[~is_poor], spans.index).any()
        self.drop_people(lacking.index[lacking], "a whole chromosome is from none of the sources")

    def _drop_second_x(self, males: pd.Series) -> None:
        """Callers may write a male's X twice. Check that the two copies agree, and keep one as haplotype 0."""
        segments = self.segments
        of_males = segments[(segments["chromosome"] == X) & segments["sample"].map(males)]
        lengths = (
            (of_males["end_cm"] - of_males["start_cm"])
            .groupby([of_males[key] for key in ("sample", "haplotype", "origin")])
            .sum()
        )
        shares = (lengths / lengths.groupby(level=[0, 1]).transform("sum")).unstack(fill_value=0)
        mismatch = shares.groupby(level=0).diff().dropna().abs().sum(axis=1) / 2
        if mismatch.mean() > _MOST_MALE_MISMATCH:
            raise PymethisError(
                f"In {self.file}, people such as {mismatch.idxmax()[0]} have two different X chromosomes or Z "
                "chromosomes, and should have one. Check `sexes` (1 is male and 2 is female) and `sex_system`. If it "
                "is an autosome, set `autosomes` or `sex_chromosome`."
            )
        is_second = of_males["haplotype"] > of_males.groupby("sample")["haplotype"].transform("min")
        self.segments = segments.assign(haplotype=segments["haplotype"].mask(segments.index.isin(of_males.index), 0))
        self.drop(is_second.reindex(segments.index, fill_value=False), "the single X or Z, repeated")

    def _refuse(self, is_wrong: pd.Series, flaw: str) -> None:
        """Raise an error at the file and line of the first segment that `is_wrong`, if there is one."""
        if is_wrong.any():
            file, line = self.segments.loc[is_wrong.idxmax(), ["file", "line"]]
            raise PymethisError(f"{file}{f', line {line}' * bool(line)}: {flaw}")


def _label_key(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".") or label


def _knots(segments: pd.DataFrame, unit: str) -> tuple[Values, Values]:
    """The map that a chromosome's segments imply: cM and Mb from its start. If `unit` is cM, only the two ends."""
    positions, cm = (
        np.sort(segments[pair].to_numpy(float), axis=None) for pair in (["start", "end"], ["start_cm", "end_cm"])
    )
    kept = [0, -1] if unit == "cM" else np.flatnonzero(np.diff(positions, prepend=-1) + np.diff(cm, prepend=-1))
    return cm[kept] - cm[0], (positions[kept] - positions[0]) / 1e6


def switch_errors(tracts: Tracts) -> float:
    """Estimate the fraction of ancestry switches that are phasing errors.

    A phasing error shows as opposite switches at nearly one position: A to B on one haplotype, B to A on the other.
    Switches in the same direction coincide only by accident, so their number is subtracted as the background.
    """
    frame = tracts.to_frame().assign(
        source=tracts.origins, before=np.roll(tracts.origins, 1), chromosome=tracts.owners()[0]
    )
    is_switch = np.ones(len(frame) + 1, bool)
    is_switch[tracts.firsts] = False
    one, other = (frame[is_switch[:-1] & (frame["haplotype"] == side)].sort_values("start") for side in (0, 1))
    keys = ["person", "chromosome", "source", "before"]

    def matched(switches: pd.DataFrame) -> int:
        return pd.merge_asof(one, switches, on="start", by=keys, tolerance=_NEAR, direction="nearest")["end_y"].count()

    mirrored = other.rename(columns={"source": "before", "before": "source"})
    return (matched(mirrored) - matched(other)) / max(len(one), 20)
