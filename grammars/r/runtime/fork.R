# Forks on request: as the server, and as a trunk at its checkpoints. `docs/runtime.md` has the protocol.

# A test may have mocked any of these when a hook calls.
list2env(mget(c("cat", "file", "close", "readLines", "writeLines", "getwd", "setwd", "Sys.time"), baseenv()), environment())
folder <- Sys.getenv("MUTATE_SERVER")
runtime <- eval(parse(Sys.getenv("MUTATE_SWITCH_RUNTIME")), baseenv())
jit <- compiler::enableJIT(0L)
# The values of each word of the request that this process is serving.
request <- list()
ended <- 0L
clock <- 0
# The state of the random number generator when this process was forked. Without one, each fork seeds itself.
inherited_seed <- NULL
seed <- function() .GlobalEnv$.Random.seed
asks_for <- function(word) !is.null(request[[word]])
now <- function() as.numeric(Sys.time())

# R's own exit would take longer than most tests.
end_process <- function() {
  flush(stdout())
  tools::pskill(Sys.getpid(), tools::SIGKILL)
}

stop_tests <- function() {
  runtime$trace("stop")
  end_process()
}

# Returns only in a child. The server calls `prepare` before each fork.
serve <- function(prepare) {
  loadNamespace("parallel")
  unlink(tempdir(), recursive = TRUE)
  gc()
  answer_requests("server", prepare)
  tempdir(check = TRUE)
}

# A hook calls this when the project is loaded, and the first test is next.
tests_are_loaded <- function() {
  # Without this, each child would collect the garbage that loading has left, and so copy its pages.
  if (asks_for("trunk")) gc()
  reach_checkpoint()
}

test_begins <- function() {
  if (!asks_for("survey")) return()
  runtime$trace("begin")
  runtime$picks <- runtime$switches
}

test_fails <- function(name, message) {
  if (is.null(inherited_seed) || identical(inherited_seed, seed())) runtime$trace("independent")
  runtime$trace("fail", name)
  cat(sprintf("Failure in %s\n%s\n", name, message), file = "/dev/stderr")
  if (asks_for("quick")) end_process()
}

test_ends <- function(group, name, text = "") {
  ended <<- ended + 1L
  if (asks_for("trunk")) runtime$trace("end", sprintf("%f", now() - clock), group, name, text)
  if (asks_for("survey")) runtime$picks <- runtime$switches
  if (name %in% request$test) {
    request$test <<- setdiff(request$test, name)
    if (!length(request$test)) stop_tests()
  }
  reach_checkpoint()
}

reach_checkpoint <- function() {
  while (identical(request$until, sprintf("%d", ended))) {
    if (asks_for("trunk")) answer_requests("trunk") else stop_tests()
  }
  clock <<- now()
}

# Returns in a child, or in a trunk that is to go on.
answer_requests <- function(role, prepare = function() NULL) {
  here <- getwd()
  ask <- file(file.path(folder, paste0(role, ".ask")), "r", raw = TRUE)
  answers <- file(file.path(folder, paste0(role, ".answer")), "w", raw = TRUE)
  answer <- function(text) {
    writeLines(as.character(text), answers)
    flush(answers)
  }
  compiler::enableJIT(0L)
  flush(stdout())
  answer("ready")
  repeat {
    order <- readLines(ask, 1L)
    if (!length(order)) end_process()
    lines <- readLines(file.path(folder, "request"), encoding = "UTF-8")
    request <<- split(sub("^[a-z]+\t?", "", lines), sub("\t.*", "", lines))
    prepare()
    if (order == "resume" || fork(answer)) break
  }
  answer(Sys.getpid())
  close(ask)
  close(answers)
  # The folder that this process stands in may have been removed and made again.
  setwd(here)
  if (!asks_for("brief")) compiler::enableJIT(jit)
  inherited_seed <<- seed()
  runtime$reload()
}

# TRUE in the child. An orphan comes to the supervisor, which can then read its exit status.
fork <- function(answer) {
  is_child <- function() {
    process <- tryCatch(parallel:::mcfork(TRUE), error = function(error) answer("no"))
    inherits(process, "masterProcess")
  }
  if (!is_child()) return(FALSE)
  if (asks_for("orphan") && !is_child()) end_process()
  TRUE
}
