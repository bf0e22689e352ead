"""How a kind of evidence is simulated: a small design that can be sent to any machine, and the simulator it makes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values, Words
from pymethis.io.chromosomes import SexSystem, X
from pymethis.model.scenario import Scenario
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.descent import Descent
from pymethis.tables.provenance import ReservoirRecord

type Simulated = Any  # each kind has its own type of sample


class Inheritance(Protocol):
    """Simulates one kind of evidence. It is used from many threads at once."""

    def sample(self, descent: Descent) -> Simulated:
        """Pass the evidence down a pedigree, and observe it as the real data were observed."""

    def summarize(self, sample: Simulated) -> Values:
        """The statistics of a sample, in the order in which its `Evidence` declares them."""


class Design(ABC):
    """What simulated samples copy from the observed one: its size, its chromosomes and how it was observed.

    Attributes:
        key: The kind's name, the same as its `Evidence.key`.
        males: For each admixed person, whether they have one copy of the sex chromosome; all False without one.
        sex_system: "XY" or "ZW".
    """

    key: ClassVar[str]

    if TYPE_CHECKING:  # a subclass has each as a field or as a property

        @property
        def males(self) -> NDArray[np.bool_]: ...
        @property
        def sex_system(self) -> SexSystem: ...

    @property
    def chromosomes(self) -> Mapping[str, float]:
        """The length in cM of each chromosome whose pieces this kind needs in the `Descent`."""
        return {}

    @property
    def length_factors(self) -> tuple[float, float]:
        """The bounds of a log-uniform prior on the factor by which the true lengths differ from `chromosomes`."""
        return (1, 1)

    def draw_selfing(self, random_state: Words) -> float:
        """Draw the population's rate of selfing, from what these data say of it."""
        return 0

    @property
    def needs_migrants(self) -> bool:
        """Whether it needs the migrant that each piece came from. Finding only the source is faster."""
        return False

    @property
    def needs_whole_pedigree(self) -> bool:
        """Whether it reads more of a `Descent` than its pieces. If no kind does, old histories are far faster."""
        return True

    @property
    def reservoir_record(self) -> ReservoirRecord | None:
        """For the table's provenance: the sources' alleles, if the user gave them and this kind uses them."""
        return None

    def seconds_per_sample(self, scenario: Scenario) -> float:
        """A rough guess at this kind's own cost, from which tasks are sized."""
        return 0.0

    @abstractmethod
    def inheritance(self, crossovers: Crossovers | None, seed: int, workers: int | None) -> Inheritance:
        """Prepare to simulate, once on each machine. `crossovers` covers the `chromosomes` of every kind."""


def males_of(designs: Iterable[Design]) -> NDArray[np.bool_]:
    """The admixed people whom any of the designs gives one copy of the sex chromosome."""
    return np.any([design.males for design in designs], axis=0)


def genome_of(designs: Sequence[Design]) -> dict[str, float]:
    """The cM of every chromosome that is passed down whole, X last. Where designs differ, the later one counts."""
    lengths: dict[str, float] = {}
    for design in reversed(designs):
        lengths |= {name: length for name, length in design.chromosomes.items() if name not in lengths}
    return dict(sorted(lengths.items(), key=lambda item: item[0] == X))
