"""Builds the Cython kernels; all other packaging is in pyproject.toml."""

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = {
    "pymethis.data.formats._records": "cython/records.pyx",
    "pymethis.simulate._pedigree": "cython/pedigree.pyx",
    "pymethis.simulate._meioses": "cython/meioses.pyx",
    "pymethis.simulate._migrants": "cython/migrants.pyx",
    "pymethis.simulate._lineages": "cython/lineages.pyx",
    "pymethis.simulate._tracts": "cython/tracts.pyx",
    "pymethis.hmm._panels": "cython/panels.pyx",
    "pymethis.inference._forest": "cython/forest.pyx",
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
