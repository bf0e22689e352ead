\name{read_reference_table}
\alias{read_reference_table}
\alias{print.pymethis_table}
\title{Read a pymethis reference table}
\description{Opens an Arrow file that \command{pymethis simulate} or \command{pymethis run} wrote. A damaged file is an error.}
\usage{
read_reference_table(path)
\method{print}{pymethis_table}(x, \dots)
}
\arguments{
  \item{path}{The file.}
  \item{x}{A table.}
  \item{\dots}{Unused.}
}
\value{
A list of class \code{pymethis_table}:
  \item{rows}{A data frame with the factor \code{scenario}, \code{row}, the parameters and the statistics. A
    parameter is \code{NA} in the rows of a scenario that lacks it.}
  \item{observed}{The statistics of the data, as a named vector.}
  \item{statistics}{The names of the statistics that inference uses by default.}
  \item{priors}{For each scenario, a data frame of its parameters: \code{low}, \code{high}, \code{integer} and
    \code{meaning}.}
  \item{provenance}{All that the file records, with the scenarios' full priors, the seed and the study.}
}
\seealso{\code{\link{estimate_parameters}}, \code{\link{abcrf_data}}, \code{\link{abc_arguments}}}
\examples{
table <- read_reference_table(system.file("extdata", "example.arrow", package = "pymethis"))
table
table$priors$pulse
}
