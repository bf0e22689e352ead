\name{select_statistics}
\alias{select_statistics}
\title{Name a table's statistics as in Python}
\description{Every argument called \code{statistics} in this package is expanded by this function.}
\usage{select_statistics(table, statistics = "default")}
\arguments{
  \item{table}{From \code{\link{read_reference_table}}.}
  \item{statistics}{Any mixture of names, patterns with \code{*}, \code{"all"} and sets, such as \code{"default"},
    \code{"paper"} and \code{"distances"}. A table of format 1 has only those three sets.}
}
\value{The statistics' names.}
\examples{
table <- read_reference_table(system.file("extdata", "example.arrow", package = "pymethis"))
select_statistics(table, c("paper", "Fst.*"))
}
