"""The flexible history: when each source's ancestry arrived, by pulses, by steady flow or by both.

It is described by today's ancestry, and by the part of each source's that came in each way. Every such description is a
valid history, and the data tell its values far more directly than they tell each generation's contributions.
"""

from collections.abc import Sequence

import numpy as np

from pymethis.arrays import Values
from pymethis.model.patterns import Calendar
from pymethis.model.priors import Draws, Parameter
from pymethis.streams import Streams
from pymethis.validation import Record

# Prior probabilities. docs/flexible.md gives the whole prior.
_ONE_PULSE, _PULSES_ONLY, _FLOW_ONLY = 0.45, 0.2, 0.25
_SOURCE_PULSES, _SOURCE_FLOWS = 0.4, 0.7
_FLOWS_FROM_FOUNDING, _FLOWS_STILL, _RATE_IS_CONSTANT, _SEXES_ALIKE = 0.75, 0.65, 0.5, 0.5
_MOST_LATE = 0.97
_TRENDS = (-3, 2)

_MEANINGS = {
    "pulse": "fraction of the {} ancestry that came in a later pulse",
    "pulse_time": "time of that pulse of {} (0 today, 1 the founding)",
    "flow": "fraction of the other {} ancestry that came by steady flow",
    "flow_end": "end of the flow from {} (0 today, 1 the founding)",
    "flow_start": "start of the flow from {} (0 its end, 1 the founding)",
}


class Arrivals(Record):
    """Lets each source arrive with the founders, in a later pulse and by steady flow, or in any one or two of those.

    The scenario's `founding` then gives priors on today's ancestry. docs/flexible.md describes the other priors.

    Attributes:
        by_sex: Whether the sources' contributions may be biased by sex. With data on X, they may.

    Example:
        >>> fields = {"generations": [2, 30], "size": 500, "sources": ["A", "B"]}
        >>> scenario = pm.Scenario(name="any", arrivals=pm.Arrivals(), **fields)
        >>> list(scenario.parameters())[:4]
        ['generations', 'A.ancestry', 'A.pulse', 'A.pulse_time']
    """

    by_sex: bool = False

    def check(self, calendar: Calendar, sources: Sequence[str]) -> None:
        """Every draw is valid, so there is nothing to refuse."""

    def parameters(self, sources: Sequence[str]) -> dict[str, Parameter]:
        meanings = _MEANINGS | ({"female": "female share of {}"} if self.by_sex else {})
        found = {
            f"{source}.{name}": Parameter(0, 1, False, meaning.format(source))
            for source in sources
            for name, meaning in meanings.items()
        }
        return found | {"trend": Parameter(*_TRENDS, False, "growth of the flows' rates over their period, as a log")}

    def draw(self, streams: Streams, sources: Sequence[str]) -> Draws:
        def uniform() -> Values:
            return np.array([streams.uniform() for _ in sources])

        def some_sources(chance: float) -> Values:
            """One source at random, and each other with this chance."""
            order = uniform()
            return (order == order.max(axis=0)) | (uniform() < chance)

        kind = np.searchsorted(np.cumsum([_ONE_PULSE, _PULSES_ONLY, _FLOW_ONLY]), streams.uniform())
        order = uniform()
        # With three sources, one may be absent from the founding. Small late pulses are the commonest.
        reach = np.where((order == order.max(axis=0)) & (len(sources) > 2), 1.5, _MOST_LATE)
        values = {
            "pulse": np.isin(kind, (1, 3)) * some_sources(_SOURCE_PULSES) * (reach * uniform() ** 1.5).clip(max=1),
            "pulse_time": uniform() ** 1.5,
            "flow": np.isin(kind, (2, 3)) * some_sources(_SOURCE_FLOWS) * _MOST_LATE * uniform(),
            "flow_end": (uniform() > _FLOWS_STILL) * uniform() ** 2,
            "flow_start": np.where(uniform() < _FLOWS_FROM_FOUNDING, 1, uniform()),
        }
        if self.by_sex:
            values["female"] = np.where(streams.uniform() < _SEXES_ALIKE, 0.5, uniform())
        draws = {
            f"{source}.{name}": own[number] for name, own in values.items() for number, source in enumerate(sources)
        }
        return draws | {
            "trend": (streams.uniform() > _RATE_IS_CONSTANT) * np.interp(streams.uniform(), (0, 1), _TRENDS)
        }

    def contributions(self, ancestry: Values, draws: Draws, sources: Sequence[str], calendar: Calendar) -> Values:
        """The (sources, rows, longest + 1) contributions that lead to today's (sources, rows) `ancestry`."""
        pulse, pulse_time, flow, end, start = (np.array([draws[f"{s}.{name}"] for s in sources]) for name in _MEANINGS)
        founded, flow = draws["generations"], flow * (1 - pulse)
        ago = np.arange(calendar.longest, -1, -1)
        last = np.floor(end * founded).clip(max=founded - 1)
        first = last + np.rint(start * (founded - 1 - last))
        # At a constant rate, each generation's arrivals replace some of the earlier ones, so today's ancestry has more.
        growth = (draws["trend"] - np.log1p(-(ancestry * flow).sum(axis=0).clip(max=_MOST_LATE))) / (first - last + 1)
        since_end = ago - last[..., None]
        is_flowing = (since_end >= 0) & (ago <= first[..., None])
        arrived = np.exp(-growth[..., None] * since_end, out=np.zeros(since_end.shape), where=is_flowing)
        arrived *= (ancestry * flow / arrived.sum(axis=2))[..., None]
        source, row = np.ogrid[: len(sources), : len(founded)]
        pulsed = np.floor(pulse_time * founded).clip(max=founded - 1).astype(int)
        arrived[source, row, calendar.longest - pulsed] += ancestry * pulse
        founders = ancestry * (1 - pulse - flow).clip(0) + 1e-12
        arrived /= founders.sum(axis=0)[:, None] + arrived.sum(axis=0).cumsum(axis=1)
        return np.where(ago >= founded[:, None], (founders / founders.sum(axis=0))[..., None], arrived)
