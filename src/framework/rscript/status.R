# Each script that the command sources is a test. As under `R CMD check`, it has a process of its own.
source_alone <- function(file, ...) {
  if (is_in_test) return(base::source(file, ...))
  run <- function() {
    # A script may end itself, and pass if it does so with status 0.
    leave <- function(save = "no", status = 0L, ...) invokeRestart("leave", status)
    # A script may also ask whether it is being run, or sourced by another.
    depth <- function() {
      is_source <- vapply(seq_len(base::sys.nframe()), function(frame) identical(sys.function(frame), base::source), NA)
      if (sum(is_source) == 1L && identical(parent.frame(), globalenv())) 0L else base::sys.nframe() - 1L
    }
    list2env(list(q = leave, quit = leave, sys.nframe = depth), as.environment("Autoloads"))
    status <- withRestarts({ base::source(file, ...); 0L }, leave = identity)
    if (status != 0L) stop("it quit with status ", status)
    "passed"
  }
  invisible(run_file(file, function() {
    job <- parallel::mcparallel(run(), mc.set.seed = FALSE)
    outcome <- suppressWarnings(parallel::mccollect(job))[[1L]]
    list(checks = 1L, failure = if (!identical(outcome, "passed")) c(outcome, "its process died")[[1L]])
  }))
}

# What `.Rprofile` sources is no test, so this waits for the last step of R's start.
last_step <- .First.sys
assign(".First.sys", envir = baseenv(), function() {
  last_step()
  assign("source", source_alone, envir = as.environment("Autoloads"))
})
