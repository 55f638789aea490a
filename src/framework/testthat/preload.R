# Does once, in a parent, what each child would do again: loading packages and unpacking their code.

preload_file <- paste0(Sys.getenv("MUTATE_PRELOAD"), "-r")

# Notes the packages that are loaded now, but for the project's own, and what has been used of each.
note_packages <- function() {
  from_source <- if (isNamespaceLoaded("pkgload")) Filter(pkgload::is_dev_package, loadedNamespaces())
  is_ours <- function(name) {
    startsWith(getNamespaceInfo(name, "path"), Sys.getenv("MUTATE_COPY")) ||
      any(c(name, names(getNamespaceImports(name))) %in% from_source)
  }
  used <- function(name) {
    bound <- names(asNamespace(name))
    bound[!rlang::env_binding_are_lazy(asNamespace(name), bound)]
  }
  draft <- paste0(preload_file, Sys.getpid())
  packages <- c("base", Filter(Negate(is_ours), setdiff(loadedNamespaces(), "base")))
  saveRDS(list(used = sapply(packages, used, simplify = FALSE), draws = .Device != "null device"), draft)
  file.rename(draft, preload_file)
}

# FALSE if nothing has been noted yet.
preload <- function() {
  if (!file.exists(preload_file)) return(FALSE)
  noted <- readRDS(preload_file)
  used <- noted$used
  for (name in names(used)) try(silent = TRUE, {
    space <- suppressMessages(loadNamespace(name))
    # A failing test needs parts of the framework that no passing one has used.
    wanted <- if (name %in% c("testthat", "waldo")) names(space) else used[[name]]
    for (one in intersect(wanted, names(space))) if (!bindingIsActive(one, space)) space[[one]]
  })
  # The first failure of a comparison loads more, and builds the tables of its methods.
  if ("waldo" %in% names(used)) {
    for (pair in list(c("a", "b"), 1:2, c(0.5, 2))) try(silent = TRUE, format(waldo::compare(pair[[1L]], pair[[2L]])))
    for (name in intersect("diffobj", loadedNamespaces())) eapply(asNamespace(name), identity, all.names = TRUE)
  }
  # The first device reads the fonts.
  if (noted$draws) {
    grDevices::pdf(NULL)
    grDevices::dev.off()
  }
  # Its first call loads the system's user database.
  file.info(".")
  TRUE
}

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
