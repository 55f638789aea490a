Account <- R6Class("Account", public = list(
  limit = 5,
  over = function(x) x > self$limit
))
Account$set("public", "half", function() self$limit / 2)
ci <- function(x, level = 0.95) t.test(x * 0.5, conf.level = level, alternative = "less")
