
# Forks a child for each mutant, which goes on with the user's command. An early parent forks as soon as
# testthat is loaded. A late one forks when the package is loaded too, and swaps the mutated function.
local({
  folder <- Sys.getenv("MUTATE_WARM")
  is_late <- nzchar(Sys.getenv("MUTATE_LATE"))
  packages_file <- Sys.getenv("MUTATE_PACKAGES")
  jit <- compiler::enableJIT(0L)
  request <- list()
  current_file <- ""
  depth <- 0L
  has_teardown <- TRUE
  test_env <- NULL
  descriptors <- function() length(list.files("/dev/fd"))
  test_name <- function(test) gsub("[\r\n\t]", " ", paste(c(current_file, test), collapse = ": "))

  # Loads the packages that an earlier child needed, and unpacks the code of the framework's own.
  preload <- function() {
    if (!file.exists(packages_file)) return(FALSE)
    for (name in readLines(packages_file)) try(silent = TRUE, {
      space <- suppressMessages(loadNamespace(name))
      if (name %in% c("testthat", "waldo", "withr", "rlang", "pkgload", "cli")) eapply(space, force, all.names = TRUE)
    })
    TRUE
  }

  note_packages <- function() {
    from_source <- if (isNamespaceLoaded("pkgload")) Filter(pkgload::is_dev_package, loadedNamespaces())
    is_ours <- function(name) {
      startsWith(getNamespaceInfo(name, "path"), Sys.getenv("MUTATE_COPY")) ||
        any(c(name, names(getNamespaceImports(name))) %in% from_source)
    }
    draft <- paste0(packages_file, Sys.getpid())
    writeLines(Filter(Negate(is_ours), setdiff(loadedNamespaces(), "base")), draft)
    file.rename(draft, packages_file)
  }

  is_definition <- function(code) {
    is.call(code) && as.character(code[[1L]])[[1L]] %in% c("<-", "=") && !is.call(code[[2L]]) &&
      is.call(code[[3L]]) && identical(code[[3L]][[1L]], quote(`function`))
  }

  # What the package's files hold, and the functions that nothing else can have kept a copy of.
  survey_package <- function() {
    name <- if (isNamespaceLoaded("pkgload")) Filter(pkgload::is_dev_package, loadedNamespaces())
    if (length(name) != 1L) return(list(is_known = length(name) == 0L))
    root <- getNamespaceInfo(name, "path")
    paths <- normalizePath(list.files(file.path(root, "R"), "[.][Rr]$", full.names = TRUE))
    helpers <- list.files(file.path(root, "tests", "testthat"), "^helper.*[.][Rr]$", full.names = TRUE)
    code <- sapply(paths, parse, keep.source = FALSE, encoding = "UTF-8", simplify = FALSE)
    all <- unlist(lapply(c(code, lapply(helpers, parse, keep.source = FALSE)), as.list), recursive = FALSE)
    defined <- vapply(all, function(one) if (is_definition(one)) as.character(one[[2L]]) else "", "")
    at_load <- all[defined %in% c("", ".onLoad", ".onAttach")]
    mentioned <- unlist(strsplit(unlist(lapply(at_load, deparse)), "[^[:alnum:]._]+"))
    free <- setdiff(defined, c(mentioned, unlist(lapply(at_load, all.names)), defined[duplicated(defined)]))
    list(is_known = TRUE, name = name, code = code, free = free)
  }

  # The definitions that differ from the loaded ones, or NULL if swapping them would not be enough.
  changed_definitions <- function(package) {
    changed <- list()
    for (path in request$file) {
      old <- package$code[[path]]
      if (is.null(old)) {
        if (is.null(package$name)) next else return(NULL)
      }
      new <- parse(path, keep.source = FALSE, encoding = "UTF-8")
      if (length(new) != length(old)) return(NULL)
      for (index in which(!mapply(identical, as.list(new), as.list(old)))) {
        if (!is_definition(new[[index]]) || !as.character(new[[index]][[2L]]) %in% package$free) return(NULL)
        changed[[as.character(new[[index]][[2L]])]] <- new[[index]][[3L]]
      }
    }
    changed
  }

  swap <- function(package, changed) {
    for (name in names(changed)) {
      space <- asNamespace(package$name)
      old <- space[[name]]
      new <- eval(changed[[name]], space)
      tables <- lapply(loadedNamespaces(), function(other) asNamespace(other)[[".__S3MethodsTable__."]])
      # The tests see a copy of the namespace, and behind it the attached package.
      visible <- c(test_env, unclass(rlang::env_parents(test_env, emptyenv())))
      methods <- getNamespaceInfo(space, "S3methods")
      mine <- vapply(seq_len(nrow(methods)), function(row) identical(methods[[row, 3L]], name), NA)
      aliases <- c(name, paste(unlist(methods[mine, 1L]), unlist(methods[mine, 2L]), sep = "."))
      for (place in c(tables, visible, space)) for (alias in aliases) {
        if (!is.null(place) && identical(place[[alias]], old)) {
          unlockBinding(alias, place)
          assign(alias, new, envir = place)
        }
      }
    }
  }

  # Returns only in a child.
  serve <- function(package = NULL) {
    force(package)
    ask <- file(file.path(folder, "ask"), "r", raw = TRUE)
    answers <- file(file.path(folder, "answer"), "w", raw = TRUE)
    say <- function(text) {
      writeLines(as.character(text), answers)
      flush(answers)
    }
    here <- getwd()
    loadNamespace("parallel")
    is_preloaded <- is_late
    unlink(tempdir(), recursive = TRUE)
    say("ready")
    while (length(readLines(ask, 1L))) {
      lines <- readLines(file.path(folder, "request"), encoding = "UTF-8")
      request <<- split(sub("^[a-z]+\t", "", lines), sub("\t.*", "", lines))
      is_preloaded <- is_preloaded || is.null(request$trace) && preload()
      changed <- if (!is_late) list() else if (package$is_known) try(changed_definitions(package), silent = TRUE)
      if (!is.list(changed)) {
        say("no")
      } else if (inherits(parallel:::mcfork(TRUE), "masterProcess")) {
        child <- parallel:::mcfork(TRUE)
        if (!inherits(child, "masterProcess")) {
          # Orphaned, the child comes to the supervisor, which reads its exit status.
          say(child$pid)
          tools::pskill(Sys.getpid(), tools::SIGKILL)
        }
        close(ask)
        close(answers)
        # A mutant may have deleted the folder that the parent stands in.
        setwd(here)
        tempdir(check = TRUE)
        if (is.null(request$brief)) compiler::enableJIT(jit)
        return(swap(package, changed))
      }
    }
    tools::pskill(Sys.getpid(), tools::SIGKILL)
  }

  trace <- function(...) {
    cat(paste0(paste(..., sep = "\t"), "\n"), file = request$trace, append = TRUE)
    if (!is.null(getOption("mutate.probe"))) getOption("mutate.probe")()
  }

  # A summary and R's own exit take longer than most tests.
  hasten <- function(problem) {
    if (has_teardown || is.null(request$hasty)) return()
    cat("end 1\n", file = Sys.getenv("MUTATE_STATUS"), append = TRUE)
    cat(problem, "\nmutate: done\n", sep = "\n")
    flush(stdout())
    tools::pskill(Sys.getpid(), tools::SIGKILL)
  }

  tracer <- function() {
    began <- 0
    in_file <- 0
    problem <- NULL
    now <- function() as.numeric(Sys.time())
    R6::R6Class(inherit = testthat::Reporter, public = list(
      start_reporter = function() if (!is.null(request$trace)) trace("loaded"),
      start_file = function(filename) in_file <<- now(),
      start_test = function(context, test) {
        depth <<- depth + 1L
        if (depth == 1L && !is.null(request$trace)) {
          trace("begin", current_file, test_name(test))
          began <<- now()
        }
      },
      end_test = function(context, test) {
        depth <<- depth - 1L
        if (depth == 0L && !is.null(request$trace)) {
          trace("end", sprintf("%f", now() - began))
          in_file <<- in_file + now() - began
        }
        if (depth == 0L && !is.null(problem)) hasten(problem)
      },
      # The code outside a file's tests counts as one more.
      end_file = function() {
        if (!is.null(request$trace)) {
          trace("begin", current_file, current_file)
          trace("end", sprintf("%f", max(0, now() - in_file)))
        }
        request$group <<- if (!is.null(request$group)) setdiff(request$group, current_file)
        if (identical(request$group, character())) hasten(problem)
      },
      add_result = function(context, test, result) {
        if (inherits(result, c("expectation_failure", "expectation_error"))) problem <<- c(problem, conditionMessage(result))
      },
      end_reporter = function() if (!is.null(request$trace)) note_packages()
    ))$new()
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

  setHook(packageEvent("testthat", "onLoad"), function(...) {
    is_test_wanted <- function(desc) is.null(request$test) || depth > 0L || test_name(desc) %in% request$test
    is_file_wanted <- function(path) {
      if (depth == 0L) current_file <<- basename(path)
      is.null(request$group) || current_file %in% request$group
    }
    prepend("test_that", bquote(if (!.(is_test_wanted)(desc)) return(invisible(TRUE))))
    prepend("test_one_file", bquote(if (!.(is_file_wanted)(path)) return(invisible())))
    options(mutate.reporter = tracer())
    if (!is_late) return(serve())
    preload()
    opened <- descriptors()
    has_served <- FALSE
    serve_once <- function(env) if (!has_served) {
      has_served <<- TRUE
      test_env <<- env
      # A connection that the package has opened would be shared by all children.
      serve(if (descriptors() > opened) list(is_known = FALSE) else survey_package())
    }
    # Setup files may make what teardown removes, so each child needs its own. Helpers that are not
    # a package's may load the code that is mutated.
    before_setup <- function(test_dir, env) {
      is_package <- isNamespaceLoaded("pkgload") && any(vapply(loadedNamespaces(), pkgload::is_dev_package, NA))
      has_teardown <<- !is_package || length(list.files(test_dir, "^(setup|teardown).*[.][Rr]$")) > 0L
      if (has_teardown) serve_once(env)
    }
    prepend("test_files_setup_state", bquote(.(before_setup)(test_dir, env)))
    prepend("test_one_file", bquote(.(serve_once)(env)))
  })
})
