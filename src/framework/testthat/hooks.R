# Tells the fork runtime when a test begins, fails and ends, and leaves out the tests that it does not want.
# The process becomes the fork server as soon as testthat is loaded.

current_file <- ""
current_code <- NULL
# Tests may run tests of their own, which are part of them.
depth <- 0L
has_finished <- FALSE
# The descriptions of the current file's tests so far. One that comes again is told apart by a number.
described <- character()
test_name <- function(test) {
  count <- if (length(test) == 1L) sum(described == test) else 0L
  gsub("[\r\n\t]", " ", paste0(paste(c(current_file, test), collapse = ": "), if (count > 1L) sprintf(" (%d)", count)))
}

new_hooks <- function() R6::R6Class(inherit = testthat::Reporter, public = list(
  start_test = function(context, test) {
    depth <<- depth + 1L
    if (depth == 1L) test_begins()
  },
  add_result = function(context, test, result) {
    if (inherits(result, c("expectation_failure", "expectation_error"))) test_fails(test_name(test), conditionMessage(result))
  },
  end_test = function(context, test) {
    depth <<- depth - 1L
    if (depth > 0L) return()
    text <- if (asks_for("survey")) encodeString(paste(c(current_file, test, deparse(current_code, nlines = 100L)), collapse = " "))
    test_ends(current_file, test_name(test), paste0("", text))
  },
  # The code after a file's last test counts as one more.
  end_file = function() test_ends(current_file, current_file),
  end_reporter = function() {
    has_finished <<- TRUE
    if (asks_for("survey")) record_packages()
  }
))$new()

# Reporters take a third of the time, and nobody watches the progress.
without_progress <- function(reporters) {
  for (one in reporters) if (inherits(one, "MultiReporter")) one$reporters <- without_progress(one$reporters)
  Filter(function(one) !class(one)[[1L]] %in% c("ProgressReporter", "CheckReporter"), reporters)
}

# Puts code at the start of one of testthat's functions, whose frames must stay as they are.
prepend <- function(name, code) {
  testthat <- asNamespace("testthat")
  changed <- testthat[[name]]
  body(changed) <- call("{", code, body(changed))
  unlockBinding(name, testthat)
  assign(name, changed, envir = testthat)
  lockBinding(name, testthat)
}

is_test_wanted <- function(desc, code) {
  if (depth > 0L) return(TRUE)
  current_code <<- code
  if (is.character(desc)) described <<- c(described, desc[!is.na(desc)])
  !asks_for("test") || test_name(desc) %in% request$test
}

is_file_wanted <- function(path) {
  if (depth > 0L) return(TRUE)
  if (!nzchar(current_file)) tests_are_loaded()
  current_file <<- basename(path)
  described <<- character()
  !asks_for("group") || current_file %in% request$group
}

setHook(packageEvent("testthat", "onLoad"), function(...) {
  prepend("test_that", bquote(if (!.(is_test_wanted)(desc, substitute(code))) return(invisible(TRUE))))
  prepend("test_one_file", bquote(if (!.(is_file_wanted)(path)) return(invisible())))
  hooks <- new_hooks()
  options(mutate.reporters = function(all) c(without_progress(all), hooks))
  # The default device would keep Rplots.pdf open, and all forks would share it.
  if (identical(getOption("device"), grDevices::pdf)) options(device = function(file, ...) grDevices::pdf(NULL, ...))
  is_preloaded <- FALSE
  serve(function() is_preloaded <<- is_preloaded || preload())
  if (asks_for("trunk")) omit_reporting()
})
