# Finding and starting the mutate program.

# The package holds the program compressed. It is unpacked once in each session, and gets its name only when whole.
find_program <- function() {
  program <- file.path(tempdir(check = TRUE), "mutate-program")
  if (file.exists(program)) {
    return(program)
  }
  part <- tempfile()
  on.exit(unlink(part))
  # R reports damaged data and a full disk with no more than a warning.
  tryCatch(
    unpack(system.file("mutate.xz", package = "mutate", mustWork = TRUE), part),
    warning = function(problem) {
      stop("cannot unpack the mutate program: ", conditionMessage(problem), call. = FALSE)
    }
  )
  Sys.chmod(part, "700")
  file.rename(part, program)
  program
}

unpack <- function(from, to) {
  input <- xzfile(from, "rb")
  on.exit(close(input))
  output <- file(to, "wb")
  on.exit(close(output), add = TRUE)
  while (length(bytes <- readBin(input, "raw", 2^20)) > 0) {
    writeBin(bytes, output)
  }
}

# Runs the program in `folder` with its stdout in the file `output`, and returns its exit code and its notes.
# The notes are passed on as R's own messages, since RStudio and knitr may not show what a child process prints.
call_program <- function(arguments, folder, output) {
  # The tests get this session's R and libraries. R_TESTS is set under `R CMD check`, and would break them.
  variables <- c(
    paste0("PATH=", R.home("bin"), ":", Sys.getenv("PATH")),
    paste0("R_LIBS=", paste(.libPaths(), collapse = ":")),
    "R_TESTS="
  )
  # R_SESSION_TMPDIR differs in each session, which would keep a later one from resuming the run.
  command <- paste(shQuote(c("env", "-u", "R_SESSION_TMPDIR", variables, find_program(), arguments)), collapse = " ")
  log <- tempfile()
  file.create(log)
  start <- paste("(cd", shQuote(folder), "|| exit 2; exec", command, ") >", shQuote(output), "2>", shQuote(log))
  shell <- pipe(paste(start, "& echo $!; wait $!"), "r")
  pid <- as.integer(readLines(shell, n = 1))
  # If R is interrupted, the program must end too.
  on.exit({
    tools::pskill(pid, tools::SIGTERM)
    close(shell)
  })
  notes <- follow(log, pid)
  on.exit()
  # The upper byte of the status is the exit code.
  list(code = close(shell) %/% 256, notes = notes)
}

# Shows and returns the lines that are added to `log` until the process ends. R can be interrupted while it sleeps,
# which it cannot while it waits for a pipe.
follow <- function(log, pid) {
  input <- file(log, "r", blocking = FALSE)
  on.exit(close(input))
  notes <- character()
  repeat {
    is_running <- tools::pskill(pid, 0L)
    lines <- readLines(input, encoding = "UTF-8")
    for (line in lines) message(line)
    notes <- c(notes, lines)
    if (!is_running) {
      return(notes)
    }
    Sys.sleep(0.05)
  }
}
