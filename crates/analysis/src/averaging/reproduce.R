# Dynamic averaging by least squares on mean preference. A day without rates teaches nothing.

rows <- read.csv("table.csv", na.strings = "", colClasses = c(series = "factor"))
models <- list(
  twr = list(weight = function(age, p) 1 / age, range = c(0, 0)),
  stwr = list(weight = function(age, p) age^-p, range = c(0, 10)),
  ewma = list(weight = function(age, p) (1 - p)^(age - 1), range = c(0.001, 0.999))
)
fit <- function(model, days) {
  paid <- days[which(days$rate_a + days$rate_b > 0), ]
  scored <- days[!is.na(days$preference) & days$day >= min(paid$day), ]
  ages <- outer(scored$day, paid$day, "-") + 1
  rss <- function(p) {
    values <- ifelse(ages >= 1, model$weight(ages, p), 0) %*% cbind(paid$rate_a, paid$rate_b)
    sum((values[, 1] / rowSums(values) - scored$preference)^2)
  }
  grid <- seq(model$range[1], model$range[2], length.out = 10001)
  best <- grid[which.min(sapply(grid, rss))]
  n <- nrow(scored)
  c(parameter = best, rss = rss(best), aic = n * log(rss(best) / n) + 2 * (diff(model$range) > 0))
}
fits <- lapply(split(rows, rows$series), function(days) sapply(models, fit, days))
print(fits)
