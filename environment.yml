# What `make` installs from conda-forge, with the Python of .python-version. Python libraries come by pip, and abc
# from CRAN.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pip
  - c-compiler
  - rpy2
  - r-base=4.5  # the latest that rpy2 and abcrf are built for
  - r-abcrf
  - r-arrow
  - r-digest
  - r-jsonlite
  - r-knitr
  - r-testthat
  # abc's own dependencies, so that nothing from CRAN needs compiling
  - r-locfit
  - r-mass
  - r-nnet
  - r-quantreg
