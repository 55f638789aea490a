# Sourced as R starts. Adds a reporter to testthat that writes what really happened to a file,
# because testthat can exit 0 after a failure and R can be told to quit in the middle of a test.
local({
  status <- Sys.getenv("MUTATE_STATUS")
  fail_fast <- Sys.getenv("MUTATE_FAIL_FAST") == "true"
  write_status <- function(...) cat(gsub("[\r\n]", " ", paste(...)), "\n", sep = "", file = status, append = TRUE)

  new_reporter <- function() {
    file <- ""
    ran <- 0L
    failed <- FALSE
    stop_if_failed <- function() {
      if (!failed || !fail_fast) return()
      reason <- list(message = "Stopped at the first failure.", call = NULL)
      signalCondition(structure(reason, class = c("testthat_abort_reporter", "condition")))
    }
    R6::R6Class(inherit = testthat::Reporter, public = list(
      start_reporter = function() write_status("begin"),
      start_file = function(filename) file <<- basename(filename),
      add_result = function(context, test, result) {
        if (inherits(result, c("expectation_failure", "expectation_error"))) {
          failed <<- TRUE
          write_status("fail", paste(c(file, test), collapse = ": "))
        } else if (inherits(result, "expectation_success")) {
          ran <<- ran + 1L
        }
      },
      start_test = function(context, test) stop_if_failed(),
      end_file = function() stop_if_failed(),
      end_reporter = function() write_status("end", ran)
    ))$new()
  }

  setHook(packageEvent("testthat", "onLoad"), function(...) {
    # R processes that the tests start are not the runner.
    Sys.unsetenv("R_TESTS")
    testthat <- asNamespace("testthat")
    original <- testthat$with_reporter
    inside <- FALSE
    unlockBinding("with_reporter", testthat)
    testthat$with_reporter <- function(reporter, code, ...) {
      # Tests of expectations run reporters of their own.
      if (inside) return(original(reporter, code, ...))
      inside <<- TRUE
      on.exit(inside <<- FALSE)
      given <- testthat$find_reporter(reporter)
      all <- if (inherits(given, "MultiReporter")) given else testthat$MultiReporter$new(list(given))
      all$reporters <- getOption("mutate.reporters", identity)(c(all$reporters, list(new_reporter())))
      original(all, code, ...)
      invisible(given)
    }
    lockBinding("with_reporter", testthat)
  })
})
