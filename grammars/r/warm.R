# Forks a child for each mutant, which goes on with the user's command. An early parent forks as soon as
# testthat is loaded. A late one forks when the package is loaded too, and edits it in memory.

folder <- Sys.getenv("MUTATE_WARM")
is_late <- nzchar(Sys.getenv("MUTATE_LATE"))
jit <- compiler::enableJIT(0L)
request <- list()
current_file <- ""
current_code <- NULL
depth <- 0L
has_teardown <- TRUE
test_env <- NULL
file_env <- NULL
descriptors <- function() length(list.files("/dev/fd"))
test_name <- function(test) gsub("[\r\n\t]", " ", paste(c(current_file, test), collapse = ": "))
die <- function() tools::pskill(Sys.getpid(), tools::SIGKILL)

# Returns only in a child.
serve <- function(package = NULL) {
  force(package)
  # A child that reads on in an open file, such as a long script, moves the position for all. R cannot put it back.
  open_files <- list.files("/proc/self/fd")
  open_files <- open_files[grepl("^/(?!dev/|proc/)", Sys.readlink(file.path("/proc/self/fd", open_files)), perl = TRUE)]
  positions <- function() lapply(file.path("/proc/self/fdinfo", open_files), readLines, n = 1L)
  at_first <- positions()
  ask <- file(file.path(folder, "ask"), "r", raw = TRUE)
  answers <- file(file.path(folder, "answer"), "w", raw = TRUE)
  say <- function(text) {
    writeLines(as.character(text), answers)
    flush(answers)
  }
  here <- getwd()
  fork <- function() {
    child <- parallel:::mcfork(TRUE)
    if (!inherits(child, "masterProcess")) child$pid
  }
  loadNamespace("parallel")
  is_preloaded <- is_late
  unlink(tempdir(), recursive = TRUE)
  gc()
  say("ready")
  while (length(readLines(ask, 1L))) {
    lines <- readLines(file.path(folder, "request"), encoding = "UTF-8")
    request <<- split(sub("^[a-z]+\t", "", lines), sub("\t.*", "", lines))
    is_preloaded <- is_preloaded || is.null(request$survey) && preload()
    can_swap <- is_late && is.list(package) && !(package$is_package && !is.null(request$loading))
    edits <- if (!is_late) list() else if (can_swap) try(edits_for(package, request$file), silent = TRUE)
    if (!is.list(edits) || !identical(positions(), at_first)) {
      say("no")
    } else if (length(first <- fork())) {
      if (!is.null(request$hasty)) say(first)
    } else {
      if (is.null(request$hasty) && length(child <- fork())) {
        # Orphaned, the child comes to the supervisor, which reads its exit status.
        say(child)
        die()
      }
      close(ask)
      close(answers)
      # A mutant may have deleted the folder that the parent stands in.
      setwd(here)
      tempdir(check = TRUE)
      if (is.null(request$brief)) compiler::enableJIT(jit)
      return(lapply(edits, function(edit) edit()))
    }
  }
  die()
}

trace <- function(...) {
  cat(sprintf("%s\n", c(...)), sep = "", file = request$trace, append = TRUE)
  if (!is.null(getOption("mutate.probe"))) getOption("mutate.probe")()
}

# A summary and R's own exit take longer than most tests.
hasten <- function() {
  if (has_teardown || is.null(request$hasty)) return()
  cat("end 1\n", file = Sys.getenv("MUTATE_STATUS"), append = TRUE)
  flush(stdout())
  die()
}

# Writes the trace, and ends a hasty child as soon as its verdict is known.
tracer <- function() {
  began <- 0
  in_file <- 0
  problems <- NULL
  now <- function() as.numeric(Sys.time())
  state <- function() {
    if (is.null(request$survey)) return(NULL)
    spaces <- if (isNamespaceLoaded("pkgload")) lapply(Filter(pkgload::is_dev_package, loadedNamespaces()), asNamespace)
    read_state(c(globalenv(), spaces, test_env, file_env))
  }
  before_file <- before_test <- by_tests <- NULL
  R6::R6Class(inherit = testthat::Reporter, public = list(
    start_reporter = function() if (!is.null(request$trace)) trace("loaded"),
    start_file = function(filename) {
      file_env <<- by_tests <<- NULL
      before_file <<- state()
      in_file <<- now()
    },
    start_test = function(context, test) {
      depth <<- depth + 1L
      if (depth == 1L && !is.null(request$trace)) {
        arrived <- now()
        text <- if (!is.null(request$survey)) encodeString(paste(deparse(current_code, nlines = 100L), collapse = " "))
        trace(paste("begin", current_file, test_name(test), sep = "\t"), sprintf("text\t%s", text))
        before_test <<- state()
        began <<- now()
        in_file <<- in_file + began - arrived
      }
    },
    end_test = function(context, test) {
      depth <<- depth - 1L
      if (depth == 0L && !is.null(request$trace)) {
        seconds <- now() - began
        changes <- state_changes(before_test, state())
        by_tests <<- c(by_tests, changes)
        trace(changes, sprintf("end\t%f", seconds))
        in_file <<- in_file + now() - began
      }
      if (depth == 0L && !is.null(problems)) hasten()
    },
    # The code outside a file's tests counts as one more.
    end_file = function() {
      if (!is.null(request$trace)) {
        seconds <- max(0, now() - in_file)
        changes <- setdiff(state_changes(before_file, state()), by_tests)
        trace(paste("begin", current_file, current_file, sep = "\t"), changes, sprintf("end\t%f", seconds))
      }
      request$group <<- if (!is.null(request$group)) setdiff(request$group, current_file)
      if (identical(request$group, character())) hasten()
    },
    add_result = function(context, test, result) {
      if (!inherits(result, c("expectation_failure", "expectation_error"))) return()
      problems <<- c(problems, conditionMessage(result))
      cat(sprintf("Failure in %s\n%s\n", test_name(test), conditionMessage(result)))
    },
    end_reporter = function() if (!is.null(request$survey)) note_packages()
  ))$new()
}

# Reporters take a third of the time. Nobody watches the progress, and a late child's results go unread.
idle_reporters <- function() {
  mentions_snapshots <- function(file) any(grepl("snapshot|doppelganger", readLines(file, warn = FALSE), useBytes = TRUE))
  is_snapshotting <- !is_late || dir.exists("_snaps") || any(vapply(list.files(".", "[.][Rr]$"), mentions_snapshots, NA))
  c("ProgressReporter", "CheckReporter", if (is_late) "ListReporter", if (!is_snapshotting && !has_teardown) "SnapshotReporter")
}

without <- function(reporters, classes) {
  for (one in reporters) if (inherits(one, "MultiReporter")) one$reporters <- without(one$reporters, classes)
  Filter(function(one) !class(one)[[1L]] %in% classes, reporters)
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
  is_test_wanted <- function(desc, code, env) {
    if (depth > 0L) return(TRUE)
    current_code <<- code
    file_env <<- env
    is.null(request$test) || test_name(desc) %in% request$test
  }
  is_file_wanted <- function(path, env) {
    if (depth > 0L) return(TRUE)
    current_file <<- basename(path)
    test_env <<- env
    is.null(request$group) || current_file %in% request$group
  }
  prepend("test_that", bquote(if (!.(is_test_wanted)(desc, substitute(code), parent.frame())) return(invisible(TRUE))))
  prepend("test_one_file", bquote(if (!.(is_file_wanted)(path, env)) return(invisible())))
  ours <- tracer()
  options(mutate.reporters = function(all) c(without(all, idle_reporters()), ours))
  if (!is_late) return(serve())
  preload()
  omit_backtraces()
  if (requireNamespace("pkgload", quietly = TRUE)) keep_loaded_code()
  opened <- descriptors()
  has_served <- FALSE
  serve_once <- function() if (!has_served) {
    has_served <<- TRUE
    # A connection that the package has opened would be shared by all children.
    serve(if (descriptors() <= opened) try(survey_package(), silent = TRUE))
  }
  # Setup files may make what teardown removes, so each child needs its own. Helpers that are not
  # a package's may load the code that is mutated.
  before_setup <- function(test_dir) {
    is_package <- isNamespaceLoaded("pkgload") && any(vapply(loadedNamespaces(), pkgload::is_dev_package, NA))
    has_teardown <<- !is_package || length(list.files(test_dir, "^(setup|teardown).*[.][Rr]$")) > 0L
    if (has_teardown) serve_once()
  }
  prepend("test_files_setup_state", bquote(.(before_setup)(test_dir)))
  prepend("test_one_file", bquote(.(serve_once)()))
})
