source("../bonus.R")

test_that("the bonus begins above 10000", {
  expect_equal(bonus(10000), 0)
  expect_equal(bonus(10001), 1000.1)
})
