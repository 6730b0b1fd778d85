# Curves through each subject's outcome weights, by nlme. It may fail on one that is singular.

library(nlme)
options(contrasts = c("contr.sum", "contr.poly"))
rows <- read.csv("weights.csv", na.strings = "", colClasses = c(subject = "factor"))
if (effects == "group") rows$group <- factor(rows$group, sort(unique(rows$group), method = "radix"))
curves <- list(
  exponential = weight ~ A * (1 - k)^(lag - 1),
  biased_exponential = weight ~ A * (1 - k)^(lag - 1) + gamma,
  hyperbolic = weight ~ A / (1 + k * (lag - 1)),
  biased_hyperbolic = weight ~ A / (1 + k * (lag - 1)) + gamma
)
fits <- list()
for (name in names(starts)) {
  gamma <- if (startsWith(name, "biased")) "+ gamma" else ""
  fixed <- as.formula(paste("A + k", gamma, "~", effects))
  random <- as.formula(paste("A", gamma, "~ 1"))
  fit <- try(nlme(curves[[name]], rows, fixed, random, groups = ~subject, start = starts[[name]]))
  if (inherits(fit, "try-error")) next
  fits[[name]] <- fit
  table <- summary(fit)$tTable
  if (jackknife) {
    without <- function(left) {
      others <- rows[rows$subject != left, ]
      fixef(nlme(curves[[name]], others, fixed, random, groups = ~subject, start = fixef(fit)))
    }
    each <- try(sapply(levels(rows$subject), without))
    n <- nlevels(rows$subject)
    table[, 2] <- if (inherits(each, "try-error")) NA else apply(each, 1, sd) * (n - 1) / sqrt(n)
    table[, 4] <- table[, 1] / table[, 2]
  }
  df <- nlevels(rows$subject) - max(1, nlevels(rows$group))
  cat("\n", name, "AIC", AIC(fit), "\n")
  print(cbind(table[, c(1, 2, 4)], p = 2 * pt(-abs(table[, 4]), df)))
}
