# Run by r.sh, in a copy of examples/r-bonus.

viewed <- NULL
options(viewer = function(page) viewed <<- page)
project <- getwd()
setwd(tempdir())
ending <- function(...) tryCatch(mutate::run(..., project = project), error = conditionMessage)

# A missed gate is a warning, and there is still a result.
warned <- NULL
printed <- capture.output(withCallingHandlers(
  mutants <- mutate::run("--rule", "boundary", "--min-score", 100, project = project, view = TRUE),
  warning = function(problem) warned <<- conditionMessage(problem)
))
survivor <- subset(mutants, status == "survived")
stopifnot(
  identical(survivor[c("file", "line", "original", "replacement")], data.frame(
    file = "bonus.R", line = 2L, original = ">", replacement = ">="
  )),
  attr(mutants, "summary")$survived == 1,
  any(grepl("bonus.R:2", printed, fixed = TRUE)),
  any(grepl(survivor$id, readLines(viewed, warn = FALSE), fixed = TRUE)),
  grepl("gate", warned)
)

# A run with no mutants has the same columns.
none <- ending("bonus.R:1", "--rule", "boundary")
stopifnot(identical(nrow(none), 0L), identical(lapply(none, class), lapply(mutants, class)))

odd <- "it's \"no\" $file"
stopifnot(grepl("exit code 2", ending(odd)), grepl(odd, ending(odd), fixed = TRUE))
stopifnot(grepl("exit code 3", ending("--test", "false")))

# A damaged program is an error, and nothing of it is left to run.
program <- file.path(tempdir(), "mutate-program")
packed <- system.file("mutate.xz", package = "mutate")
stopifnot(file.remove(program))
writeBin(readBin(packed, "raw", 100000), packed)
stopifnot(grepl("cannot unpack", ending()), !file.exists(program))
