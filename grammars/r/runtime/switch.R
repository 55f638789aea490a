# Tells instrumented code which arm to run, and records what it runs. `docs/runtime.md` has the protocol.
# It evaluates to its own environment, which it leaves where all code can find it and no test looks.
local({
  # A test may mock any of these for a while.
  list2env(mget(c("file", "close", "readBin", "writeBin", "paste", "paste0", "sprintf"), baseenv()), environment())

  # Reads the switches and the limits again, and forgets all passes so far.
  reload <- function() {
    switches <<- readBin(@{switches}, "integer", @{units}, size = 2L, signed = FALSE)
    limits <<- readBin(@{limits}, "double", @{counters})
    picks <<- switches
    fuel <<- granted <<- numeric(@{counters})
  }
  switches <- picks <- limits <- fuel <- granted <- NULL

  # A test may have diverted R's output, or changed how text is encoded.
  append <- function(path, lines) {
    connection <- file(path, "ab")
    writeBin(charToRaw(paste0(enc2utf8(lines), "\n", collapse = "")), connection)
    close(connection)
  }
  trace <- function(...) append(@{trace}, paste(..., sep = "\t"))

  pick <- function(unit) {
    pick <- picks[[unit + 1L]]
    if (pick) return(pick)
    trace(sprintf("%d", unit))
    picks[[unit + 1L]] <<- 1L
  }

  count <- function(counter) {
    if ((fuel[[counter + 1L]] <<- fuel[[counter + 1L]] - 1) < 0) grant(counter + 1L)
  }

  # A counter's first grant is its limit. Each later one is reported, and is a quarter of all before it.
  grant <- function(index) {
    passes <- if (granted[[index]] == 0) limits[[index]] else 0
    if (passes == 0) {
      passes <- granted[[index]] %/% 4 + 1
      append(@{overruns}, sprintf("%d %.0f", index - 1L, passes))
    }
    granted[[index]] <<- granted[[index]] + passes
    fuel[[index]] <<- passes - 1
  }

  eval(parse(@{observer}))
  reload()
  assign(".mutate", environment(), envir = .AutoloadEnv)
})
