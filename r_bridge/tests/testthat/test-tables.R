example <- read_reference_table(system.file("extdata", "example.arrow", package = "pymethis"))

test_that("a table comes with its priors and the observed row", {
  expect_equal(c(table(example$rows$scenario)), c(isolation = 50, pulse = 50))
  expect_equal(rownames(example$priors$pulse), c("Afr.founding", "Eur.time1", "Eur.pulse1"))
  expect_equal(example$priors$pulse$high, c(1, 4, 0.6))
  expect_length(example$observed, 78)
  expect_true(all(is.na(example$rows$Eur.time1[example$rows$scenario == "isolation"])))
  expect_output(print(example), "pulse: 50 rows of Afr.founding, Eur.time1")
})

test_that("other files and unknown names are refused", {
  path <- tempfile(fileext = ".arrow")
  arrow::write_ipc_file(data.frame(x = 1), path)
  expect_error(read_reference_table(path), "not a pymethis reference table")
  expect_error(abc_arguments(example, "puls"), "no scenario puls. Choose from: isolation, pulse")
  expect_error(abcrf_data(example, statistics = "f4"), "no statistic f4")
})

test_that("abcrf gets no parameters, and statistics scaled alike in both frames", {
  data <- abcrf_data(example)
  expect_equal(names(data$training), c("scenario", example$statistics))
  expect_equal(data$training$var.het.adm / data$observed$var.het.adm, example$rows$var.het.adm / example$observed[["var.het.adm"]])
  skip_if_not_installed("abcrf")
  set.seed(1)
  expect_lt(abcrf::abcrf(scenario ~ ., data$training, ntree = 100)$prior.err, 0.3)
})

test_that("what abc would get silently wrong is left out with a warning", {
  flawed <- example
  flawed$rows$f3 <- 1
  expect_warning(expect_false("f3" %in% names(abc_arguments(flawed, "pulse")$target)), "constant")
  flawed <- example
  flawed$rows$f3[51:53] <- NaN
  expect_warning(expect_equal(nrow(abc_arguments(flawed, "pulse")$param), 47), "3 simulations")
  flawed <- example
  flawed$rows$Eur.time1[51:90] <- 2
  expect_warning(expect_equal(dim(abc_arguments(flawed, "pulse")$logit.bounds), c(2, 2)), "MAD of 0: Eur.time1")
})

test_that("abc gets the statistics in one order, and whole numbers keep their ends", {
  arguments <- abc_arguments(example, "pulse", c("var.adm.props", "f3"))
  expect_equal(names(arguments$target), colnames(arguments$sumstat))
  expect_equal(arguments$logit.bounds[2, ], c(0.5, 4.5))
  skip_if_not_installed("abc")
  fit <- do.call(abc::abc, c(arguments, tol = 1, method = "loclinear"))
  expect_equal(range(fit$unadj.values[, "Eur.time1"]), c(1, 4))
})
