"""The statistics' column names, which are MetHis's: s1, s2, ... are the sources, and adm the admixed."""

import itertools
import re
from collections.abc import Iterable, Sequence
from functools import cache

from pymethis.io.formats.calls import Markers

_SHAPE = ("mean", "var", "skew", "kurt", "mode")
_DECILES = tuple(f"perc{percent}" for percent in range(0, 101, 10))
_BEYOND_METHIS = re.compile(r"(tracts|X|local|between|ALD)(\.\w+)*\.(s\d+|switches)(\.\w+)*")
_OF_PAPER = re.compile(
    r".*\.props.*|f3.*|(Fst|mean\.ASD|Rst|dmu2)\.s\d+\.adm|(mean|var)\.(ASD|het|alleles|sizevar|M)\.adm"
)


def _moments(quantity: str, groups: Sequence[str]) -> list[str]:
    return [f"{moment}.{quantity}.{group}" for group in groups for moment in ("mean", "var")]


@cache
def statistic_names(sources: int = 2, markers: Markers = "snps") -> tuple[str, ...]:
    """For two sources and SNPs, MetHis's 60 in its order."""
    labels = [f"s{number}" for number in range(1, sources + 1)]
    groups, among = [*labels, "adm"], [f"{a}.{b}" for a, b in itertools.combinations(labels, 2)]
    pairs = [f"{label}.adm" for label in labels] + among
    described = ["props", "angles"] if sources == 2 else [f"props.{label}" for label in labels]
    names = [
        *(f"Fst.{pair}" for pair in pairs),
        *_moments("ASD", pairs),
        *(["f3"] if sources == 2 else (f"f3.{pair}" for pair in among)),
        *(name for quantity in ("ASD", "het", "F") for name in _moments(quantity, groups)),
        *(f"{one}.adm.{quantity}" for summaries in (_SHAPE, _DECILES) for quantity in described for one in summaries),
        *(f"cor.adm.props.{pair}" for pair in among if sources > 2),
    ]
    if markers == "microsatellites":
        names += [f"mean.{quantity}.{group}" for quantity in ("alleles", "sizevar", "M") for group in groups]
        names += [f"{quantity}.{pair}" for quantity in ("Rst", "dmu2") for pair in pairs]
    return tuple(names)


def default_statistics(names: Iterable[str]) -> tuple[str, ...]:
    names = list(names)
    return (*_of_methis_paper(names), *filter(is_beyond_methis, names))


def _of_methis_paper(names: Iterable[str]) -> tuple[str, ...]:
    """Those that Fortes-Lima et al. (2021, section 2.3) list, with their like for more sources or for allele sizes."""
    chosen = [name for name in names if _OF_PAPER.fullmatch(name)]
    means = [name for name in chosen if name.startswith("mean.adm.props.")]
    return tuple(name for name in chosen if name not in means[-1:])  # the means sum to 1


@cache
def is_statistic(name: str) -> bool:
    return _unnumbered(name) in _kinds() or is_beyond_methis(name)


def is_of_paper(name: str) -> bool:
    """Among the default statistics, whether it is MetHis's or in Mas-Sandoval's profile."""
    return not is_beyond_methis(name) or name.startswith(("tracts.profile", "X.profile"))


def is_of_people(name: str) -> bool:
    """Whether a statistic sums up values of single admixed people."""
    return is_beyond_methis(name) or ".adm." in name


def is_beyond_methis(name: str) -> bool:
    return bool(_BEYOND_METHIS.fullmatch(name))


def is_of_sources(name: str) -> bool:
    """Whether a statistic is of the sources alone, so that no scenario changes it."""
    return "adm" not in name and not name.startswith("f3") and not is_beyond_methis(name)


def _unnumbered(name: str) -> str:
    return re.sub(r"\.s\d+", ".s", name)


@cache
def _kinds() -> set[str]:
    return {_unnumbered(name) for sources in (2, 3) for name in statistic_names(sources, "microsatellites")}
