# What an R user would type, with no part of pymethis. Arguments: a folder of tables, and the analysis.
# The tables are binary: R parses some decimals a rounding step off, and networks and forests amplify that.
arguments <- commandArgs(TRUE)
read <- function(name) as.data.frame(arrow::read_ipc_file(file.path(arguments[1], name)))
table <- read("table")
statistics <- table[, -(1:7)]
target <- read("targets")[1, -(1:7)]
scenarios <- read("scenarios")
others <- read("scenario_targets")[, -1]
logit <- list(transf = rep("logit", 2), logit.bounds = rbind(c(0, 1), c(0, 1)))

invisible(capture.output(found <- suppressWarnings(switch(arguments[2],
  rejection = abc::abc(target, table[, 1:2], statistics, 0.05, "rejection")$unadj.values,
  loclinear = ,
  neuralnet = {
    set.seed(7)
    do.call(abc::abc, c(list(target, table[, 1:2], statistics, 0.05, arguments[2], sizenet = 4), logit))$adj.values
  },
  forest = {
    training <- cbind(p1 = table$p1, statistics)
    set.seed(7)
    prediction <- predict(abcrf::regAbcrf(p1 ~ ., training, ntree = 60), target, training)
    c(prediction$med, prediction$quantiles, prediction$expectation)
  },
  out_of_bag = {
    training <- cbind(p1 = table$p1, statistics)[1:600, ]
    set.seed(7)
    prediction <- abcrf::predictOOB(abcrf::regAbcrf(p1 ~ ., training, ntree = 60), training)
    cbind(prediction$med, prediction$quantiles)
  },
  choice = {
    scenarios$scenario <- factor(scenarios$scenario)
    set.seed(7)
    model <- abcrf::abcrf(scenario ~ ., scenarios, ntree = 60)
    prediction <- predict(model, others, scenarios, ntree = 60)
    cbind(prediction$vote / 60, prediction$post.prob, model$prior.err)
  },
  postpr = {
    set.seed(7)
    as.vector(abc::postpr(others[1, ], scenarios$scenario, scenarios[, -1], 0.1, method = "neuralnet")$pred)
  },
  cv4abc = {
    set.seed(7)
    validation <- do.call(abc::cv4abc, c(list(table[, 1:2], statistics, nval = 3, tols = 0.05, method = "loclinear"), logit))
    cbind(validation$cvsamples - 1, validation$estim[[1]])
  }
))))
cat(jsonlite::toJSON(unname(as.matrix(found)), digits = I(17)))
