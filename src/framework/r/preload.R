# Does once, in a parent, what each child would do again: loading packages and unpacking their code.

preload_file <- paste0(Sys.getenv("MUTATE_PRELOAD"), "-r")

# Records the packages that are loaded now, but for the project's own, and what has been used of each.
record_packages <- function() {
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

# FALSE if nothing has been recorded yet.
preload <- function() {
  if (!file.exists(preload_file)) return(FALSE)
  recorded <- readRDS(preload_file)
  used <- recorded$used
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
  if (recorded$draws) {
    grDevices::pdf(NULL)
    grDevices::dev.off()
  }
  # Its first call loads the system's user database.
  file.info(".")
  TRUE
}
