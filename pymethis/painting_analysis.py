"""The command that paints local ancestry, and writes it in every form."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from pymethis.commands import command_outputs, read_arguments, with_cautions
from pymethis.errors import collecting_warnings, warn
from pymethis.evidence.cohort import Cohort
from pymethis.io.files import PathLike, write_text, write_tsv
from pymethis.painting.exports import write_flare_vcf, write_msp, write_posteriors
from pymethis.painting.painted import Painting
from pymethis.parallel import worker_count
from pymethis.report.page import PAINTING_FILES, REPORT_FILES, save_results
from pymethis.report.wording import cautions
from pymethis.settings import PaintingSettings
from pymethis.study import Study

_VCF, _MSP = "painted.anc.vcf.gz", "painted.msp.tsv"
_FILES = (*REPORT_FILES, *PAINTING_FILES, "ancestry.tsv", "posteriors.arrow")
_USUAL_KARYOGRAMS = 3


def paint(
    source: Study | PathLike,
    *,
    out: PathLike | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Painting:
    """Infer the ancestry along each admixed haplotype, as `pymethis paint` does.

    Phased genotypes are painted by copying from the panels' haplotypes, and others from allele frequencies.

    Args:
        source: A study or its .toml file; or else a genotype file.
        out: A folder for the report and the files that docs/painting.md lists; by default, nothing is written.
        workers: Threads; by default, one a core.
        overwrite: Replace another job's results in `out`, and any other file with a result's name.
        options: `seed`, and any key of a study's [painting] or [data], which replaces the study's own. `genetic_map`
            stands for `map`. A genotype file needs `admixed`, `sources`, and a map or a `rate`.

    Example:
        >>> painting = pm.paint(study, rate=1.2e-8)
        >>> list(painting.tracts())[:6]
        ['chromosome', 'start', 'end', 'sample', 'haplotype', 'ancestry']
    """
    worker_count(workers)
    with collecting_warnings() as warned:

        def read(study: Study) -> Cohort:
            return Cohort((), painting=study.read_painting(workers))

        study, found = read_arguments("paint", read, source, options, is_saved=out is not None)
        painting, keys = found.painting, study.settings.painting or PaintingSettings()
        assert painting is not None
        found = replace(found, assumes_admixture=True)
        if out is not None:
            drawn = {f"karyogram-{quote(name, safe='')[:200]}.svg": name for name in _drawn(painting, keys.karyograms)}
            with command_outputs(found, out, (*_FILES, _VCF, _MSP, *drawn), overwrite=overwrite) as outputs:
                for file, name in drawn.items():
                    write_text(outputs.path(file), painting.karyogram(name))
                write_tsv(outputs.path("ancestry.tsv"), painting.proportions().round(4))
                write_posteriors(painting, outputs.path("posteriors.arrow"))
                if painting.fit:
                    write_msp(painting, outputs.path(_MSP), rephase=keys.rephase)
                    write_flare_vcf(
                        painting, painting.fit.haplotypes, outputs.path(_VCF), workers, rephase=keys.rephase
                    )
                save_results(with_cautions(found, warned), outputs)
        warn(*cautions(found))
    return painting


def _drawn(painting: Painting, wanted: Sequence[str]) -> Sequence[str]:
    return painting.names if list(wanted) == ["all"] else wanted or painting.names[:_USUAL_KARYOGRAMS]
