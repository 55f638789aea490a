# Sourced as R starts, for runners whose tests are whole files. It records how each file ends, because R can be told to
# quit in the middle of one. The runner's own code follows, and calls `run_file`.
status <- Sys.getenv("MUTATE_STATUS")
fail_fast <- Sys.getenv("MUTATE_FAIL_FAST") == "true"
write_status <- function(...) cat(gsub("[\r\n]", " ", paste(...)), "\n", sep = "", file = status, append = TRUE)
# R processes that the tests start are not the runner.
Sys.unsetenv("R_TESTS")
# Tests may run files of their own, which are part of them.
is_in_test <- FALSE

# `run` returns a list with the number of `checks` and, if the file has failed, a `failure`. So does this, unless a fork
# does not want the file.
run_file <- function(path, run) {
  name <- basename(path)
  hooks <- getOption("mutate.hooks")
  if (!is.null(hooks) && !hooks$begins(name)) return(NULL)
  is_in_test <<- TRUE
  result <- tryCatch(run(), error = function(error) list(checks = 0L, failure = conditionMessage(error)))
  is_in_test <<- FALSE
  if (!is.null(result$failure)) write_status("fail", name)
  write_status("end", result$checks)
  if (!is.null(hooks)) hooks$ends(name, result$failure)
  if (!is.null(result$failure)) {
    message("Failure in ", name, "\n", result$failure)
    if (fail_fast) quit(save = "no", status = 1L)
  }
  result
}
