# Keeps the values within three standard deviations of the mean.
drop_outliers <- function(x) {
  distance <- abs(x - mean(x))
  x[distance <= 3 * sd(x)]
}
