"""Normalises chromosome names, and tells autosomes from the sex chromosome and from other sequences."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import PymethisError, list_some, require_choice
from pymethis.io.files import as_typed

type SexSystem = Literal["XY", "ZW"]
type SexChromosome = str | int | Sequence[str | int]

X = "X"  # the internal name of the sex chromosome, whether it is an X or a Z
AUTOSOME, SEX_LINKED, NOT_AUTOSOME = "an autosome", "the sex chromosome", "not on an autosome"
ZW_CHECK = "Females have one Z and males two; the statistics called X are of Z."

_HUMAN_AUTOSOMES, _LAST_PLINK_CODE = 22, 26
_PLINKS_CODES = "on 23 to 26, PLINK's codes for X, Y and MT (if they are autosomes, set `autosomes`)"
_NEVER_AUTOSOME = re.compile(r"[YWM]|XY|MT|MITO.*|PT|PLTD|CHLOROPLAST|EBV|HAPLOID|(X_?)?PAR[12]|[XYZW]_.*")
_NOT_PRIMARY = re.compile(r".*_(ALT|FIX|DECOY|HAP\d+)|HLA-.*|HS37D5")
_UNKNOWN = re.compile(r"|0|NA|UN?|UNKNOWN|UNPLACED")
_SCAFFOLD = re.compile(r".*_RANDOM|UN[_.-].*|N[TW]_\d+(\.\d+)?|(GL|JH|K[INQVZ])\d{6}.*|.*(SCAFFOLD|CONTIG|CTG).*")
_ACCESSION = re.compile(r"([NA]C_|C[MP]|L[RST]|O[U-Z])\d{6}(\.\d+)?")
_ROMAN_AROUND_TEN = ("IX", "XI", "XII")


def _numbered(prefix: str, first: int, autosomes: int) -> dict[str, str]:
    """Map consecutive accessions, starting at number `first`, to the autosomes and then X and Y."""
    names = [*map(str, range(1, autosomes + 1)), "X", "Y"]
    return {f"{prefix}{first + offset:06}": name for offset, name in enumerate(names)}


_KNOWN_ACCESSIONS = {
    **_numbered("NC_", 1, 22),  # human: RefSeq's GRCh37 and GRCh38
    **_numbered("CM", 663, 22),  # human: GenBank's
    **_numbered("NC_", 60925, 22),  # human: RefSeq's T2T-CHM13
    **_numbered("NC_", 67, 19),  # mouse
    **dict.fromkeys(("NC_012920", "NC_001807", "J01415", "NC_005089"), "MT"),
    "NC_007605": "EBV",
}


@lru_cache(100_000)
def bare_chromosome(chromosome: str) -> str:
    """Return a chromosome's bare (normalised) name: chr7, Chr07, 7.0 and NC_000007.14 all give "7"."""
    name = re.sub(r"^CHR(OMOSOME)?_?|_NONPAR$", "", as_typed(chromosome).upper().strip())
    return as_typed(name) if name[:1].isdecimal() else _KNOWN_ACCESSIONS.get(name.partition(".")[0], name)


def autosome_key(chromosome: str) -> str:
    """Return an autosome's internal name. The Roman numeral X becomes "10", since X means the sex chromosome."""
    return "10" if (name := bare_chromosome(chromosome)) == X else name


def chromosome_in_name(path: Path) -> str | None:
    """Return the bare name of the chromosome in a file name such as chr7.map, or None."""
    found = re.search(
        r"(?i)chr(?:om(?:osome)?)?_?(\d+(?:[ABLR](?![a-z\d]))?|X_?PAR[12]|(?:[IVX]+|[YZW])(?![a-z]))", path.name
    )
    return bare_chromosome(found[1]) if found else None


def each_distinct[Found](names: pd.Series, judge: Callable[[str], Found]) -> NDArray:
    """Apply `judge` to every name, calling it only once for each distinct name."""
    kinds, distinct = pd.factorize(names)
    return np.array([judge(name) for name in distinct])[kinds]


def is_unknown(chromosome: str) -> bool:
    """Whether the name means that the chromosome is unknown, as PLINK's 0 and Stacks's "un" do."""
    return bool(_UNKNOWN.fullmatch(bare_chromosome(chromosome)))


def is_scaffold(chromosome: str) -> bool:
    return bool(_SCAFFOLD.fullmatch(bare_chromosome(chromosome)))


class Karyotype:
    """Classifies a file's chromosomes as autosomes, the sex chromosome or neither.

    A name alone is ambiguous: 23 may be PLINK's code for X, and X may be a Roman ten. The user's settings, which
    `read_genotypes` describes, and the file's other chromosomes decide.
    """

    def __init__(
        self, autosomes: int | None = None, sex_chromosome: SexChromosome | None = None, sex_system: str | None = None
    ) -> None:
        if sex_system is not None:
            require_choice(sex_system := sex_system.upper(), SexSystem, "sex_system")
        if autosomes is not None and autosomes < 1:
            raise PymethisError(f"autosomes must be at least 1, not {autosomes}.")
        named = [sex_chromosome] if isinstance(sex_chromosome, str | int) else sex_chromosome or []
        self._named = [bare_chromosome(str(name)) for name in named]
        self._autosomes, self._system, self.has_none = autosomes, sex_system, self._named == ["NONE"]
        self._known: set[str] = set()
        self._highest = 0
        self._roles_given: dict[str, str] = {}

    def learn(self, chromosomes: Iterable[str]) -> None:
        """Take note of chromosomes that the file has or declares."""
        self._known |= (names := set(map(bare_chromosome, chromosomes)))
        self._highest = max([self._highest, *(int(name) for name in names if name.isdecimal())])

    def roles(self, chromosomes: Collection[str]) -> list[str]:
        """Learn these chromosomes, and give each one's `role`."""
        self.learn(chromosomes)
        return [self._roles_given.setdefault(name, self.role(name)) for name in chromosomes]

    def reason_to_drop(self, role: str) -> str:
        """Return the reason to log for dropping a site with this role, when only autosomes are wanted."""
        if role != SEX_LINKED:
            return role
        return _PLINKS_CODES if self.sex_chromosome == "23" and not (self._named or self._autosomes) else NOT_AUTOSOME

    def read_through[Result](self, read: Callable[[], Result], file: object) -> Result:
        """Call `read`, which streams a file and asks for `roles`, and then `check` the file.

        If chromosomes met late in the file change the roles already given to earlier ones, call `read` a second time.
        """
        result = read()
        if any(self.role(name) != role for name, role in self._roles_given.items()):
            self._roles_given.clear()
            result = read()
        self.check(file)
        return result

    def check(self, file: object) -> None:
        """Refuse a file whose sex chromosome cannot be identified, and so could be mistaken for an autosome."""
        if self._named and not self.has_none and self.sex_chromosome is None:
            raise PymethisError(
                f"{file} has no chromosome {self._named[0]}, which `sex_chromosome` names; it has "
                f'{list_some(self._roles_given)}. Name one of those, or "none".'
            )
        accessions = [name for name in self._roles_given if _ACCESSION.fullmatch(bare_chromosome(name))]
        if len(accessions) > 1 and not (self._named or self.sex_chromosome):
            raise PymethisError(
                f"{file} names its chromosomes by accession ({list_some(accessions, 2)}), which does not tell the "
                'autosomes from the others. Set `sex_chromosome` to the X or Z, followed by any Y or W; or to "none".'
            )

    def role(self, chromosome: str) -> str:
        """Return AUTOSOME, SEX_LINKED, or a phrase that says why the chromosome is neither."""
        name = bare_chromosome(chromosome)
        if name == self.sex_chromosome:
            return SEX_LINKED
        if _NOT_PRIMARY.fullmatch(name):
            return "on an alternate or decoy sequence"
        if name in self._named[1:] or name in self._letters or _NEVER_AUTOSOME.fullmatch(name):
            return NOT_AUTOSOME
        if name.isdecimal() and (last := self._last_autosome) and int(name) > last:
            return "numbered after the last autosome" if self._autosomes else _PLINKS_CODES
        return AUTOSOME

    @property
    def sex_chromosome(self) -> str | None:
        """The bare name of the X or Z, if the file has one."""
        if self._named and self._named[0] not in ("X", "Z"):
            candidates = self._named[:1]
        else:
            candidates = [*self._named[:1], *self._letters, str(last + 1) if (last := self._last_autosome) else ""]
        return next((name for name in candidates if name and name in self._known), None)

    @property
    def sex_system(self) -> SexSystem:
        is_called_z = "Z" in (*self._named[:1], self.sex_chromosome)
        return "ZW" if self._system == "ZW" or (is_called_z and not self._system) else "XY"

    def map_name_of_sex_chromosome(self, mapped: Sequence[str]) -> str | None:
        """Find the sex chromosome among a map's bare names. The map may say X and the data 23, or the reverse."""
        numbers = [int(name) for name in mapped if name.isdecimal()]
        following = (self._autosomes or _HUMAN_AUTOSOMES) + 1
        candidates = [self.sex_chromosome, "X", "Z", *[str(following)] * (following == max(numbers, default=0))]
        return next((name for name in candidates if name and name in mapped and not self.is_autosome(name)), None)

    def is_autosome(self, name: str) -> bool:
        """Whether the file has an autosome of this bare name."""
        return name in self._known and self.role(name) == AUTOSOME

    @property
    def _letters(self) -> list[str]:
        """Which of the names X and Z the file uses for a sex chromosome. Among Roman numerals, X is an autosome."""
        has_ten = (self._autosomes or 0) >= 10 and not self._known.isdisjoint(("I", "II", "III", "IV", "V"))
        is_roman = has_ten or not self._known.isdisjoint(_ROMAN_AROUND_TEN)
        return [name for name in ("Z" if is_roman else "XZ") if name in self._known and not self.has_none]

    @property
    def _last_autosome(self) -> int | None:
        """The number of the last autosome, or None if every numbered chromosome is an autosome.

        PLINK gives the next four numbers to X, Y, XY and MT. By default the last autosome is 22, as in humans, unless
        the file shows that it does not use those codes, for instance by having both 23 and X.
        """
        has_both = (self._letters and "23" in self._known) or ({"Y", "MT", "M"} & self._known and "24" in self._known)
        may_be_coded = self._highest <= _LAST_PLINK_CODE and not has_both and self._named[:1] in ([], ["X"], ["23"])
        return self._autosomes or (_HUMAN_AUTOSOMES if may_be_coded else None)
