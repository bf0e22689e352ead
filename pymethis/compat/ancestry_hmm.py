"""Does what the program ancestry_hmm does, with its flags and files."""

import math
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError, suggest
from pymethis.evidence.reads._panels import format_rows
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.evidence.reads.panels import read_panel
from pymethis.hmm.chain import Chain, path_tracts
from pymethis.hmm.fitting import DATED, FIXED, FOUNDER, bootstrap, fit_design, judge_times
from pymethis.hmm.pulse_model import (
    DEFAULT_SIZE,
    FRACTION_BOUNDS,
    TIME_BOUNDS,
    PulseDesign,
    PulseModel,
    source_states,
    states,
)
from pymethis.io.files import recording_inputs
from pymethis.io.outputs import job_outputs, signature
from pymethis.parallel import worker_count

# For each flag: the types of its values, its default, and its help.
_FLAGS: dict[str, tuple[tuple[type, ...], Any, str]] = {
    "-i": ((str,), None, "FILE  the panel; repeat the flag for one file a chromosome"),
    "-s": ((str,), None, "FILE  each sample's name and ploidy, or name, -1 and ploidy file"),
    "-a": (
        (int,),
        None,
        "N SHARE...  the number of sources, and their shares of today's ancestry (default: estimated)",
    ),
    "-p": (
        (int, float, float),
        None,
        "SOURCE TIME SHARE  a pulse; a negative number is estimated. The oldest is the founder",
    ),
    "--ne": ((float,), DEFAULT_SIZE, "N  the diploid size of the population"),
    "-g": ((), False, " the samples' columns are genotypes, not reads"),
    "-e": ((float,), 0.01, "RATE  the error rate"),
    "-E": ((), False, " two columns of the panel give each site's error rates"),
    "--fix": ((), False, " take the panels' frequencies as exact"),
    "-d": ((float,), 0.0, "MORGANS  the least distance between sites"),
    "-v": ((), False, " write Viterbi tracts, not posteriors"),
    "--output-ancestry": ((), False, " sum the posteriors over pulses of one source"),
    "--tmin": ((float,), TIME_BOUNDS[0], "T  the lower bound on times"),
    "--tmax": ((float,), TIME_BOUNDS[1], "T  the upper bound on times"),
    "--pmin": ((float,), FRACTION_BOUNDS[0], "P  the lower bound on a pulse's fraction of what its source has left"),
    "--pmax": ((float,), FRACTION_BOUNDS[1], "P  the upper bound on it"),
    "--tolerance": ((float,), 1e-5, "X  stop when a step gains less log-likelihood"),
    "-b": ((int, int), None, "REPLICATES SITES  bootstrap blocks of this many sites"),
    "--precision": ((int,), 6, "DIGITS  of the numbers printed"),
    "-r": ((int,), None, "N  has no effect: the search is not random"),
    "--tlength": ((float,), None, "X  has no effect"),
    "--plength": ((float,), None, "X  has no effect"),
    "--seed": ((int,), 1, "N  seeds the bootstrap"),
    "--workers": ((int,), None, "N  cores to use (default: all)"),
    "--overwrite": ((), False, " replace files that other flags or input gave"),
    "--out": ((str,), ".", "FOLDER  for the samples' files"),
}
_REPEATED = ("-i", "-p")
_SUM_TOLERANCE = 1e-4

_UNESTIMATED_FOUNDER = (
    "its starting time is the largest, which makes it the founder, and a founder's time is not estimated. To date it, "
    "give another pulse a larger time, such as 100000"
)
_SITES_AT_ONCE = 2048  # few enough for their posteriors to stay in cache while each sample's lines are formatted


def usage() -> str:
    lines = [
        f"  {flag} {text}" + (f" (default: {default})" if default else "")
        for flag, (_, default, text) in _FLAGS.items()
    ]
    return "\n".join(["Usage: pymethis ancestry-hmm -i PANEL -s SAMPLES [-a ...] [-p ...] [FLAGS]", "", *lines])


def parse_flags(tokens: Sequence[str]) -> dict[str, Any]:
    """Parse the command line into values by flag. argparse does not suit, since values such as -100 look like flags."""
    flags: dict[str, Any] = {flag: [] if flag in _REPEATED else default for flag, (_, default, _) in _FLAGS.items()}
    rest = list(tokens)

    def take(flag: str, kinds: Sequence[type]) -> list[Any]:
        try:
            values = [kind(rest.pop(0)) for kind in kinds]
            if all(isinstance(value, str) or math.isfinite(value) for value in values):
                return values
        except IndexError, ValueError:
            pass
        raise PymethisError(f"Cannot read the values of {flag}. Write: {flag} {_FLAGS[flag][2].split('  ')[0]}")

    while rest:
        if (flag := rest.pop(0)) not in _FLAGS:
            raise PymethisError(f"Unknown flag {flag}. {suggest(flag, _FLAGS)}")
        values = take(flag, _FLAGS[flag][0])
        if flag == "-a":
            flags[flag] = take(flag, [float] * min(values[0], len(rest) + 1))
        elif flag in _REPEATED:
            flags[flag].append(values if len(values) > 1 else values[0])
        else:
            flags[flag] = values if len(values) > 1 else values[0] if values else True
    if not flags["-i"] or not flags["-s"]:
        raise PymethisError("Give the panel with -i and the sample file with -s. --help lists the flags.")
    return flags


def design_of(flags: dict[str, Any]) -> tuple[PulseDesign, np.ndarray, np.ndarray]:
    """The model that the flags describe, and each pulse's starting time and proportion. A free time stays negative.

    Without -p, the source with the most ancestry (the first, without -a) is the founder, and each other gives a pulse.
    """
    totals, pulses = None if flags["-a"] is None else np.array(flags["-a"]), flags["-p"]
    count = len(totals) if totals is not None else int(max([1, *(source for source, _, _ in pulses)])) + 1
    if totals is not None and (count < 2 or totals.min() <= 0 or abs(totals.sum() - 1) > _SUM_TOLERANCE):
        raise PymethisError(
            "-a needs two shares or more, each above 0, that sum to 1. Leave out a source that gave nothing."
        )
    founder = 0 if totals is None else int(totals.argmax())
    pulses = pulses or [(source, 1e5 if source == founder else -100, -1) for source in range(count)]
    sources, times, weights = np.array(pulses, float).T
    if set(sources) != set(range(count)):
        raise PymethisError(f"-p must give each of the sources 0 to {count - 1} a pulse, and no other source.")
    founder = int(np.lexsort((times > 0, np.abs(times)))[-1])
    oldest = min(flags["--tmax"], times[founder]) if times[founder] > flags["--tmin"] else flags["--tmax"]
    if totals is None and any(len(set(weights[sources == source] > 0)) > 1 for source in range(count)):
        raise PymethisError("A fixed share beside a free one of the same source needs the sources' totals. Add -a.")
    design = PulseDesign(
        tuple(map(int, sources)),
        np.where(np.arange(len(times)) == founder, np.inf, np.where(times > 0, times, np.nan)),
        np.where(weights > 0, weights, np.nan),
        None if totals is None else totals / totals.sum(),
        flags["--ne"],
        (flags["--tmin"], oldest),
        (flags["--pmin"], flags["--pmax"]),
    )
    return design, times, np.abs(weights)


def run_program(tokens: Sequence[str]) -> None:
    """Print the fitted pulses, and write NAME.posterior or NAME.viterbi for each sample."""
    flags = parse_flags(tokens)
    design = design_of(flags)[0]
    worker_count(flags["--workers"])
    with recording_inputs() as inputs:
        data = read_panel(
            flags["-i"],
            samples=flags["-s"],
            sources=len(set(design.sources)),
            genotypes=flags["-g"],
            error=None if flags["-E"] else flags["-e"],
            exact_panels=flags["--fix"],
            min_distance=flags["-d"],
        )
    replicates, length = flags["-b"] or (0, 1)
    if replicates and not 1 <= length <= len(data.positions) // 2:
        raise PymethisError(f"-b needs blocks of 1 to {len(data.positions) // 2:,} sites, half of all, not {length:,}.")
    if slashed := [name for name in data.samples if Path(name).name != name]:
        raise PymethisError(f"{flags['-s']}: the name {slashed[0]!r} cannot start a file's name. Rename the sample.")
    names = [f"{name}.{'viterbi' if flags['-v'] else 'posterior'}" for name in data.samples]
    job = {"command": "ancestry-hmm", "input": list(map(signature, inputs))}
    job |= {flag: flags[flag] for flag in flags.keys() - {"-i", "-s", "--out", "--workers", "--overwrite"}}
    with job_outputs(flags["--out"], names, job, overwrite=flags["--overwrite"], inputs=inputs) as outputs:
        chain, files = Chain(data), list(map(outputs.path, names))
        model = _fit_and_print(chain, flags)
        if flags["-v"]:
            _write_paths(chain, model, files)
        else:
            _write_posteriors(chain, model, files, flags["--output-ancestry"])


def _fit_and_print(chain: Chain, flags: dict[str, Any]) -> PulseModel:
    (design, signed_times, weights), workers = design_of(flags), worker_count(flags["--workers"])
    data, times, digits = chain.data, np.abs(signed_times), max(flags["--precision"], 1)
    totals = data.rough_proportions() if design.totals is None else design.totals
    hint = design.point(np.maximum(times[design.free_times], 1e-9), np.maximum(weights, 1e-9), totals)
    fit = fit_design(chain, design, hints=[hint], tolerance=max(flags["--tolerance"], 1e-7), workers=workers)
    verdicts = list(judge_times(chain, fit))
    if signed_times[founder := verdicts.index(FOUNDER)] < 0:
        verdicts[founder] = _UNESTIMATED_FOUNDER

    def show(title: str, model: PulseModel) -> None:
        print(f"{title}\n\ttype\ttime\tproportion")
        for source, time, written, share, verdict in zip(
            model.sources, model.times, times, model.shares, verdicts, strict=True
        ):
            is_dated = verdict == DATED and not np.isclose(time, design.time_bounds, rtol=1e-3).any()
            shown = time if is_dated else written if verdict in (FIXED, FOUNDER) else np.nan
            print(f"\t{source}\t{shown:.{digits}g}\t{share:.{digits}g}", flush=True)

    show("optimum: ", fit.model)
    for number, (verdict, time) in enumerate(zip(verdicts, fit.model.times, strict=True), 1):
        if verdict not in (DATED, FIXED, FOUNDER):
            decoding = f" Ancestry is decoded with a time of {time:g}." * bool(np.isfinite(time))
            print(f"Pulse {number} has no date: {verdict}.{decoding}", file=sys.stderr)
    print(f"lnl: {fit.log_likelihood:.{digits}g}", file=sys.stderr)
    replicates, length = flags["-b"] or (0, 1)
    ends = np.append(np.arange(length, len(data.positions) - length // 2, length), len(data.positions))
    for number, model in enumerate(bootstrap(chain, fit, ends, replicates, flags["--seed"], workers)):
        show(f"bootstrap: {number}", model)
    return fit.model


def _label(copies: Sequence[int]) -> str:
    return ",".join(map(str, copies))


def _write_paths(chain: Chain, model: PulseModel, files: Sequence[Path]) -> None:
    data, names = chain.data, list(chain.data.chromosomes)
    for sample, path in chain.paths(model):
        lines, kinds = [], states(int(data.ploidies[sample]), len(model.sources))
        tracts = (column.tolist() for column in path_tracts(data, sample, path, kinds))
        for chromosome, first, last, copies in zip(*tracts, strict=True):
            name = names[chromosome]
            sites = data.chromosomes[name]
            start, start_morgans = (0, 0) if first == sites.start else (data.positions[first], data.morgans[first - 1])
            end = data.positions[last] if last == sites[-1] else data.positions[last + 1] - 1
            lines.append(f"{name}\t{start}\t{end}\t{start_morgans:g}\t{data.morgans[last]:g}\t{_label(copies)}\n")
        files[sample].write_text("".join(lines), encoding="utf-8")


def _write_posteriors(chain: Chain, model: PulseModel, files: Sequence[Path], by_source: bool) -> None:
    data, kinds = chain.data, len(chain.data.sources) if by_source else len(model.sources)
    for samples, chromosome, found in chain.posteriors(model):
        sites, ploidy = data.chromosomes[chromosome], int(data.ploidies[samples[0]])
        sums = np.eye(len(states(ploidy, kinds)))[source_states(ploidy, model.sources, kinds)].T if by_source else None
        with ExitStack() as stack:
            outputs = [stack.enter_context(files[sample].open("ab" if sites.start else "wb")) for sample in samples]
            for sample, output in zip(samples if not sites.start else (), outputs, strict=False):
                for copies in np.unique(2 - data.paths[sample]).tolist() if sample in data.paths else [ploidy]:
                    output.write("\t".join(["chrom", "position", *map(_label, states(copies, kinds))]).encode() + b"\n")
            for start in range(0, len(sites), _SITES_AT_ONCE):
                some, part = sites[start : start + _SITES_AT_ONCE], found[start : start + _SITES_AT_ONCE]
                for sample, output, own in zip(
                    samples, outputs, np.moveaxis(part if sums is None else sums @ part, 2, 0), strict=True
                ):
                    output.write(_lines(data, sample, chromosome, some, own, kinds))


def _lines(
    data: AlleleCounts, sample: int, chromosome: str, sites: range, found: NDArray[np.float64], kinds: int
) -> bytes:
    """Format one sample's posteriors at `sites`. In an inbred segment, only the homozygous states are written."""
    name, positions = chromosome.encode(), data.positions[sites.start : sites.stop]
    if sample not in data.paths:
        return format_rows(name, positions, found)
    is_haploid, is_homozygous = data.paths[sample][sites.start : sites.stop], states(2, kinds).max(axis=1) == 2
    stretches = np.split(np.arange(len(sites)), 1 + np.flatnonzero(np.diff(is_haploid)))
    return b"".join(
        format_rows(name, positions[rows], found[rows][:, is_homozygous | ~is_haploid[rows[0]]]) for rows in stretches
    )
