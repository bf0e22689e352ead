"""Divides a source's contribution between mothers and fathers."""

from collections.abc import Sequence

import numpy as np

from pymethis.arrays import Values


def sex_weights(sex: str | None, female_share: Values | None) -> Values:
    """(sexes, rows, 1) factors of a pattern's shares; 1 where an axis needs no more."""
    if sex is not None:
        return np.array([sex == "female", sex == "male"], float)[:, None, None]
    return np.ones((1, 1, 1)) if female_share is None else 2 * np.array([female_share, 1 - female_share])[:, :, None]


def founders_by_sex(founding: Values, female_shares: Sequence[Values | None], remainder: int) -> Values:
    """(sources, sexes, rows). The sources without a female share, or else the `remainder`, fill what each sex lacks."""
    fillers = [number for number, share in enumerate(female_shares) if share is None] or [remainder]
    if len(fillers) == len(founding):
        return founding[:, None]
    shares = np.zeros((len(founding), 2, founding.shape[1]))
    for number in set(range(len(founding))) - set(fillers):
        shares[number] = founding[number] * sex_weights(None, female_shares[number])[:, :, 0]
    among = founding[fillers] / np.maximum(founding[fillers].sum(axis=0), 1e-300)
    shares[fillers] = among[:, None] * (1 - shares.sum(axis=0))
    return shares


def fit_sexes(by_sex: Values) -> Values:
    """Where one sex has no room for its (sexes, ..., sources) shares, the other makes up the difference."""
    both = by_sex.sum(axis=0)
    own = by_sex[0].clip(0, both)
    for _ in range(2):
        own = both - own / np.maximum(own.sum(axis=-1, keepdims=True), 1)
    return np.array([own, both - own])
