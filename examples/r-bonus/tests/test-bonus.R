source("../bonus.R")

test_that("low sales earn no bonus", {
  expect_equal(bonus(5000), 0)
})

test_that("high sales earn a tenth", {
  expect_equal(bonus(15000), 1500)
})
