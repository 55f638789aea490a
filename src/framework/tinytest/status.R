# Has tinytest run each of its files through `run_file`.
setHook(packageEvent("tinytest", "onLoad"), function(...) {
  tinytest <- asNamespace("tinytest")
  original <- tinytest$run_test_file
  unlockBinding("run_test_file", tinytest)
  tinytest$run_test_file <- function(file, ...) {
    if (is_in_test) return(original(file, ...))
    run_file(file, function() {
      results <- original(file, ...)
      failed <- Filter(isFALSE, results)
      list(checks = length(results), results = results, failure = if (length(failed)) format(failed[[1L]], type = "long"))
    })$results
  }
  lockBinding("run_test_file", tinytest)
})
