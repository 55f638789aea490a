# Tells the fork runtime when a file of tests begins, fails and ends, and leaves out the files that it does not want.

is_serving <- FALSE
has_begun <- FALSE

# The process becomes the fork server before it loads the package, or else before its first test.
begin_serving <- function(...) {
  if (is_serving) return()
  is_serving <<- TRUE
  is_preloaded <- FALSE
  serve(function() is_preloaded <<- is_preloaded || preload())
}
setHook(packageEvent("pkgload", "onLoad"), begin_serving)

options(mutate.hooks = list(
  begins = function(name) {
    begin_serving()
    if (!has_begun) {
      has_begun <<- TRUE
      tests_are_loaded()
    }
    if (asks_for("test") && !name %in% request$test) return(FALSE)
    test_begins()
    TRUE
  },
  ends = function(name, failure) {
    if (!is.null(failure)) test_fails(name, failure)
    if (asks_for("survey") && isNamespaceLoaded("rlang")) record_packages()
    test_ends(name, name, name)
  }
))
