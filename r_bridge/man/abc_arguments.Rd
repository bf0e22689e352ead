\name{abc_arguments}
\alias{abc_arguments}
\title{Prepare one scenario of a reference table for abc}
\description{
Puts the observed statistics in the order of the simulated ones, since \code{abc} matches them by position, and takes
logit bounds from the priors. A whole number's bounds are widened by a half, so that it keeps its end values; round its
adjusted values. Statistics that are constant or not observed, rows with undefined statistics, and parameters whose MAD
is 0 are left out with a warning.
}
\usage{abc_arguments(table, scenario, statistics = table$statistics)}
\arguments{
  \item{table}{From \code{\link{read_reference_table}}.}
  \item{scenario}{One scenario's name.}
  \item{statistics}{The statistics to use, as in \code{\link{select_statistics}}.}
}
\value{
A list for \code{do.call}: \code{target}, \code{param}, \code{sumstat}, \code{transf} and \code{logit.bounds}. Without
its first element it suits \code{cv4abc}.
}
\note{\code{\link{estimate_parameters}} also chooses the statistics and the tolerance. Avoid \code{method = "ridge"}: in abc 2.2.2 its answer depends on the parameters' origin.}
\examples{
table <- read_reference_table(system.file("extdata", "example.arrow", package = "pymethis"))
arguments <- abc_arguments(table, "pulse", c("mean.adm.props", "var.adm.props"))
if (requireNamespace("abc", quietly = TRUE)) {
  fit <- do.call(abc::abc, c(arguments, tol = 0.5, method = "loclinear"))
  apply(fit$adj.values, 2, median)
}
}
