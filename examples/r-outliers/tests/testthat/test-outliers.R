test_that("ordinary values are kept", {
  expect_equal(drop_outliers(c(-2, -1, 0, 1, 2)), c(-2, -1, 0, 1, 2))
})
