"""What a source's allele frequency may be, given all the panels: by empirical Bayes, under Balding and Nichols's drift.

Dates are sensitive to how often a source carries an allele that its panel lacks. That depends on the unknown ancestral
frequency, so it is integrated over, with a spectrum that is learnt from unselected sites.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from pymethis.arrays import Values

_ANCESTRAL = 1 / (1 + np.exp(-np.sinh(np.linspace(-2.6, 2.6, 33))))  # a grid of frequencies, from 0.001 to 0.999
_ROUNDS = 60
_MOST_TO_LEARN_FROM, _SITES_AT_ONCE = 8000, 50_000


@dataclass(frozen=True, eq=False)
class FrequencyPrior:
    """Each source's Fst from the common ancestor, and the weight of each ancestral frequency on a grid."""

    divergences: Values
    spectrum: Values

    @classmethod
    def learn(cls, panels: Values, divergences: Values) -> FrequencyPrior:
        """From (sites, sources, 2) counts at sites that were not chosen for their frequencies."""
        prior = cls(divergences, np.full(len(_ANCESTRAL), 1 / len(_ANCESTRAL)))
        likelihoods, spectrum = prior._weights(panels[:: len(panels) // _MOST_TO_LEARN_FROM + 1]), prior.spectrum
        for _ in range(_ROUNDS):
            spectrum = spectrum * ((1 / (likelihoods @ spectrum)) @ likelihoods) + 0.01
            spectrum /= spectrum.sum()
        return cls(divergences, spectrum)

    def posteriors(self, panels: Values) -> Values:
        """(sites, sources, 2) parameters of the beta distributions with the posteriors' means and variances."""
        laws, strengths = np.empty(panels.shape), 1 / self.divergences - 1
        for start in range(0, len(panels), _SITES_AT_ONCE):
            own = panels[start : start + _SITES_AT_ONCE]
            mean, square = (self._weights(own) @ _ANCESTRAL[:, None] ** [1, 2]).T[:, :, None]
            totals = own.sum(axis=2) + strengths
            means, between = (own[:, :, 0] + strengths * mean) / totals, (strengths / totals) ** 2 * (square - mean**2)
            variances = (means * (1 - means) + totals * between) / (totals + 1)
            laws[start : start + len(own)] = (
                np.dstack([means, 1 - means]) * (means * (1 - means) / variances - 1)[:, :, None]
            )
        return laws

    def _weights(self, panels: Values) -> Values:
        """(sites, grid) posterior probabilities of the ancestral frequencies."""
        logs = np.log(self.spectrum)
        for counts, fst in zip(panels.swapaxes(0, 1), self.divergences, strict=True):
            distinct, rows = np.unique((4 * counts).round() @ [0.25, 0.25j], return_inverse=True)
            first, second = (1 / fst - 1) * _ANCESTRAL, (1 / fst - 1) * (1 - _ANCESTRAL)
            table = scipy.special.betaln(
                distinct.real[:, None] + first, distinct.imag[:, None] + second
            ) - scipy.special.betaln(first, second)
            logs = logs + table[rows]
        return scipy.special.softmax(logs, axis=1)
