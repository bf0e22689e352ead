"""A pedigree for any history, with its meioses if chromosomes are to be passed down it."""

from dataclasses import replace

import numpy as np

from pymethis.io.chromosomes import X
from pymethis.model.history import History
from pymethis.pedigree.ancestors import Pedigree, draw_pedigree
from pymethis.pedigree.crossovers import Crossovers, draw_meioses
from pymethis.pedigree.forward import breed


def descend(
    history: History,
    people: int,
    crossovers: Crossovers | None,
    *,
    seed: int,
    like_methis: bool = False,
    related: bool = False,
) -> Pedigree:
    """Under assortative mating relatives always stay in the sample, since a few people may parent nearly everyone."""
    if history.mating is not None:
        return breed(history, people, crossovers, seed).pedigree()
    has_x = crossovers is not None and X in crossovers.lengths
    pedigree = draw_pedigree(history, people, seed=seed, like_methis=like_methis, related=related, two_sexes=has_x)
    if crossovers is None:
        return pedigree
    return replace(pedigree, meioses=draw_meioses(len(pedigree.parents), np.random.default_rng(seed)))
