"""Slow, readable twins of the kernels, written from the definitions."""

import itertools

import numpy as np
from scipy import stats


def copies(genotypes):
    """(people, loci, alleles) copies, NaN where missing, from SNP dosages or from (people, loci, 2) lengths."""
    pairs = genotypes if genotypes.ndim == 3 else np.dstack([genotypes >> 1, genotypes + 1 >> 1])
    alleles = [np.unique(locus[locus >= 0]) for locus in pairs.swapaxes(0, 1)] if genotypes.ndim == 3 else [[0, 1]]
    padded = np.array([np.pad(some, (0, max(map(len, alleles)) - len(some)), constant_values=-5) for some in alleles])
    counts = (pairs[:, :, :, None] == padded[:, None]).sum(axis=2)
    return np.where(pairs.min(axis=2, keepdims=True) < 0, np.nan, counts)


def distances(genotypes):
    counts = copies(genotypes)
    return np.array([1 - np.nanmean(np.minimum(person, counts).sum(axis=2), axis=1) / 2 for person in counts])


def mds(distance, axes=2):
    centring = np.eye(len(distance)) - 1 / len(distance)
    values, vectors = np.linalg.eigh(-centring @ distance**2 @ centring / 2)
    return vectors[:, : -1 - axes : -1] * np.sqrt(values[: -1 - axes : -1].clip(0))


def fst(one, other):
    """Weir and Cockerham (1984), equations 2 to 4 and 10."""
    sizes = np.array([np.isfinite(one).sum(axis=0), np.isfinite(other).sum(axis=0)])
    frequencies = np.array([np.nanmean(one, axis=0), np.nanmean(other, axis=0)]) / 2
    n = sizes.mean(axis=0)
    n_c = 2 * n - (sizes**2).sum(axis=0) / (2 * n)
    p = (sizes * frequencies).sum(axis=0) / (2 * n)
    s2 = (sizes * (frequencies - p) ** 2).sum(axis=0) / n
    h = (np.vstack([one, other]) == 1).sum(axis=0) / (2 * n)
    a = n / n_c * (s2 - (p * (1 - p) - s2 / 2 - h / 4) / (n - 1))
    b = n / (n - 1) * (p * (1 - p) - s2 / 2 - (2 * n - 1) / (4 * n) * h)
    return a.sum() / (a + b + h / 2).sum()


def statistics(genotypes, sizes):
    """All but the modes and the statistics of allele sizes."""
    sources = [f"s{number}" for number in range(1, len(sizes))]
    rows = dict(zip([*sources, "adm"], np.split(np.arange(len(genotypes)), np.cumsum(sizes)[:-1]), strict=True))
    counts, distance, found = copies(genotypes), distances(genotypes), {}
    p = {name: np.nanmean(counts[members], axis=0) / 2 for name, members in rows.items()}

    def moments(name, values):
        found[f"mean.{name}"], found[f"var.{name}"] = values.mean(), values.var(ddof=1)

    for a, b in itertools.combinations(rows, 2):
        found[f"Fst.{a}.{b}"] = fst(counts[rows[a]], counts[rows[b]])
        moments(f"ASD.{a}.{b}", distance[np.ix_(rows[a], rows[b])])
        if b != "adm":
            products, diversity = (p["adm"] - p[a]) * (p["adm"] - p[b]), 1 - (p["adm"] ** 2).sum(axis=1)
            found["f3" if len(sources) == 2 else f"f3.{a}.{b}"] = products.sum() / 2 / diversity.sum()
    for name, members in rows.items():
        moments(f"ASD.{name}", distance[np.ix_(members, members)][np.triu_indices(len(members), 1)])
        is_called = np.isfinite(counts[members, :, 0])
        n = is_called.sum(axis=0)
        expected = (1 - (p[name] ** 2).sum(axis=1)) * 2 * n / (2 * n - 1)
        moments(f"het.{name}", expected)
        moments(f"F.{name}", 1 - (counts[members] == 1).any(axis=2).sum(axis=1) / (is_called @ expected))

    points = mds(distance, len(sources))
    people, centroids = points[rows["adm"]], np.array([points[rows[name]].mean(axis=0) for name in sources])
    shares = np.linalg.lstsq((centroids[:-1] - centroids[-1]).T, (people - centroids[-1]).T)[0]
    described = {f"props.{name}": share for name, share in zip(sources, [*shares, 1 - shares.sum(axis=0)], strict=True)}
    if len(sources) == 2:
        first, second = ((people - centroid) @ [1, 1j] for centroid in centroids)
        described = {"props": shares[0], "angles": np.abs(np.angle(first / second))}
    else:
        for a, b in itertools.combinations(sources, 2):
            found[f"cor.adm.props.{a}.{b}"] = np.corrcoef(described[f"props.{a}"], described[f"props.{b}"])[0, 1]
    for name, values in described.items():
        moments(f"adm.{name}", values)
        z = stats.zscore(values, ddof=1)
        found[f"skew.adm.{name}"], found[f"kurt.adm.{name}"] = (z**3).mean(), (z**4).mean() - 3
        found |= {f"perc{percent}.adm.{name}": np.percentile(values, percent) for percent in range(0, 101, 10)}
    return found


def size_statistics(lengths, sizes, motif):
    """Rst is from a one-way analysis of variance of allele sizes (Michalakis and Excoffier 1996)."""
    names = [*(f"s{number}" for number in range(1, len(sizes))), "adm"]
    repeats = {
        name: [locus[locus >= 0] / motif for locus in group.swapaxes(0, 1)]
        for name, group in zip(names, np.split(lengths, np.cumsum(sizes)[:-1]), strict=True)
    }
    found = {}
    for name, loci in repeats.items():
        found[f"mean.alleles.{name}"] = np.mean([len(set(locus)) for locus in loci])
        found[f"mean.sizevar.{name}"] = np.mean([locus.var(ddof=1) for locus in loci])
        found[f"mean.M.{name}"] = np.mean([len(set(locus)) / (np.ptp(locus) + 1) for locus in loci])
    for a, b in itertools.combinations(names, 2):
        components = []
        for pair in zip(repeats[a], repeats[b], strict=True):
            everyone = np.concatenate(pair)
            within = sum(((one - one.mean()) ** 2).sum() for one in pair) / (len(everyone) - 2)
            among = sum(len(one) * (one.mean() - everyone.mean()) ** 2 for one in pair)
            n_0 = len(everyone) - sum(len(one) ** 2 for one in pair) / len(everyone)
            components.append([(among - within) / n_0, within])
        found[f"Rst.{a}.{b}"] = np.sum(components, axis=0)[0] / np.sum(components)
        found[f"dmu2.{a}.{b}"] = np.mean(
            [(x.mean() - y.mean()) ** 2 for x, y in zip(repeats[a], repeats[b], strict=True)]
        )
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
