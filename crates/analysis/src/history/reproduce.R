# The outcome-history model, by lme4. It takes many minutes on a whole study.

library(lme4)
rows <- read.csv("table.csv", na.strings = "", colClasses = c(subject = "factor"))
control <- glmerControl("bobyqa", optCtrl = list(maxfun = 1e5), calc.derivs = FALSE)
fit <- glmer(model, rows, binomial, control)
fixed <- coef(summary(fit))[, 1:3]
print(logLik(fit))
print(cbind(fixed, p = 2 * pt(-abs(fixed[, 3]), nlevels(rows$subject) - 1)))
print(coef(fit)$subject)
