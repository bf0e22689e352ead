\name{abcrf_data}
\alias{abcrf_data}
\title{Prepare a reference table for abcrf}
\description{
Keeps only the scenario and the statistics, so that no parameter becomes a predictor. Each statistic is divided by a
power of two, which changes no result, because the discriminant analysis refuses statistics of small spread.
Statistics that are constant or not observed, and rows with undefined statistics, are left out with a warning.
Another warning asks for \code{lda = FALSE} if a statistic is constant within scenarios.
}
\usage{abcrf_data(table, scenarios = names(table$priors), statistics = table$statistics)}
\arguments{
  \item{table}{From \code{\link{read_reference_table}}.}
  \item{scenarios}{The scenarios to compare.}
  \item{statistics}{The statistics to use, as in \code{\link{select_statistics}}.}
}
\value{A list of two data frames, \code{training} and \code{observed}.}
\note{Give \code{predict} the same \code{ntree} as \code{abcrf}, or it miscounts the votes.}
\examples{
table <- read_reference_table(system.file("extdata", "example.arrow", package = "pymethis"))
data <- abcrf_data(table)
if (requireNamespace("abcrf", quietly = TRUE)) {
  predict(abcrf::abcrf(scenario ~ ., data$training, ntree = 100), data$observed, data$training, ntree = 100)
}
}
