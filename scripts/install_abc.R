# Installs abc, which conda-forge lacks, from CRAN. Without it the built-in engine stands in.
installed <- function() nzchar(system.file(package = "abc"))

if (!installed()) {
  options(timeout = 30)
  if (identical(unname(getOption("repos")["CRAN"]), "@CRAN@")) chooseCRANmirror(ind = 1, local.only = TRUE)
  if (nrow(suppressWarnings(available.packages())) == 0) {
    message("CRAN cannot be reached, so the R package abc is not installed; the built-in engine stands in for it.")
  } else {
    install.packages("abc", lib = .Library, quiet = TRUE)
    if (!installed()) message("The R package abc failed to install; the built-in engine stands in for it.")
  }
}
