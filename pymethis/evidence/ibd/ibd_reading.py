"""Reads the segments that hap-ibd writes (Zhou, Browning and Browning 2020)."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field

from pymethis.arrays import Values
from pymethis.errors import PymethisError, list_some
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.ibd.ibd_data import IbdData
from pymethis.evidence.ibd.ibd_design import IbdDesign
from pymethis.evidence.ibd.ibd_segments import IbdSegments
from pymethis.evidence.losses import Losses
from pymethis.evidence.people import FEWEST_PEOPLE, MAX_PEOPLE, Populations, as_names
from pymethis.evidence.study_keys import FileSettings, Kind, NameList, Request
from pymethis.io.chromosomes import AUTOSOME, Karyotype, SexChromosome, autosome_key, bare_chromosome
from pymethis.io.delimited import Delimited, Rows
from pymethis.io.files import Files, PathLike, require_file, require_files
from pymethis.io.genetic_map import GeneticMap, open_map
from pymethis.io.layouts import NUMBER, TEXT, Headless
from pymethis.io.listings import read_populations

_HAPLOTYPE = r"[12]([.,]0+|[eE]\+0+)?"
_HAP_IBD = Headless(
    "hap-ibd's .ibd.gz, without a header: sample, haplotype, sample, haplotype, chromosome, start, end, cM",
    {"one": TEXT, "one_side": _HAPLOTYPE, "other": TEXT, "other_side": _HAPLOTYPE, "chromosome": TEXT}
    | dict.fromkeys(("start", "end", "cM"), NUMBER),
)
SOURCE_SIZE = (5_000, 500_000)
MAX_OVERSHOOT, MAX_BREAK_RATE = 1.0, 15.0
_USUAL_REPORTED, _USUAL_MIN_LENGTH = 2.0, 4.0  # cM
_ENOUGH = 10  # segments: where this many are expected, finding none cannot be luck
_MOST_MISMATCH = 0.05  # between the file's lengths and the map's


def read_ibd(
    files: Files,
    *,
    genetic_map: GeneticMap | Files,
    admixed: Populations = "Admixed",
    sources: Sequence[str] = (),
    populations: PathLike | None = None,
    people: Sequence[str] | None = None,
    exclude: Collection[str] = (),
    chromosomes: Sequence[str | int] | None = None,
    min_length: float | None = None,
    source_size: float | tuple[float, float] = SOURCE_SIZE,
    max_overshoot: float = MAX_OVERSHOOT,
    max_break_rate: float = MAX_BREAK_RATE,
    autosomes: int | None = None,
    sex_chromosome: SexChromosome | None = None,
) -> IbdData:
    """Read the segments that admixed people share identical by descent. They tell the population's size.

    Args:
        files: hap-ibd's .ibd.gz: a file, a pattern with *, or a list of those.
        genetic_map: The map that hap-ibd was given, or its files.
        admixed: The population's name; with `populations`, the population or populations to keep.
        sources: The sources' names. They are needed only to simulate without genotypes or tracts.
        populations: A text file with each sample's name and population.
        people: Instead, the names of the admixed people. With neither, they are everyone who has a segment.
        exclude: Samples to leave out.
        chromosomes: Those that hap-ibd searched, each over its whole map. By default, the parts that have segments.
        min_length: Shorter segments, in cM, are left out of the data and of every simulation. By default it is 4, or
            more if the file shows that segments of that length were often missed.
        source_size: The effective size of each source, which adds older segments: a number, or the bounds of a
            log-uniform prior. With `math.inf` there are none.
        max_overshoot: The most cM by which the detector lengthens a segment. Each simulation draws from 0 to this.
        max_break_rate: The same for the errors of phase or genotype that cut a segment, in cuts a Morgan.
        autosomes, sex_chromosome: As in `read_genotypes`.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("x.map").write_text("1 . 0 1\\n1 . 100 100000001\\n")
        >>> _ = Path("x.ibd").write_text("Ann 1 Bo 2 1 5000001 12000001 7.000\\n")
        >>> pm.read_ibd("x.ibd", genetic_map="x.map", people=["Ann", "Bo", "Cy"], chromosomes=[1])
        x.ibd: 1 IBD segments of 4 cM or more in 3 pairs of 3 Admixed, over 100 cM
    """
    low, high = np.resize(np.array(source_size, float), 2).tolist()
    if np.size(source_size) > 2 or not 100 <= low <= high or low < high == np.inf:
        raise PymethisError(f"source_size must be at least 100, or two finite bounds that rise, not {source_size}.")
    if not (0 <= max_overshoot <= 5 and 0 <= max_break_rate <= 100):
        raise PymethisError("max_overshoot must be from 0 to 5 cM, and max_break_rate from 0 to 100 cuts a Morgan.")
    paths, losses, name = require_files(files, "file of IBD segments"), Losses(), "+".join(as_names(admixed))
    file = Path(os.path.commonpath(map(Path.absolute, paths))).name
    blocks = (rows for path in paths for rows in Delimited(path, [_HAP_IBD]).blocks())
    first = next(blocks)
    if populations is not None and people is None:
        listed = read_populations(require_file(populations, "populations file"), _names_in(first), as_names(admixed))
        people = [person for person, population in listed.items() if population in as_names(admixed)]
    found = _Segments(people)
    for rows in chain([first], blocks):
        found.add(rows)
    frame, chart = found.frame(), open_map(genetic_map)
    assert chart is not None
    spans = _analysed_parts(found.extents(), chart, chromosomes, Karyotype(autosomes, sex_chromosome), file)
    frame = _placed(frame, spans, chart, losses, file)
    reported, min_length = _shortest_lengths(frame["cM"].to_numpy(), found.shortest, found.count, min_length, file)
    names = tuple(found.numbers)
    if frame.empty and people is None:
        raise PymethisError(f"{file} has no segment between two people. Give hap-ibd's .ibd.gz, and not its .hbd.gz.")
    if not FEWEST_PEOPLE <= len(names) <= MAX_PEOPLE:
        raise PymethisError(
            f"{file} gives {len(names):,} admixed people, and IBD needs {FEWEST_PEOPLE} to {MAX_PEOPLE:,}. Check "
            "`populations`."
        )
    segments = IbdSegments.between(*(frame[column].to_numpy() for column in ("one", "other", "number", "from", "to")))
    lengths = dict(zip(spans.index.map(autosome_key), (spans["to"] - spans["from"]).tolist(), strict=True))
    design = IbdDesign(len(names), lengths, reported, min_length, (low, high), max_overshoot, max_break_rate)
    data = IbdData(segments, design, names, as_names(sources), name, file, losses)
    return _without_absent(data, found.appearances(), as_names(exclude))


def _names_in(rows: Rows) -> list[str]:
    return list({name: None for column in (0, 2) for name in rows.texts(column).unique().to_pylist()})


class _Segments:
    """Collects a file's segments between two of the `people`, or all its segments if `people` is None."""

    def __init__(self, people: Sequence[str] | None) -> None:
        self.numbers = {name: number for number, name in enumerate(dict.fromkeys(people or ()))}
        self._is_open, self.shortest, self.count = people is None, np.inf, 0
        self._kept: list[pd.DataFrame] = []
        self._extents: list[pd.DataFrame] = []
        self._seen: list[NDArray[np.int64]] = []

    def add(self, rows: Rows) -> None:
        starts, ends, lengths = rows.numbers([5, 6, 7]).T
        if (is_wrong := (ends < starts) | (lengths <= 0)).any():
            raise PymethisError(
                f"{rows.path}, line {rows.lines[is_wrong.argmax()]}: the segment has no length. Mend the line."
            )
        one, other = self._numbered(rows.texts(0)), self._numbered(rows.texts(2))
        written = rows.texts(4).dictionary_encode()
        chromosomes = pd.Index(map(bare_chromosome, written.dictionary.to_pylist())).take(written.indices.to_numpy())
        frame = pd.DataFrame(
            {"one": one, "other": other, "chromosome": chromosomes, "start": starts, "end": ends, "cM": lengths}
        )
        self._extents.append(frame.groupby("chromosome").agg({"start": "min", "end": "max", "cM": "size"}))
        self._kept.append(frame[(one >= 0) & (other >= 0) & (one != other)])
        self._seen.append(np.bincount(np.append(one, other) + 1)[1:])
        self.shortest, self.count = min(self.shortest, lengths.min()), self.count + len(lengths)

    def _numbered(self, names: pa.Array) -> NDArray[np.int64]:
        coded = names.dictionary_encode()
        distinct = coded.dictionary.to_pylist()
        for name in distinct if self._is_open else ():
            self.numbers.setdefault(name, len(self.numbers))
        return np.array([self.numbers.get(name, -1) for name in distinct])[coded.indices.to_numpy()]

    def frame(self) -> pd.DataFrame:
        return pd.concat(self._kept, ignore_index=True)

    def extents(self) -> pd.DataFrame:
        """By chromosome: the `start` and `end` of anyone's segments, and their `count`."""
        by_chromosome = pd.concat(self._extents).groupby(level=0)
        return by_chromosome.agg({"start": "min", "end": "max", "cM": "sum"}).rename(columns={"cM": "count"})

    def appearances(self) -> NDArray[np.int64]:
        """Each person's number of segments, with anyone."""
        return np.sum([np.pad(seen, (0, len(self.numbers) - len(seen))) for seen in self._seen], axis=0)


def _analysed_parts(
    extents: pd.DataFrame, chart: GeneticMap, given: Sequence[str | int] | None, karyotype: Karyotype, file: str
) -> pd.DataFrame:
    """By autosome, the cM `from` which and `to` which it was searched. hap-ibd's output does not say."""
    names = list(extents.index if given is None else dict.fromkeys(map(bare_chromosome, as_names(given))))
    chart.require_names_for(names, file)
    names = [name for name, role in zip(names, karyotype.roles(names), strict=True) if role == AUTOSOME]
    karyotype.check(file)
    if given is None and not extents.loc[names, "count"].mean() >= _ENOUGH:
        raise PymethisError(
            f"{file} has too few segments on autosomes to show which were searched. List those as `chromosomes`."
        )
    spans = {}
    for name in sorted(names, key=lambda name: (len(name), name)):
        ends = np.array([-np.inf, np.inf]) if given else extents.loc[name, ["start", "end"]].to_numpy(float)
        spans[name] = chart.centimorgans(name, ends, reach=np.inf)
    if not spans or (lacking := [name for name, (start, end) in spans.items() if not end > start]):
        lack = f"chromosome {list_some(lacking)}" if spans else "any autosome"
        raise PymethisError(f"The map does not cover {lack} of {file}. Give the map that hap-ibd was given.")
    return pd.DataFrame.from_dict(spans, "index", columns=["from", "to"])


def _placed(frame: pd.DataFrame, spans: pd.DataFrame, chart: GeneticMap, losses: Losses, file: str) -> pd.DataFrame:
    """The segments on those autosomes, with the `number` of each one's and the cM `from` and `to` within its part."""
    frame = frame.assign(number=spans.index.get_indexer(frame["chromosome"]))
    lost = frame[frame["number"] < 0].assign(position=lambda rows: rows["start"].astype(int), name="IBD")
    losses.add_calls("segment", lost["name"], lost, "not on an autosome that is analysed")
    frame = frame[frame["number"] >= 0].reset_index(drop=True)
    places = frame[["start", "end"]].to_numpy(copy=True)
    for name, rows in frame.groupby("chromosome").indices.items():
        places[rows] = chart.centimorgans(name, places[rows], reach=np.inf) - spans.loc[name, "from"]
    if len(frame) and (mismatch := np.median(np.abs(np.diff(places).ravel() / frame["cM"] - 1))) > _MOST_MISMATCH:
        raise PymethisError(
            f"The lengths in {file} differ from the map's by {mismatch:.0%} in the median. Give the map that hap-ibd "
            "was given."
        )
    return frame.assign(**{"from": places[:, 0], "to": places[:, 1]})


def _shortest_lengths(
    lengths: Values, shortest: float, count: int, given: float | None, file: str
) -> tuple[float, float]:
    """The shortest length that was reported, and the shortest to use.

    True segments grow rarer with length. So below the commonest length in the file, the detector missed many.
    """
    reported = float(np.floor(10 * shortest + 1e-6) / 10) if count >= 10 * _ENOUGH else min(shortest, _USUAL_REPORTED)
    if given is not None:
        if not max(reported, 1) <= given <= 50:
            raise PymethisError(
                f"min_length must be from {max(reported, 1):g} to 50 cM, since {file} has no shorter segments to "
                f"compare, not {given}."
            )
        return max(reported, 1), float(given)
    by_length = np.bincount(lengths.astype(int), minlength=1)
    commonest = by_length.argmax() if by_length.max() >= _ENOUGH else 0
    return max(reported, 1), float(max(_USUAL_MIN_LENGTH, commonest + 1, np.ceil(reported)))


def _without_absent(data: IbdData, appearances: NDArray[np.int64], exclude: Sequence[str]) -> IbdData:
    """Someone without a segment shares none, unless nearly everyone has many: then hap-ibd did not see them."""
    is_excluded = np.isin(data.names, exclude)
    is_absent = (appearances == 0) & (np.median(appearances[appearances > 0]) >= _ENOUGH if appearances.any() else True)
    if (~(is_absent | is_excluded)).sum() < FEWEST_PEOPLE:
        raise PymethisError(
            f"{data.file} has no segments between the admixed people ({list_some(data.names, 3)}). Check that it is "
            "hap-ibd's .ibd.gz, and that it spells their names alike."
        )
    data = data.without_people(np.flatnonzero(is_excluded), "listed in `exclude`")
    return data.without_people(np.flatnonzero(is_absent[~is_excluded]), "not in the file of IBD segments")


class IbdSettings(FileSettings):
    """The keys of [data.ibd]. `map` is hap-ibd's, if that is not the study's; `read_ibd` describes the others."""

    map: NameList | None = None
    chromosomes: NameList | None = None
    min_length: float | None = None
    source_size: Annotated[float, Field(allow_inf_nan=True)] | tuple[float, float] | None = None
    max_overshoot: float | None = None
    max_break_rate: float | None = None


def _read_for_study(own: IbdSettings, request: Request) -> Cohort:
    genetic_map = list(map(request.locate, own.map)) if own.map else request.genetic_map
    if genetic_map is None:
        raise PymethisError("IBD segments need the map that hap-ibd was given. Add `map` to [data] or to [data.ibd].")
    ((name, populations),) = request.data.admixed.items()
    data = read_ibd(
        list(map(request.locate, own.files)),
        genetic_map=genetic_map,
        admixed=populations,
        sources=list(request.data.sources),
        people=request.first.names if request.first else None,
        **own.model_dump(exclude={"files", "map"}, exclude_none=True),
        **request.shared_keys("populations", "exclude", "autosomes", "sex_chromosome"),
    )
    return Cohort((replace(data, admixed=name),))


IBD = Kind(IbdData.key, IbdSettings, _read_for_study)
