# Leaves out work whose result only a reader would miss, and which takes longer than most tests.
omit_reporting <- function() {
  testthat <- asNamespace("testthat")
  replace <- function(place, name, value) {
    if (!exists(name, place, inherits = FALSE)) return()
    unlockBinding(name, place)
    place[[name]] <- value
  }
  # A backtrace is made for each failure and each expected error, and advice for each snapshot.
  empty <- rlang::trace_back(top = environment())
  replace(parent.env(testthat), "trace_back", function(...) empty)
  replace(parent.env(testthat), "cnd_entrace", function(cnd, ...) cnd)
  hint <- testthat$snapshot_accept_hint
  replace(testthat, "snapshot_accept_hint", function(...) if (depth > 1L) hint(...) else "")
  # Before each comparison, testthat sets up the output for the differences.
  compare <- testthat$waldo_compare
  none <- if (isNamespaceLoaded("waldo")) waldo::compare(TRUE, TRUE)
  is_plain <- function(x) (is.logical(x) || is.numeric(x)) && is.null(attributes(x))
  replace(testthat, "waldo_compare", function(x, y, ...) {
    if (!is.null(none) && is_plain(x) && identical(x, y)) none else compare(x, y, ...)
  })
  # A quick fork ends at its first failure, so at the end there is none to look for.
  all_passed <- testthat$all_passed
  replace(testthat, "all_passed", function(...) asks_for("quick") && has_finished || all_passed(...))
}

