# The calls to abc and abcrf, on plain matrices. Both packages mangle some column names and run others as
# code, so they only ever see neutral ones.

neutral_names <- function(values, prefix) {
  colnames(values) <- paste0(prefix, seq_len(ncol(values)))
  values
}

# abcrf's forest. `labels` run from 1 to the number of classes.
forest_choice <- function(statistics, labels, targets, trees, seed, threads) {
  # The LDA refuses a statistic of small spread. Scaling by a power of two changes no result.
  spread <- apply(statistics - (rowsum(statistics, labels) / tabulate(labels))[labels, ], 2, stats::sd)
  scale <- ifelse(spread > 0, 2^round(log2(spread)), 1)
  prepare <- function(values) as.data.frame(neutral_names(sweep(values, 2, scale, "/"), "s"))
  training <- cbind(label = factor(labels), prepare(statistics))

  set.seed(seed)
  model <- abcrf::abcrf(label ~ ., training, ntree = trees, paral = TRUE, ncores = threads)
  # predict() miscounts the votes unless it is given the forest's own number of trees.
  prediction <- stats::predict(model, prepare(targets), training, ntree = trees, paral = TRUE, ncores = threads)
  list(
    votes = prediction$vote[, levels(training$label), drop = FALSE],
    best = as.integer(as.character(prediction$allocation)),
    probability = prediction$post.prob,
    out_of_bag = as.integer(as.character(model$model.rf$predictions))
  )
}

# abc's neural-network regression, on the logit scale between `bounds` (parameters x 2).
network_posterior <- function(statistics, parameters, bounds, target, tolerance, hidden_units, seed) {
  statistics <- neutral_names(statistics, "s")
  coefficients <- (ncol(statistics) + 1) * hidden_units + (hidden_units + 1) * ncol(parameters)
  set.seed(seed)
  fit <- abc::abc(
    stats::setNames(target, colnames(statistics)), neutral_names(parameters, "p"), statistics,
    tol = tolerance, method = "neuralnet", sizenet = hidden_units, MaxNWts = coefficients,
    transf = rep("logit", ncol(parameters)), logit.bounds = bounds
  )
  list(values = as.matrix(fit$adj.values), weights = fit$weights)
}
