"""Slow, readable twins of the kernels, written from the definitions."""

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist


def distances(dosages):
    return cdist(dosages, dosages, "cityblock") / (2 * dosages.shape[1])


def mds(distance):
    centring = np.eye(len(distance)) - 1 / len(distance)
    values, vectors = np.linalg.eigh(-centring @ distance**2 @ centring / 2)
    return vectors[:, [-1, -2]] * np.sqrt(values[[-1, -2]].clip(0))


def fst(one, other):
    """Weir and Cockerham (1984), equations 2 to 4."""
    sizes = np.array([[len(one)], [len(other)]])
    frequencies = np.array([one.mean(axis=0), other.mean(axis=0)]) / 2
    n = sizes.mean()
    n_c = 2 * n - (sizes**2).sum() / (2 * n)
    p = (sizes * frequencies).sum(axis=0) / (2 * n)
    s2 = (sizes * (frequencies - p) ** 2).sum(axis=0) / n
    h = (np.vstack([one, other]) == 1).mean(axis=0)
    a = n / n_c * (s2 - (p * (1 - p) - s2 / 2 - h / 4) / (n - 1))
    b = n / (n - 1) * (p * (1 - p) - s2 / 2 - (2 * n - 1) / (4 * n) * h)
    return a.sum() / (a + b + h / 2).sum()


def statistics(dosages, sizes):
    """All but the two modes."""
    rows = dict(zip(["s1", "s2", "adm"], np.split(np.arange(len(dosages)), np.cumsum(sizes)[:-1]), strict=True))
    p = {name: dosages[members].mean(axis=0) / 2 for name, members in rows.items()}
    distance = distances(dosages)
    found = {"f3": ((p["adm"] - p["s1"]) * (p["adm"] - p["s2"])).sum() / (2 * p["adm"] * (1 - p["adm"])).sum()}

    def moments(name, values):
        found[f"mean.{name}"], found[f"var.{name}"] = values.mean(), values.var(ddof=1)

    for a, b in [("s1", "adm"), ("s2", "adm"), ("s1", "s2")]:
        found[f"Fst.{a}.{b}"] = fst(dosages[rows[a]], dosages[rows[b]])
        moments(f"ASD.{a}.{b}", distance[np.ix_(rows[a], rows[b])])
    for name, members in rows.items():
        n = len(members)
        moments(f"ASD.{name}", distance[np.ix_(members, members)][np.triu_indices(n, 1)])
        expected = 2 * p[name] * (1 - p[name]) * 2 * n / (2 * n - 1)
        moments(f"het.{name}", expected)
        moments(f"F.{name}", 1 - (dosages[members] == 1).sum(axis=1) / expected.sum())

    points = mds(distance) @ [1, 1j]
    people, first, second = points[rows["adm"]], points[rows["s1"]].mean(), points[rows["s2"]].mean()
    proportions = 1 - ((people - first) / (second - first)).real
    angles = np.abs(np.angle((people - first) / (people - second)))
    for name, values in [("adm.props", proportions), ("adm.angles", angles)]:
        moments(name, values)
        z = stats.zscore(values, ddof=1)
        found[f"skew.{name}"], found[f"kurt.{name}"] = (z**3).mean(), (z**4).mean() - 3
        found |= {f"perc{percent}.{name}": np.percentile(values, percent) for percent in range(0, 101, 10)}
    return found


def inherit(parents, sampled, frequencies, random):
    """Dosages of a pedigree's sample: every gamete is made, one random allele at a time."""
    loci = frequencies.shape[1]
    haplotypes = np.empty((len(parents), 2, loci), np.int8)
    for person in reversed(range(len(parents))):
        for side, parent in enumerate(parents[person]):
            if parent < 0:
                haplotypes[person, side] = random.random(loci) < frequencies[-1 - parent]
            else:
                haplotypes[person, side] = np.choose(random.integers(2, size=loci), haplotypes[parent])
    return haplotypes[:sampled].sum(axis=1)


def ancestry(parents, source):
    """Each person's expected share of genome from a source."""
    shares = np.empty(len(parents))
    for person in reversed(range(len(parents))):
        shares[person] = sum(shares[p] if p >= 0 else p == -1 - source for p in parents[person].tolist()) / 2
    return shares
