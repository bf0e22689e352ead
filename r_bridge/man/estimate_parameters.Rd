\name{estimate_parameters}
\alias{estimate_parameters}
\alias{print.pymethis_posterior}
\alias{summary.pymethis_posterior}
\title{Estimate a scenario's parameters with abc}
\description{
Calls \code{abc} with the defaults of Python's \code{pymethis.estimate(engine = "r")}, and gives the same posterior.
Regressions work on the logit scale between the priors' bounds, and whole numbers stay whole.
}
\usage{
estimate_parameters(table, scenario = NULL, statistics = NULL,
                    method = c("neuralnet", "loclinear", "rejection"),
                    tolerance = NULL, hidden_units = 4, seed = 1)
\method{summary}{pymethis_posterior}(object, interval = 0.95, \dots)
\method{print}{pymethis_posterior}(x, \dots)
}
\arguments{
  \item{table}{From \code{\link{read_reference_table}}.}
  \item{scenario}{Which of the table's scenarios, if it has several.}
  \item{statistics}{Their names. By default, those of the MetHis paper and the profile of tract lengths.}
  \item{method}{As in \code{abc}.}
  \item{tolerance}{The share of simulations to keep. By default 1\%, or 1,000 rows if that is more, up to half.}
  \item{hidden_units}{The size of each network.}
  \item{seed}{Starts the networks.}
  \item{object, x}{A posterior.}
  \item{interval}{The probability within the central interval.}
  \item{\dots}{Unused.}
}
\value{
A list of class \code{pymethis_posterior}, with the \code{samples} as a data frame, their \code{weights}, and the
settings used. \code{summary} gives each parameter's \code{median}, \code{lower}, \code{upper} and \code{mean}.
}
\examples{
table <- read_reference_table(system.file("extdata", "example.arrow", package = "pymethis"))
if (requireNamespace("abc", quietly = TRUE)) {
  estimate_parameters(table, "pulse", c("mean.adm.props", "var.adm.props"), method = "loclinear")
}
}
