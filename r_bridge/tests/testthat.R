library(testthat)
library(pymethis)

test_check("pymethis")
