# Runs an R script that Operant wrote, in the current folder, and prints what it found as JSON.

found <- new.env()
invisible(capture.output(suppressMessages(source(commandArgs(TRUE)[1], found))))

mixed <- function(log_lik, table) {
  list(log_lik = log_lik, fixed = data.frame(term = rownames(table), estimate = table[, 1], se = table[, 2]))
}
glmm <- function() {
  rows <- found$rows
  pooling <- if (is.null(rows$choice)) 0 else sum(lchoose(rows$choice + rows$other, rows$choice))
  grids <- Filter(function(grid) "group" %in% names(grid@levels), found$means)
  means <- lapply(found$means, function(grid) summary(grid, type = "link")$emmean)
  contrasts <- lapply(grids, function(grid) summary(pairs(grid, simple = "group"))$t.ratio)
  c(
    mixed(as.numeric(logLik(found$fit)) - pooling, found$fixed),
    list(means = sort(unlist(means)), contrasts = sort(unlist(contrasts))),
    if (!is.null(rows$lag1)) list(weights = unname(as.matrix(coef(found$fit)$subject[-1])))
  )
}
get_curve_coefficients <- function(fit) {
  if (!found$jackknife) {
    return(summary(fit)$tTable)
  }
  # decay.R retains only its last curve's jackknife standard errors.
  stopifnot(length(found$fits) == 1)
  found$table
}
p_values <- function() {
  list(
    paired = I(unname(sapply(found$paired, function(test) test$p.value))),
    anova = I(unname(sapply(found$across, function(table) table$`Pr(>F)`[1]))),
    regression = I(unname(sapply(found$delay, function(line) coef(line)[2, 4])))
  )
}

get_anova_results <- function(table) {
  holm <- unlist(lapply(found$families, function(family) family$p.value), use.names = FALSE)
  df <- cbind(table$`num Df`, table$`den Df`)
  list(term = rownames(table), f = table$F, df = df, p = table$`Pr(>F)`, ges = table$ges, holm = holm)
}

result <- if (!is.null(found$between_count)) {
  get_anova_results(found$tests)
} else if (!is.null(found$curves)) {
  lapply(found$fits, function(fit) mixed(as.numeric(logLik(fit)), get_curve_coefficients(fit)))
} else if (!is.null(found$control)) {
  glmm()
} else if (!is.null(found$tests)) {
  unname(lapply(found$tests, function(test) list(statistic = unname(test$statistic), p = test$p.value)))
} else if (!is.null(found$across)) {
  p_values()
} else {
  lapply(found$fits, function(table) as.list(table["rss", ]))
}
cat(jsonlite::toJSON(result, auto_unbox = TRUE, digits = NA))
