# CPU seconds of one job in plain R, on one thread. Called by against_r.py with a job and a folder of tables.
arguments <- commandArgs(TRUE)
for (file in list.files(arguments[3], full.names = TRUE)) source(file)
reference <- abcrf_data(read_reference_table(file.path(arguments[2], "reference.arrow")))
winner <- abc_arguments(read_reference_table(file.path(arguments[2], "winner.arrow")), "AfrDE-EurDE")
validations <- as.integer(arguments[4])

set.seed(1)
invisible(capture.output(time <- system.time(suppressWarnings(switch(arguments[1],
  choice = predict(abcrf::abcrf(scenario ~ ., reference$training, ntree = 1000), reference$observed, reference$training),
  regression = {
    training <- data.frame(response = winner$param[, "Afr.last"], winner$sumstat)
    predict(abcrf::regAbcrf(response ~ ., training, ntree = 500), as.data.frame(as.list(winner$target)), training)
  },
  neuralnet = do.call(abc::abc, c(winner, tol = 0.01, method = "neuralnet", sizenet = 4)),
  validation = do.call(abc::cv4abc, c(winner[-1], nval = validations, tols = 0.01, method = "neuralnet")),
  fit = abc::gfit(unlist(reference$observed), as.matrix(reference$training[-1]), nb.replicate = 1000, tol = 0.01)
)))))
cat(time[["user.self"]] + time[["sys.self"]])
