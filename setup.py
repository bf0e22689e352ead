"""Builds the Cython kernels; all other packaging is in pyproject.toml."""

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = {
    "pymethis.io.formats._records": "cython/records.pyx",
    "pymethis.pedigree._pedigree": "cython/pedigree.pyx",
    "pymethis.evidence.genotypes.snps._meioses": "cython/meioses.pyx",
    "pymethis.pedigree._migrants": "cython/migrants.pyx",
    "pymethis.evidence.genotypes.microsatellites._lineages": "cython/lineages.pyx",
    "pymethis.pedigree._pieces": "cython/pieces.pyx",
    "pymethis.pedigree._remote": "cython/remote.pyx",
    "pymethis.evidence.reads._panels": "cython/panels.pyx",
    "pymethis.inference.forests._forest": "cython/forest.pyx",
}

setup(
    ext_modules=cythonize(
        [Extension(name, [source], extra_compile_args=["-O3"]) for name, source in KERNELS.items()],
        include_path=["cython"],
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
            "auto_pickle": False,
        },
    )
)
