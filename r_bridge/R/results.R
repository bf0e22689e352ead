# Reads the folder of results that `pymethis run`, `date`, `paint` or `inspect` wrote.

read_results <- function(folder) {
  path <- file.path(folder, "results.json")
  if (!file.exists(path)) stop(folder, " has no results.json. Give the folder that was pymethis's --out.", call. = FALSE)
  details <- jsonlite::read_json(path, simplifyVector = TRUE)
  results <- list(
    verdict = details$verdict, warnings = as.character(unlist(details$warnings)), people = as_frame(details$people),
    details = details
  )
  # Release 0.1 gave no verdict.
  if (is.null(details$verdict) || details$verdict == "fits") {
    parameters <- by_row(details$posterior)
    results <- c(results, list(
      scenarios = unlist(details$choice$votes), parameters = parameters, derived = by_row(details$derived),
      founding = by_row(details$founding), statements = by_row(details$flexible$statements),
      history = as_frame(details$history), draws = read_draws(folder, parameters)
    ))
    # The table of pulses is saved only if their own check passed.
    if (is.null(details$folders) || file.exists(file.path(folder, "tables", "pulses.tsv"))) {
      results$pulses <- as_frame(details$pulses)
    }
  }
  structure(results, class = "pymethis_results")
}

as_frame <- function(records) if (is.data.frame(records)) records

# A data frame from a named list of rows, in which a null is NA.
by_row <- function(rows) {
  if (length(rows) == 0) return(NULL)
  as_numbers <- function(row) vapply(row, function(value) if (is.null(value)) NA_real_ else value, 0)
  as.data.frame(do.call(rbind, lapply(rows, as_numbers)))
}

read_draws <- function(folder, parameters) {
  path <- file.path(folder, "tables", "posterior_draws.tsv")
  if (is.null(parameters) || !file.exists(path)) return(NULL)
  # The header may be quoted for spreadsheets, so the names come from results.json.
  draws <- utils::read.delim(path, encoding = "UTF-8")
  stats::setNames(draws, c(rownames(parameters), "weight"))
}

print.pymethis_results <- function(x, ...) {
  cat("pymethis results", if (!is.null(x$verdict)) paste0(": ", x$verdict), "\n", sep = "")
  cat(strwrap(paste("Warning:", x$warnings, recycle0 = TRUE), exdent = 2), sep = "\n")
  # The flexible model's own parameters say less than what follows from them.
  shown <- if (is.null(x$statements)) c("scenarios", "parameters", "derived", "pulses") else c("derived", "statements")
  for (part in shown) {
    if (!is.null(x[[part]])) {
      cat("\n", part, "\n", sep = "")
      print(x[[part]], digits = 3)
    }
  }
  invisible(x)
}
