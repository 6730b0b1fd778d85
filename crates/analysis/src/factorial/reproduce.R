# A mixed model, its marginal means and their contrasts, by lme4 and emmeans.

library(lme4)
options(contrasts = c("contr.sum", "contr.poly"))
rows <- read.csv("table.csv", na.strings = "", colClasses = c(subject = "factor"))
for (name in intersect(c("group", "condition", "previous", "outcome"), names(rows))) {
  rows[[name]] <- factor(rows[[name]], sort(unique(rows[[name]]), method = "radix"))
}
at <- list()
if ("probability" %in% names(rows)) {
  rows$probability <- rows$probability - 0.5
  at$probability <- sort(unique(rows$probability))
}

# The gamma model's standard errors need the Hessian. The binomial's do not.
control <- glmerControl("bobyqa", optCtrl = list(maxfun = 1e5), calc.derivs = family$family == "Gamma")
fit <- glmer(model, rows, family, control)
fixed <- coef(summary(fit))[, 1:3, drop = FALSE]
print(logLik(fit))
print(cbind(fixed, p = 2 * pt(-abs(fixed[, 3]), df)))

means <- lapply(views, function(view) emmeans::emmeans(fit, view, at = at, df = df))
for (grid in means) {
  print(summary(grid, type = "response"))
  print(pairs(grid, simple = "each", adjust = "none"))
}
