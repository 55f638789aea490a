# Tells which variables, options and files a test has changed.

# Leaves out what would run code if it were read, and the seed, which nearly every test moves.
held_by <- function(env) {
  bound <- setdiff(names(env), c(".Random.seed", ".__NAMESPACE__.", ".__S3MethodsTable__.", "withr_handlers"))
  bound <- bound[!rlang::env_binding_are_active(env, bound) & !rlang::env_binding_are_lazy(env, bound)]
  mget(bound, env)
}

# Lists of values, by the name of what holds them: these environments, and those that they lead to.
read_state <- function(envs) {
  files <- setdiff(list.files(c(".", tempdir()), full.names = TRUE), c("./Rplots.pdf", "./_snaps"))
  state <- list(
    options = options()[!grepl("^(testthat|rlang_trace|mutate[.])", names(options()))],
    variables = as.list(Sys.getenv()),
    surroundings = list(folder = getwd(), locale = Sys.getlocale(), search = search()),
    files = sapply(files, file.size, simplify = FALSE)
  )
  for (step in 1:3) {
    names(envs) <- vapply(envs, format.default, "")
    found <- lapply(envs[setdiff(names(envs), names(state))], held_by)
    state <- c(state, found)
    values <- unlist(unname(found), recursive = FALSE, use.names = FALSE)
    envs <- unique(c(Filter(is.environment, values), lapply(Filter(is.function, values), environment)))
    envs <- Filter(function(env) is.environment(env) && environmentName(env) == "", envs)
  }
  list(held = state, namespaces = length(loadedNamespaces()))
}

# Lines for the trace.
state_changes <- function(before, after) {
  changes <- function(holder) {
    old <- before$held[[holder]]
    new <- after$held[[holder]]
    if (identical(old, new)) return(NULL)
    changed <- Filter(function(name) !identical(old[[name]], new[[name]]), union(names(old), names(new)))
    was_empty <- vapply(changed, function(name) !is.environment(old[[name]]) && !length(unclass(old[[name]])), NA)
    # A package sets its own options wherever it is loaded.
    is_tests <- !(was_empty & holder %in% c("options", "variables") & after$namespaces != before$namespaces)
    sprintf("%s\t%s %s", ifelse(was_empty, "fills", "changes"), holder, encodeString(changed))[is_tests]
  }
  unlist(lapply(intersect(names(before$held), names(after$held)), changes))
}
