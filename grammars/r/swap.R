# Puts a mutant into a package that is loaded already. Its code is edited where it lies in memory, so the
# edit reaches every copy of a function: in a list, an R6 class, a method table or the attached package.

# The code that was run to load each file, by its path.
loaded_code <- list()

keep_loaded_code <- function() {
  pkgload <- asNamespace("pkgload")
  source_one <- pkgload$source_one
  if (is.null(source_one)) return()
  keeping_parse <- function(..., srcfile) {
    code <- parse(..., srcfile = srcfile)
    loaded_code[[normalizePath(srcfile$filename)]] <<- code
    code
  }
  environment(source_one) <- list2env(list(parse = keeping_parse), parent = pkgload)
  unlockBinding("source_one", pkgload)
  pkgload$source_one <- source_one
}

parse_plainly <- function(path) parse(path, keep.source = FALSE, encoding = "UTF-8")
is_definition <- function(code) is.call(code) && identical(code[[1L]], quote(`function`))

# The names in code, but for those in the functions that it defines.
outer_names <- function(code) {
  if (!"function" %in% all.names(code)) all.names(code) else if (!is_definition(code)) unlist(lapply(code, outer_names))
}

# What the package's files hold, and the names of the functions that loading may have made a separate copy of.
survey_package <- function() {
  is_package <- isNamespaceLoaded("pkgload") && any(vapply(loadedNamespaces(), pkgload::is_dev_package, NA))
  code <- sapply(names(loaded_code), parse_plainly, simplify = FALSE)
  all <- as.list(do.call(c, unname(c(code, lapply(list.files(".", "^helper.*[.][Rr]$"), parse_plainly)))))
  copiers <- c("cmpfun", "body", "formals", "as.function", "deparse", "removeSource", "new_function", "fn_body", "serialize")
  defines_copier <- function(one) length(one) == 3L && is_definition(one[[3L]]) && any(all.names(one) %in% copiers)
  copiers <- c(copiers, unlist(lapply(Filter(defines_copier, all), function(one) all.names(one[[2L]]))))
  copying <- Filter(function(names) any(names %in% copiers), lapply(Filter(Negate(defines_copier), all), outer_names))
  list(is_package = is_package, code = code, copied = unlist(copying))
}

# The cell of a call or of a list of arguments that holds its element at `position`.
cell_at <- function(code, position) {
  for (step in seq_len(position - 1L)) code <- rlang::node_cdr(code)
  code
}

# Functions that turn `loaded`, which reads as `old`, into `new`. An edit outside any function has none.
edits_between <- function(loaded, old, new, is_in_function = FALSE) {
  force(loaded)
  is_alike <- typeof(old) == typeof(new) && length(old) == length(new) && identical(names(old), names(new))
  if (!is_alike || !typeof(old) %in% c("language", "pairlist") || is_definition(old) != is_definition(new)) {
    stopifnot(is_in_function, is.call(old))
    new <- if (is.call(new)) new else call("{", new)
    return(list(
      function() rlang::node_poke_car(loaded, new[[1L]]),
      function() rlang::node_poke_cdr(loaded, rlang::node_cdr(new))
    ))
  }
  unlist(lapply(seq_along(old), function(position) {
    if (identical(old[[position]], new[[position]])) return(NULL)
    # A function that has been made holds its own arguments and body, so those must stay the same objects.
    if (is_definition(old) || is.call(old[[position]])) {
      return(edits_between(loaded[[position]], old[[position]], new[[position]], is_in_function || is_definition(old)))
    }
    stopifnot(is_in_function)
    function() rlang::node_poke_car(cell_at(loaded, position), new[[position]])
  }))
}

# Fails if the mutated files would have to be loaded anew.
edits_for <- function(package, paths) {
  edits <- list()
  for (path in paths[package$is_package]) {
    old <- package$code[[path]]
    new <- parse_plainly(path)
    stopifnot(length(old) == length(new))
    for (index in which(!mapply(identical, as.list(new), as.list(old)))) {
      stopifnot(!is.call(old[[index]]) || !deparse(old[[index]][[2L]])[[1L]] %in% package$copied)
      edits <- c(edits, edits_between(loaded_code[[path]][[index]], old[[index]], new[[index]]))
    }
  }
  edits
}
