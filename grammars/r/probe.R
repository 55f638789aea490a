# Evaluates to the function that records the first time that each probe is passed.
# Called with no probe, it forgets them, so that each test has its own first times.
local({
  seen <- logical(@{units})
  probe <- function(unit) {
    if (missing(unit)) {
      seen[] <<- FALSE
    } else if (!seen[[unit + 1L]]) {
      seen[[unit + 1L]] <<- TRUE
      cat(sprintf("%d\n", unit), file = @{trace}, append = TRUE)
    }
  }
  options(mutate.probe = probe)
  probe
})
