# Among n values, none can lie more than (n - 1) / sqrt(n) deviations out, which passes 3 at n = 11.
test_that("a far value is dropped on either side", {
  expect_equal(drop_outliers(c(rep(50, 10), 150)), rep(50, 10))
  expect_equal(drop_outliers(c(rep(50, 10), -50)), rep(50, 10))
})

test_that("a far value among ten is kept", {
  expect_length(drop_outliers(c(rep(50, 9), 150)), 10)
})

test_that("equal values lie exactly at the limit, and are kept", {
  expect_equal(drop_outliers(c(7, 7, 7)), c(7, 7, 7))
})
