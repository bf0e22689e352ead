# What pymethis's worker process calls through rpy2.

# Runs a function silently, and returns its warnings and its error beside its value.
call_for_python <- function(fun, arguments) {
  warnings <- character()
  keep <- function(condition) {
    warnings <<- c(warnings, conditionMessage(condition))
    invokeRestart("muffleWarning")
  }
  outcome <- NULL
  utils::capture.output(outcome <- tryCatch(
    list(value = withCallingHandlers(suppressMessages(do.call(fun, arguments)), warning = keep)),
    error = function(condition) list(error = conditionMessage(condition))
  ))
  c(outcome, list(warnings = unique(warnings)))
}

package_versions <- function() {
  installed <- Filter(function(name) nzchar(system.file(package = name)), c("abc", "abcrf"))
  versions <- lapply(stats::setNames(nm = installed), function(name) format(utils::packageVersion(name)))
  c(versions, list(R = format(getRversion())))
}
