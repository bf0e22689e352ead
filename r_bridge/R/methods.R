# The calls to abc and abcrf that pymethis makes, on plain matrices. Both packages mangle some column names
# and run others as code, so they only ever see neutral ones.

neutral_names <- function(values, prefix) {
  colnames(values) <- paste0(prefix, seq_len(ncol(values)))
  values
}

# Divisors for the statistics, since abcrf's discriminant analysis refuses one with a small spread within classes.
# They are powers of two, so that dividing by them changes no result.
lda_scales <- function(statistics, labels) {
  means <- rowsum(statistics, labels) / tabulate(labels)
  spread <- apply(statistics - means[labels, , drop = FALSE], 2, stats::sd)
  ifelse(spread > 0, 2^round(log2(spread)), 1)
}

# Which statistics are constant within every class. The discriminant analysis refuses those at any scale.
constant_within <- function(statistics, labels) {
  colSums(statistics != statistics[match(labels, labels), , drop = FALSE]) == 0
}

# Runs `code` without the warnings that match `pattern`.
expecting_warning <- function(pattern, code) {
  withCallingHandlers(code, warning = function(condition) {
    if (grepl(pattern, conditionMessage(condition))) invokeRestart("muffleWarning")
  })
}

# Scenario choice by abcrf. `labels` run from 1 to the number of classes.
forest_choice <- function(statistics, labels, targets, trees, lda, error_curve, seed, threads) {
  scales <- lda_scales(statistics, labels)
  prepare <- function(values) as.data.frame(neutral_names(sweep(values, 2, scales, "/"), "s"))
  training <- cbind(label = factor(labels), prepare(statistics))
  observed <- prepare(targets)
  constant <- constant_within(statistics, labels)
  if (lda && any(constant) && !all(constant)) {
    # Compute the discriminant axes as abcrf would, from the varying statistics only. The forest still gets them all.
    varying <- names(observed)[!constant]
    axes <- MASS::lda(training[varying], training$label)
    training <- cbind(training, stats::predict(axes, training[varying])$x)
    observed <- cbind(observed, stats::predict(axes, observed[varying])$x)
  }

  set.seed(seed)
  model <- abcrf::abcrf(label ~ ., training, lda = lda && !any(constant), ntree = trees, paral = TRUE,
                        ncores = threads)
  # predict() miscounts the votes unless it is given the forest's own number of trees.
  prediction <- stats::predict(model, observed, training, ntree = trees, paral = TRUE, ncores = threads)
  errors <- numeric()
  if (error_curve) {
    grDevices::pdf(NULL) # err.abcrf always plots, by default into a file
    on.exit(grDevices::dev.off())
    errors <- abcrf::err.abcrf(model, training, paral = TRUE, ncores = threads)[, "error.rate"]
  }
  list(
    votes = prediction$vote[, levels(training$label), drop = FALSE],
    best = as.integer(as.character(prediction$allocation)),
    probability = prediction$post.prob,
    out_of_bag = as.integer(as.character(model$model.rf$predictions)),
    importance = model$model.rf$variable.importance,
    errors = errors
  )
}

# regAbcrf's weights for each target and then each left-out row, as (target, row, weight).
forest_weights <- function(statistics, response, targets, left_out, trees, seed, threads) {
  training <- cbind(response = response, as.data.frame(neutral_names(statistics, "s")))
  set.seed(seed)
  model <- abcrf::regAbcrf(response ~ ., training, ntree = trees, paral = TRUE, ncores = threads)
  weights <- list()
  if (nrow(targets) > 0) {
    observed <- as.data.frame(neutral_names(targets, "s"))
    all <- stats::predict(model, observed, training, paral = TRUE, ncores = threads, rf.weights = TRUE)$weights
    weights <- asplit(all, 2)
  }
  if (length(left_out) > 0) {
    # The weights that predictOOB would give. It is not called, because it computes them for every row of the table.
    leaves <- stats::predict(model$model.rf, training, type = "terminalNodes", num.threads = threads)$predictions
    found <- matrix(0, nrow(training), length(left_out))
    for (tree in seq_len(trees)) {
      copies <- model$model.rf$inbag.counts[[tree]]
      wanted <- which(copies[left_out] == 0)
      candidates <- which(copies > 0 & leaves[, tree] %in% leaves[left_out[wanted], tree])
      for (i in wanted) {
        rows <- candidates[leaves[candidates, tree] == leaves[left_out[i], tree]]
        found[rows, i] <- found[rows, i] + copies[rows] / sum(copies[rows])
      }
    }
    weights <- c(weights, asplit(found, 2))
  }
  rows <- lapply(weights, function(weight) which(weight > 0))
  list(target = rep(seq_along(rows), lengths(rows)), row = unlist(rows), weight = unlist(Map(`[`, weights, rows)))
}

nearest <- function(statistics, target, tolerance) {
  index <- cbind(row = seq_len(nrow(statistics)))
  abc::abc(target, index, neutral_names(statistics, "s"), tol = tolerance, method = "rejection")
}

# A weighted posterior sample from abc. `bounds` is parameters x 2, and is used only where the transform is "logit".
abc_posterior <- function(statistics, parameters, target, method, tolerance, kernel, heteroscedastic, transforms,
                          bounds, hidden_units, seed) {
  if (method == "rejection") {
    values <- parameters[nearest(statistics, target, tolerance)$region, , drop = FALSE]
    return(list(values = values, weights = rep(1, nrow(values))))
  }
  regress <- function(order, ...) {
    set.seed(seed)
    expecting_warning("^All parameters are|collinear", abc::abc(
      target[order], neutral_names(parameters, "p"), neutral_names(statistics[, order, drop = FALSE], "s"),
      tol = tolerance, method = method, kernel = kernel, hcorr = heteroscedastic, transf = transforms,
      logit.bounds = bounds, ...
    ))
  }
  order <- seq_along(target)
  if (method == "neuralnet") {
    coefficients <- (length(target) + 1) * hidden_units + (hidden_units + 1) * ncol(parameters)
    fit <- regress(order, sizenet = hidden_units, MaxNWts = coefficients)
  } else {
    fit <- regress(order)
    # abc misassigns the coefficients unless statistics that are collinear among the accepted rows come last.
    independent_first <- qr(sqrt(fit$weights) * cbind(1, fit$ss))$pivot[-1] - 1
    if (any(independent_first != order)) fit <- regress(independent_first)
  }
  list(values = as.matrix(fit$adj.values), weights = fit$weights)
}

# abc's ridge method leaves the intercept unweighted, so its answer depends on the origin. This rebuilds the method
# from the same parts, abc's accepted rows and MASS's lm.ridge, with the intercept weighted.
ridge_posterior <- function(statistics, parameters, target, tolerance, kernel, heteroscedastic) {
  near <- expecting_warning("^All parameters are|collinear", abc::abc(
    target, cbind(row = seq_len(nrow(statistics))), neutral_names(statistics, "s"),
    tol = tolerance, method = "loclinear", kernel = kernel, hcorr = FALSE
  ))
  weights <- near$weights
  inputs <- rbind(statistics[near$region, , drop = FALSE], target)
  known <- seq_along(weights)
  varies <- apply(inputs[which(weights > 0), , drop = FALSE], 2, function(column) any(column != column[1]))
  inputs <- inputs[, varies, drop = FALSE]
  inputs <- sweep(inputs, 2, colSums(weights * inputs[known, , drop = FALSE]) / sum(weights))
  regress <- function(response) {
    centre <- stats::weighted.mean(response, weights)
    scaled <- list(y = sqrt(weights) * (response - centre), x = sqrt(weights) * inputs[known, , drop = FALSE])
    slopes <- vapply(c(1e-4, 1e-3, 1e-2), function(penalty) {
      stats::coef(MASS::lm.ridge(y ~ x - 1, scaled, lambda = penalty))
    }, numeric(ncol(inputs)))
    centre + apply(inputs %*% slopes, 1, stats::median)
  }
  adjust <- function(response) {
    fitted <- regress(response)
    residuals <- response - fitted[known]
    if (heteroscedastic) {
      log_variances <- regress(log(pmax(residuals^2, 1e-300)))
      residuals <- residuals * exp((log_variances[-known] - log_variances[known]) / 2)
    }
    fitted[-known] + residuals
  }
  list(values = apply(parameters[near$region, , drop = FALSE], 2, adjust), weights = weights)
}

scenario_probabilities <- function(statistics, labels, target, method, tolerance, hidden_units, seed) {
  names <- sprintf("m%04d", labels) # postpr sorts its labels as text
  run <- function(...) {
    set.seed(seed)
    expecting_warning("^There are [0-9]+ models but only", abc::postpr(
      target, names, neutral_names(statistics, "s"), tol = tolerance, method = method, ...
    ))
  }
  fit <- switch(method,
    rejection = run(),
    # postpr does not pass `maxit` on to multinom, which then stops at 100 iterations, converged or not. The
    # abbreviation `maxi` does reach it, by partial matching.
    mnlogistic = run(maxit = 500, maxi = 10000),
    neuralnet = run(sizenet = hidden_units, MaxNWts = (length(target) + 1 + max(labels)) * hidden_units + max(labels))
  )
  accepted <- tabulate(fit$values, max(labels))
  shares <- if (method == "rejection" || any(accepted == 0)) accepted / tabulate(labels) else as.vector(fit$pred)
  list(accepted = accepted, probabilities = shares / sum(shares))
}

# gfit's statistic as its manual defines it. gfit itself averages over every row, whatever the tolerance.
mean_distance <- function(statistics, target, tolerance) {
  fit <- nearest(statistics, target, tolerance)
  list(distance = mean(fit$dist[fit$region]))
}
