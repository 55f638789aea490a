library(testthat)
library(outliers)

test_check("outliers")
