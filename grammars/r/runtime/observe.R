# Reports samples of the values that pass through it, and calls no method of any. `docs/runtime.md` has the rules.
# It is evaluated in the environment of the switch runtime. Instrumented code puts a value in `incoming`, and then calls.
incoming <- NULL
# The left operands whose right ones are being evaluated, each with its unit.
waiting <- list()
# For each unit: its distinct samples while they are few, and for each order the records of the operands' distance.
points <- list()
few <- 16L
many <- 2000L

take <- function() {
  value <- incoming
  incoming <<- NULL
  value
}

left <- function(unit) {
  value <- take()
  waiting[[length(waiting) + 1L]] <<- list(unit, value)
  value
}

right <- function(unit) {
  value <- take()
  # An error may have left operands that will never have a partner.
  while (length(waiting)) {
    last <- waiting[[length(waiting)]]
    waiting[[length(waiting)]] <<- NULL
    if (last[[1L]] == unit) {
      report_pairs(unit, last[[2L]], value)
      break
    }
  }
  value
}

condition <- function(unit) {
  value <- take()
  if (is_plain(value) && length(value) == 1L) {
    truth <- as.logical(value)
    report(unit, truth, value, as.numeric(truth))
  } else {
    report(unit, list(), NULL, NA)
  }
  value
}

returned <- function(unit, result) {
  value <- result$value
  is_scalar <- is.null(value) || is_plain(value) && length(value) == 1L
  report(unit, if (is_scalar) value else list(), NULL, NA)
  if (result$visible) value else invisible(value)
}

# A value with a class would have its methods called by almost anything.
is_plain <- function(value) !is.object(value) && (is.numeric(value) || is.logical(value) || is.character(value))

# Of two vectors, this reports the first pairs of elements, and those that may be records.
report_pairs <- function(unit, one, other) {
  if (!is_plain(one) || !is_plain(other)) return(report(unit, list(), list(), NA))
  if (!length(one) || !length(other)) return()
  count <- max(length(one), length(other))
  one <- rep_len(one, count)
  other <- rep_len(other, count)
  gaps <- if (is.character(one) || is.character(other)) rep_len(NA, count) else as.numeric(one) - as.numeric(other)
  chosen <- seq_len(min(count, few + 1L))
  if (count > few + 1L) {
    nearest <- function(is_kept) which.min(replace(abs(gaps), !is_kept, NA))
    kinds <- match(TRUE, is.na(gaps) & !is.na(one) & !is.na(other))
    extremes <- c(which.min(gaps), which.max(gaps), nearest(gaps < 0), nearest(gaps > 0), match(TRUE, one == other))
    chosen <- c(chosen, extremes[!is.na(extremes)], kinds[!is.na(kinds)])
    if (any(one != one[[1L]] | other != other[[1L]], na.rm = TRUE)) trace("value", sprintf("%d", unit), "")
  }
  for (index in chosen) report(unit, one[[index]], other[[index]], gaps[[index]])
}

report <- function(unit, one, other, gap) {
  point <- if (unit < length(points)) points[[unit + 1L]]
  if (is.null(point)) point <- list(samples = character(), nearest = rep(Inf, 6L), farthest = rep(-1, 6L), records = 0L)
  order <- if (!is.na(gap)) sign(gap) + 2 else if (anyNA(one) || anyNA(other)) 4 else if (identical(one, other)) 5 else 6
  gap <- if (is.na(gap)) 0 else abs(gap)
  is_record <- gap < point$nearest[[order]] || gap > point$farthest[[order]]
  known <- length(point$samples)
  if (!is_record && known > few) return()
  sample <- paste(encode(one), encode(other))
  if (!is_record && sample %in% point$samples) return()
  if (is_record) {
    point$records <- point$records + 1L
    slack <- if (point$records > many) 1.0625 else 1
    point$nearest[[order]] <- min(point$nearest[[order]], gap / slack)
    point$farthest[[order]] <- max(point$farthest[[order]], gap * slack)
  }
  if (known <= few) point$samples <- c(point$samples, sample)
  points[[unit + 1L]] <<- point
  trace("value", sprintf("%d", unit), c(sample, if (known == few) ""))
}

encode <- function(value) {
  hex <- function(kind, bytes) paste(c(kind, as.character(bytes)), collapse = "")
  if (is.null(value)) return("z")
  if (is.list(value)) return("o")
  if (is.na(value) && !is.nan(value)) return("n")
  if (is.logical(value)) return(if (value) "b01" else "b00")
  if (!is.character(value)) return(hex("f", writeBin(as.numeric(value), raw())))
  bytes <- charToRaw(enc2utf8(value))
  hex("s", bytes[seq_len(min(length(bytes), 64L))])
}
