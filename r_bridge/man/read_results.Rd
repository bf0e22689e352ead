\name{read_results}
\alias{read_results}
\alias{print.pymethis_results}
\alias{plot_history}
\alias{plot_posterior}
\alias{plot_people}
\title{Read and draw a folder of results}
\description{
\code{read_results} reads what \code{pymethis run}, \code{date}, \code{paint} or \code{inspect} wrote. The other functions
draw the history with its 95\% bands, each parameter's posterior with its median and 95\% interval, and each person's ancestry.
}
\usage{
read_results(folder)
plot_history(results, quantity = c("ancestry", "contribution", "arrived"))
plot_posterior(results, parameters = NULL)
plot_people(results)
\method{print}{pymethis_results}(x, \dots)
}
\arguments{
  \item{folder}{The folder that has results.json.}
  \item{results, x}{From \code{read_results}.}
  \item{quantity}{The population's ancestry; the fraction of parents who were migrants; or, for the flexible model, how
    much of today's ancestry had arrived.}
  \item{parameters}{The names of those to draw; by default, all.}
  \item{\dots}{Ignored.}
}
\value{
\code{read_results} gives a list with the \code{verdict}, the \code{warnings}, a data frame of \code{people}, and all of
results.json as \code{details}. If the model fits, it also has those of these that apply: the votes for the
\code{scenarios}, and data frames of \code{parameters}, their \code{draws}, \code{derived} quantities, the
\code{founding}, the \code{history}, the flexible model's \code{statements} and dated \code{pulses}.

The other functions invisibly return what they drew.
}
\examples{
\dontrun{
results <- read_results("results")
plot_history(results)
}
}
