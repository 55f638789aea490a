\name{run}
\alias{run}
\title{Find the Bugs that Your Tests Would Miss}
\description{
  Plants one small bug at a time in copies of a project, and runs its tests.
  It prints which tests to write for the bugs that they miss.
}
\usage{
run(..., project = ".", view = interactive())
}
\arguments{
  \item{...}{Arguments for \command{mutate run}, one string for each word, such as
    \code{"R/outliers.R:10-20"} or \code{"--changed"}. Paths start at \code{project}.}
  \item{project}{The folder of the project. Most packages need no settings.}
  \item{view}{Whether to open the page of results, in the viewer if there is one, and else in the browser.}
}
\details{
  A missed gate, such as \code{"--min-score=80"}, is a warning. Bad settings,
  tests that fail with no mutation and failures of the system are errors.
}
\value{
  Invisibly, a data frame with one row for each mutant:
  \item{id}{The mutant's name, for \code{"--id"}.}
  \item{file, line, column, function}{Where it is.}
  \item{rule, original, replacement}{What it changes.}
  \item{status}{The verdict, such as \code{"killed"}, \code{"survived"} or \code{"uncovered"}.}
  \item{cause, hint}{Why the tests missed it and what to test, or \code{NA}.}

  The attribute \code{summary} is a list of the counts and scores, and
  \code{findings} is a list of the findings.
}
\examples{
\dontrun{
mutants <- mutate::run()
subset(mutants, status == "survived")

mutate::run("--changed", "--rule", "boundary")
}
}
