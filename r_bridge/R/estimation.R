# A posterior from abc, with the defaults of pymethis's own R engine.

estimate_parameters <- function(table, scenario = NULL, statistics = NULL,
                                method = c("neuralnet", "loclinear", "rejection"), tolerance = NULL,
                                hidden_units = 4, seed = 1) {
  method <- match.arg(method)
  if (is.null(scenario)) scenario <- names(table$priors)
  if (length(scenario) != 1) stop("Say which `scenario` is meant: one of ", toString(scenario), ".", call. = FALSE)
  if (is.null(statistics)) statistics <- "distances"  # with many, every simulation seems equally far
  kept <- usable(table, scenario, statistics)
  priors <- table$priors[[scenario]]
  if (nrow(priors) == 0) stop(scenario, " has nothing to estimate: its values are fixed.", call. = FALSE)
  drawn <- as.matrix(kept$rows[rownames(priors)], rownames.force = FALSE)
  if (is.null(tolerance)) tolerance <- min(max(0.01, 1000 / nrow(drawn)), 0.5)
  fewest <- max(20, (length(kept$statistics) + 4) * (method != "rejection"))
  if (ceiling(tolerance * nrow(drawn)) < fewest) {
    stop("A tolerance of ", tolerance, " keeps fewer than the ", fewest, " simulations that this method needs. ",
         "Simulate more, or raise the tolerance.", call. = FALSE)
  }

  # Restore the caller's random number generator on exit.
  if (exists(".Random.seed", globalenv())) {
    state <- get(".Random.seed", globalenv())
    on.exit(assign(".Random.seed", state, globalenv()))
  } else {
    on.exit(rm(".Random.seed", envir = globalenv()))
  }
  set.seed(seed, "default", "default", "default")
  parameters <- drawn
  if (method != "rejection") parameters <- spread_lumps(drawn, priors$integer, method)
  utils::capture.output(fit <- abc_posterior(
    as.matrix(kept$rows[kept$statistics], rownames.force = FALSE), parameters, table$observed[kept$statistics],
    method, tolerance, "epanechnikov", TRUE, rep("logit", ncol(drawn)), logit_bounds(priors), hidden_units, seed
  ))
  samples <- stats::setNames(as.data.frame(fit$values, row.names = seq_along(fit$weights)), colnames(drawn))
  for (name in rownames(priors)[priors$integer]) {
    samples[[name]] <- pmin(pmax(round(samples[[name]]), min(drawn[, name])), max(drawn[, name]))
  }
  structure(class = "pymethis_posterior", list(
    scenario = scenario, method = method, tolerance = tolerance, statistics = kept$statistics,
    simulations = nrow(drawn), samples = samples, weights = unname(fit$weights)
  ))
}

# Jitters integer parameters whose MAD is 0, because abc's networks divide by the MAD and would return zeros.
spread_lumps <- function(parameters, is_integer, method) {
  lumped <- apply(parameters, 2, stats::mad) == 0
  if (method == "neuralnet" && any(lumped & !is_integer)) {
    stop("Over half of the simulations share one value of ", toString(colnames(parameters)[lumped & !is_integer]),
         ', which the networks cannot scale. Use method = "rejection".', call. = FALSE)
  }
  for (column in which(lumped & is_integer)) {
    parameters[, column] <- parameters[, column] + stats::runif(nrow(parameters), -0.5, 0.5)
  }
  parameters
}

summary.pymethis_posterior <- function(object, interval = 0.95, ...) {
  levels <- c(median = 0.5, lower = (1 - interval) / 2, upper = (1 + interval) / 2)
  weights <- object$weights
  describe <- function(values) {
    ranks <- order(values)
    below <- findInterval(levels, cumsum(weights[ranks]) / sum(weights), left.open = TRUE)
    ends <- if (object$method == "rejection") stats::quantile(values, levels) else values[ranks][below + 1]
    c(stats::setNames(ends, names(levels)), mean = stats::weighted.mean(values, weights))
  }
  as.data.frame(t(vapply(object$samples, describe, numeric(4))))
}

print.pymethis_posterior <- function(x, ...) {
  cat("Posterior under ", x$scenario, " by ", x$method, " (", nrow(x$samples), " of ", x$simulations,
      " simulations, ", length(x$statistics), " statistics)\n", sep = "")
  print(noquote(formatC(as.matrix(summary(x)), digits = 4, format = "fg")), right = TRUE)
  invisible(x)
}
