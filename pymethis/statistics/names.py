"""The statistics' column names, which are MetHis's: s1 and s2 are the sources, adm the admixed."""

_POPULATIONS = ("s1", "s2", "adm")
_PAIRS = ("s1.adm", "s2.adm", "s1.s2")
_SHAPE = ("mean", "var", "skew", "kurt", "mode")
_DECILES = tuple(f"perc{percent}" for percent in range(0, 101, 10))


def _moments(quantity: str, groups: tuple[str, ...]) -> list[str]:
    return [f"{moment}.{quantity}.{group}" for group in groups for moment in ("mean", "var")]


STATISTICS = (
    *(f"Fst.{pair}" for pair in _PAIRS),
    *_moments("ASD", _PAIRS),
    "f3",
    *_moments("ASD", _POPULATIONS),
    *_moments("het", _POPULATIONS),
    *_moments("F", _POPULATIONS),
    *(f"{summary}.adm.{quantity}" for quantity in ("props", "angles") for summary in _SHAPE),
    *(f"{summary}.adm.{quantity}" for quantity in ("props", "angles") for summary in _DECILES),
)

# Those that Fortes-Lima et al. (2021, section 2.3) list for their inference.
PAPER_STATISTICS = tuple(
    name
    for name in STATISTICS
    if name.endswith(".props")
    or name in {"Fst.s1.adm", "Fst.s2.adm", "mean.ASD.s1.adm", "mean.ASD.s2.adm", "f3"}
    or name in {*_moments("ASD", ("adm",)), *_moments("het", ("adm",))}
)
