bonus <- function(sales) {
  if (sales > 10000) sales * 0.1 else 0
}
