"""Declares what a table's statistics mean and which analyses use them, or infers that from their names."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum


class StatisticSet(StrEnum):
    """The sets of statistics that pymethis acts on. Users can select any of them by name."""

    DEFAULT = "default"  # used by forests, deep networks and users' estimators
    DISTANCES = "distances"  # used by the methods that compare distances, which cope with only a few statistics
    PAPER = "paper"  # used by Fortes-Lima et al. (2021) or by Mas-Sandoval et al. (2023)
    EXTENDED = "extended"  # beyond MetHis's, and too many for abc's networks; some are always 0
    RESAMPLED = "resampled"  # computed again when the admixed people are drawn with replacement
    SOURCES = "sources"  # of the source samples alone, so that no scenario changes them
    DIVERGENCE = "divergence"  # the Fst of each pair of sources, in order
    PROPORTIONS = "proportions"  # the distribution of the admixed people's ancestry proportions
    MEAN_ANCESTRY = "mean-ancestry"  # the means of those proportions, in the order of the sources
    PROFILE = "profile"  # the bins of the tract-length profile
    FIRST_BIN = "first-bin"  # the profile's bins of the shortest tracts
    X_PROFILE = "x-profile"  # the profile's bins on the sex chromosome
    SEX_LINKED = "sex-linked"  # those of the sex chromosome, but for its profile
    LINKAGE = "linkage"  # of how ancestry runs along the chromosomes, and so dependent on the map
    USER = "user"  # computed by a user's own function


@dataclass(frozen=True)
class Statistic:
    """One column of a reference table, with its meaning.

    Attributes:
        name: The column's name. Nothing is deduced from its spelling.
        meaning: What it measures, in words that a report can print.
        sets: The sets that it belongs to; docs/statistics.md lists them. By default every method uses it, and it
            is computed again when people are resampled.

    Example:
        >>> sharing = pm.Statistic("sharing", "the alleles shared by two people", sets=["default"])
        >>> sharing.sets
        ('default',)
    """

    name: str
    meaning: str = ""
    sets: Collection[str] = (StatisticSet.DEFAULT, StatisticSet.DISTANCES, StatisticSet.RESAMPLED)

    def __post_init__(self) -> None:
        sets = [self.sets] if isinstance(self.sets, str) else self.sets
        object.__setattr__(self, "sets", tuple(sorted(set(map(str, sets)))))


PAPER_SETS = (StatisticSet.DEFAULT, StatisticSet.DISTANCES, StatisticSet.PAPER)
EXTENDED_SETS = (StatisticSet.DEFAULT, StatisticSet.EXTENDED, StatisticSet.RESAMPLED)
LINKAGE_SETS = (*EXTENDED_SETS, StatisticSet.LINKAGE)
SEX_LINKED_SETS = (*EXTENDED_SETS, StatisticSet.SEX_LINKED)


def names_in(statistics: Iterable[Statistic], wanted: str) -> list[str]:
    """The names of those statistics that are in a set."""
    return [statistic.name for statistic in statistics if wanted in statistic.sets]


def with_default(declared: Mapping[str, Statistic], default: Iterable[str]) -> dict[str, Statistic]:
    """A copy of the declarations in which exactly the statistics named in `default` are in the default set."""
    changed, wanted = dict(declared), set(default)
    for name, known in declared.items():
        if name in wanted and StatisticSet.DEFAULT not in known.sets:
            suits_distances = StatisticSet.PROFILE in known.sets or StatisticSet.EXTENDED not in known.sets
            changed[name] = replace(
                known, sets=[*known.sets, *(PAPER_SETS if suits_distances else [StatisticSet.DEFAULT])]
            )
        elif name not in wanted and StatisticSet.DEFAULT in known.sets:
            changed[name] = replace(known, sets=set(known.sets) - set(PAPER_SETS))
    return changed


# Tables of format 1 and those of other programs have no declarations, so their sets are inferred from the names.
_SUMMARY = r"(mean|var|skew|kurt|mode|perc(100|[1-9]?0))"
_GROUP, _PAIR = r"(s\d+|adm)", r"s\d+\.(s\d+|adm)"
_OF_METHIS = re.compile(
    rf"(Fst|Rst|dmu2|(mean|var)\.ASD)\.{_PAIR}|f3(\.s\d+\.s\d+)?|(mean|var)\.(ASD|het|F)\.{_GROUP}"
    rf"|mean\.(alleles|sizevar|M)\.{_GROUP}|{_SUMMARY}\.adm\.(angles|props(\.s\d+)?)|cor\.adm\.props\.s\d+\.s\d+"
)
_EXTENDED = r"(tracts|X|local|between|ALD)(\.\w+)*\.(s\d+|switches)(\.\w+)*"
_OF_PAPER = r".*\.props.*|f3.*|(Fst|mean\.ASD|Rst|dmu2)\.s\d+\.adm|(mean|var)\.(ASD|het|alleles|sizevar|M)\.adm"
_SETS_BY_SPELLING = {
    StatisticSet.EXTENDED: _EXTENDED,
    StatisticSet.RESAMPLED: rf"{_EXTENDED}|.*\.adm\..*",
    StatisticSet.SOURCES: r"(Fst|Rst|dmu2|(mean|var)\.\w+)(\.s\d+)+",
    StatisticSet.DIVERGENCE: r"Fst\.s\d+\.s\d+",
    StatisticSet.PROPORTIONS: r".*\.adm\.props.*",
    StatisticSet.MEAN_ANCESTRY: r"mean\.adm\.props.*",
    StatisticSet.PROFILE: r"(tracts|X)\.profile\d*\.s\d+\.b\d+",
    StatisticSet.FIRST_BIN: r"(tracts|X)\.profile\d*\.s\d+\.b0",
    StatisticSet.X_PROFILE: r"X\.profile\d*\.s\d+\.b\d+",
    StatisticSet.LINKAGE: r"(tracts|local)\.(profile\d*|count|long|switches|age)\..*|X\.profile.*|ALD\..*",
    StatisticSet.SEX_LINKED: r"X\.(?!profile).*",
}


def is_known_name(name: str) -> bool:
    """Whether MetHis or a table of format 1 has a statistic of this name."""
    return bool(_OF_METHIS.fullmatch(name) or re.fullmatch(_EXTENDED, name))


def usual_by_spelling(names: Sequence[str]) -> list[str]:
    """Those of an undeclared table's statistics that pymethis would use by default, judging by their names."""
    last_mean = [name for name in names if name.startswith("mean.adm.props.")][-1:]  # redundant: the means sum to 1
    return [name for name in names if re.fullmatch(f"{_OF_PAPER}|{_EXTENDED}", name) and name not in last_mean]


def declare_by_spelling(names: Iterable[str], default: Collection[str]) -> dict[str, Statistic]:
    """Declarations for the columns of a table that has none. `default` are those to use unless told otherwise."""
    declared = {
        name: Statistic(
            name, name, [found for found, pattern in _SETS_BY_SPELLING.items() if re.fullmatch(pattern, name)]
        )
        for name in names
    }
    return with_default(declared, default)
