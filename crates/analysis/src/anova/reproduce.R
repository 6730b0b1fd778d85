# An analysis of variance and its contrasts, by afex and emmeans.

rows <- read.csv("table.csv", na.strings = "", colClasses = "character")
factors <- make.unique(c("subject", "value", names(rows)[-c(1, ncol(rows))]))[-(1:2)]
names(rows) <- c("subject", factors, "value")
rows$value <- as.numeric(rows$value)
for (name in c("subject", factors)) rows[[name]] <- factor(rows[[name]], unique(rows[[name]]))
between <- factors[seq_len(between_count)]
within <- setdiff(factors, between)

null_if_empty <- function(names) if (length(names)) names
fit <- afex::aov_ez(
  "subject", "value", rows,
  between = null_if_empty(between), within = null_if_empty(within)
)
tests <- fit$anova_table
print(tests, digits = 8)

# Each factor has two families for Holm's adjustment: its overall comparisons, and all its simple effects.
# `by = NULL` joins the cells into one family; otherwise emmeans would adjust within each cell.
compare_levels <- function(name, by) {
  means <- emmeans::emmeans(fit, name, by = by, model = "multivariate")
  summary(pairs(means), by = NULL, adjust = "holm")
}
families <- list()
for (name in factors) {
  if (nlevels(rows[[name]]) > max_compared_levels) next
  families[[paste("Overall comparisons of", name)]] <- compare_levels(name, NULL)
  others <- if (name %in% between) within else between
  if (length(others) && nrow(unique(rows[others])) <= max_compared_levels) {
    families[[paste("Simple effects of", name)]] <- compare_levels(name, rev(others))
  }
}
print(families)
