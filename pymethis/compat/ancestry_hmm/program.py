"""Does what the program ancestry_hmm does, with its flags and files."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymethis.compat.ancestry_hmm.flags import design_of, parse_flags
from pymethis.errors import PymethisError
from pymethis.evidence.reads._panels import format_rows
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.evidence.reads.panels import read_panel
from pymethis.hmm.chain import Chain, path_tracts
from pymethis.hmm.fitting import DATED, FIXED, FOUNDER, bootstrap, fit_design, judge_times
from pymethis.hmm.pulse_model import PulseModel, source_states, states
from pymethis.io.files import recording_inputs
from pymethis.io.outputs import job_outputs, signature
from pymethis.parallel import worker_count

_UNESTIMATED_FOUNDER = (
    "its starting time is the largest, which makes it the founder, and a founder's time is not estimated. To date it, "
    "give another pulse a larger time, such as 100000"
)
_SITES_AT_ONCE = 2048  # whose posteriors stay in cache while each sample's lines are made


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
    name, positions = chromosome.encode(), data.positions[sites.start : sites.stop]
    if sample not in data.paths:
        return format_rows(name, positions, found)
    is_haploid, is_homozygous = data.paths[sample][sites.start : sites.stop], states(2, kinds).max(axis=1) == 2
    stretches = np.split(np.arange(len(sites)), 1 + np.flatnonzero(np.diff(is_haploid)))
    return b"".join(
        format_rows(name, positions[rows], found[rows][:, is_homozygous | ~is_haploid[rows[0]]]) for rows in stretches
    )
