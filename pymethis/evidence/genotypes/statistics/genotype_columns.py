"""Declares the statistics of genotypes, in the order in which the summarizers compute them.

The names are MetHis's: s1, s2, ... are the sources, and adm is the admixed population.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

from pymethis.evidence.genotypes.markers import Genotypes, Layout
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.statistics.linkage import DISTANCES
from pymethis.evidence.spread import SUMMARIES, X_AGAINST_AUTOSOMES, percentile_names
from pymethis.evidence.tracts.tract_statistics import tract_columns
from pymethis.io.formats.calls import Markers
from pymethis.tables.declarations import (
    EXTENDED_SETS,
    LINKAGE_SETS,
    PAPER_SETS,
    SEX_LINKED_SETS,
    Statistic,
    StatisticSet,
)

_MOMENTS = {"mean": "mean", "var": "variance"}
_SHAPE = _MOMENTS | {"skew": "skewness", "kurt": "kurtosis", "mode": "mode"}
_DECILES = percentile_names(range(0, 101, 10))
_WITHIN_GROUPS = {"ASD": "allele-sharing distance", "het": "expected heterozygosity", "F": "inbreeding coefficient"}
_OF_SIZES = {"alleles": "number of alleles", "sizevar": "variance of allele size", "M": "Garza-Williamson ratio"}
# In real samples these follow distant relatives and linkage within the sources, which simulations lack. So they are
# not in the default set, but for the papers' own analyses.
NOT_SIMULATED = ("var.ASD.adm", "var.het.adm")
_OF_SOURCES = (StatisticSet.SOURCES,)


def genotype_statistics(groups: tuple[str, ...], like: Genotypes, layout: Layout | None) -> tuple[Statistic, ...]:
    """MetHis's statistics, and for SNPs with a `layout` pymethis's own too. The last of `groups` is the admixed one."""
    declared = methis_statistics(groups, like.markers)
    if layout is None or not isinstance(like, SnpSample):
        return declared
    declared = tuple(
        replace(known, sets=set(known.sets) - {StatisticSet.DEFAULT}) if known.name in NOT_SIMULATED else known
        for known in declared
    )
    return declared + _extended_statistics(groups[:-1], bool(layout.on_x), layout.is_mapped)


@cache
def methis_statistics(groups: tuple[str, ...], markers: Markers = "snps") -> tuple[Statistic, ...]:
    """MetHis's statistics, for any number of sources. For two sources and SNPs they are its 60, in its order.

    Those in PAPER_SETS are the ones that section 2.3 of the MetHis paper lists.
    """
    sources, admixed = _labelled(groups[:-1]), groups[-1]
    among = {f"{a}.{b}": f"{sources[a]} and {sources[b]}" for a, b in combinations(sources, 2)}
    pairs = {f"{label}.adm": f"{name} and {admixed}" for label, name in sources.items()} | among
    everyone = sources | {"adm": admixed}

    def sets(label: str, *, in_paper: bool = True) -> tuple[str, ...]:
        return _OF_SOURCES if label in sources or label in among else PAPER_SETS * in_paper

    declared = [
        Statistic(f"Fst.{pair}", f"the Fst of {names}", sets(pair) + (StatisticSet.DIVERGENCE,) * (pair in among))
        for pair, names in pairs.items()
    ]
    for pair, names in pairs.items():
        declared += [
            Statistic(f"mean.ASD.{pair}", f"the mean allele-sharing distance between {names}", sets(pair)),
            Statistic(f"var.ASD.{pair}", f"the variance of the distances between {names}", sets(pair, in_paper=False)),
        ]
    declared += [
        Statistic(f"f3.{pair}" if len(among) > 1 else "f3", f"the f3 of {admixed} from {names}", PAPER_SETS)
        for pair, names in among.items()
    ]
    declared += [
        Statistic(f"{moment}.{key}.{label}", f"the {word} of the {what} in {name}", sets(label, in_paper=key != "F"))
        for key, what in _WITHIN_GROUPS.items()
        for label, name in everyone.items()
        for moment, word in _MOMENTS.items()
    ]
    declared += _ancestry_statistics(sources, among)
    if markers == "microsatellites":
        declared += [
            Statistic(f"mean.{key}.{label}", f"the mean {what} in {name}", sets(label))
            for key, what in _OF_SIZES.items()
            for label, name in everyone.items()
        ]
        declared += [
            Statistic(f"{key}.{pair}", f"the {what} of {names}", sets(pair))
            for key, what in {"Rst": "Rst", "dmu2": "squared difference in mean allele size"}.items()
            for pair, names in pairs.items()
        ]
    return tuple(declared)


def _ancestry_statistics(sources: Mapping[str, str], among: Mapping[str, str]) -> list[Statistic]:
    of_proportions = (StatisticSet.PROPORTIONS, StatisticSet.RESAMPLED)
    traits: dict[str, tuple[str, tuple[str, ...]]]
    if len(sources) == 2:
        traits = {"props": (f"{sources['s1']} ancestry", of_proportions + PAPER_SETS)}
        traits["angles"] = ("the angle between the sources on the MDS axes", (StatisticSet.RESAMPLED,))
    else:
        traits = {f"props.{s}": (f"{name} ancestry", of_proportions + PAPER_SETS) for s, name in sources.items()}
    declared = []
    for summaries in (_SHAPE, _DECILES):
        for number, (trait, (what, sets)) in enumerate(traits.items(), 1):
            for summary, word in summaries.items():
                own = sets
                if summary == "mean" and StatisticSet.PROPORTIONS in sets:
                    # The last source's mean adds nothing, since the means sum to 1.
                    own = (*(of_proportions if number == len(sources) else sets), StatisticSet.MEAN_ANCESTRY)
                declared.append(Statistic(f"{summary}.adm.{trait}", f"the {word} over people of {what}", own))
    return declared + [
        Statistic(f"cor.adm.props.{pair}", f"the correlation of {names} ancestry", of_proportions + PAPER_SETS)
        for pair, names in among.items()
        if len(sources) > 2
    ]


@cache
def _extended_statistics(names: tuple[str, ...], has_x: bool, is_mapped: bool) -> tuple[Statistic, ...]:
    described = _labelled(names[:1] if len(names) == 2 else names)  # with two sources, one fixes the other
    traits = {"het": "heterozygosity for {} ancestry", "excess": "the excess of heterozygosity for {} ancestry"}
    meanings = {
        f"between.{trait}.{label}.{summary}": f"the {word} over people of {what.format(name)}"
        for label, name in described.items()
        for trait, what in traits.items()
        for summary, word in SUMMARIES.items()
    }
    on_x = {
        f"X.snps.{key}.{label}": what.format(name)
        for label, name in described.items()
        for key, what in X_AGAINST_AUTOSOMES.items()
        if has_x
    }
    meanings |= on_x
    declared = [
        Statistic(name, what, SEX_LINKED_SETS if name in on_x else EXTENDED_SETS) for name, what in meanings.items()
    ]
    if is_mapped:
        declared += [
            Statistic(f"ALD.{label}.{cm}cM", f"the admixture LD of {name} ancestry at {cm} cM", LINKAGE_SETS)
            for label, name in _labelled(names[:-1]).items()
            for cm in DISTANCES
        ]
        for known in tract_columns(names, False, prefix="local"):
            sets = LINKAGE_SETS if StatisticSet.LINKAGE in known.sets else EXTENDED_SETS
            declared.append(Statistic(known.name, f"{known.meaning}, as called from the genotypes", sets))
    return tuple(declared)


def _labelled(sources: Sequence[str]) -> dict[str, str]:
    return {f"s{number}": name for number, name in enumerate(sources, 1)}
