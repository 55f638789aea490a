# The package's one function, which man/run.Rd describes.

run <- function(..., project = ".", view = interactive()) {
  arguments <- c(...)
  if (any(nzchar(names(arguments)))) {
    stop("write flags as on the command line, such as run(\"--rule\", \"boundary\")", call. = FALSE)
  }
  project <- normalizePath(project, mustWork = TRUE)
  # RStudio's viewer shows only pages that are in the session's temporary folder.
  folder <- tempfile("mutate-", tempdir(check = TRUE))
  dir.create(folder)
  json <- file.path(folder, "result.json")
  text <- file.path(folder, "findings.txt")
  page <- file.path(folder, "index.html")

  reports <- c("--format", "json", "--logger-text", text, "--logger-html", page)
  ended <- call_program(c("run", reports, arguments), project, json)
  if (ended$code > 1) {
    cause <- ended$notes[cumsum(startsWith(ended$notes, "error")) > 0]
    stop(paste(c(paste("mutate ended with exit code", ended$code), cause), collapse = "\n"), call. = FALSE)
  }

  writeLines(readLines(text, encoding = "UTF-8"))
  if (view) {
    getOption("viewer", utils::browseURL)(page)
  }
  if (ended$code == 1) {
    warning("mutate: a gate was missed", call. = FALSE)
  }
  invisible(as_data_frame(jsonlite::read_json(json)))
}

# The columns and their types are the same for every run, even one with no mutants.
as_data_frame <- function(result) {
  column <- function(name, absent) {
    vapply(result$mutants, function(mutant) if (is.null(mutant[[name]])) absent else mutant[[name]], absent)
  }
  text <- NA_character_
  columns <- list(
    id = text, file = text, line = NA_integer_, column = NA_integer_, `function` = text, rule = text,
    original = text, replacement = text, status = text, cause = text, hint = text
  )
  mutants <- data.frame(Map(column, names(columns), columns), check.names = FALSE)
  structure(mutants, summary = result$summary, findings = result$findings)
}
