# What `make` installs from conda-forge. Python libraries come by pip, and abc from CRAN.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - c-compiler
  - rpy2
  - r-base=4.5
  - r-abcrf
  - r-arrow
  - r-jsonlite
  - r-knitr
  - r-testthat
  # abc's own dependencies, so that nothing from CRAN needs compiling
  - r-locfit
  - r-mass
  - r-nnet
  - r-quantreg
