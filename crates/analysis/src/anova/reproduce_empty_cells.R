# An analysis of variance with empty cells, and its contrasts, by lm on the observed values.

options(contrasts = c("contr.sum", "contr.poly"))
rows <- read.csv("table.csv", na.strings = "", colClasses = "character")
factors <- make.unique(c("subject", "value", names(rows)[-c(1, ncol(rows))]))[-(1:2)]
names(rows) <- c("subject", factors, "value")
rows$value <- as.numeric(rows$value)
for (name in c("subject", factors)) rows[[name]] <- factor(rows[[name]], unique(rows[[name]]))
between <- factors[seq_len(between_count)]
within <- setdiff(factors, between)

# Returns one factor with a level for each combination of the columns `names`.
cross <- function(table, names) {
  if (!length(names)) return(factor(rep("", nrow(table))))
  interaction(table[names], drop = TRUE, lex.order = TRUE)
}
list_subsets <- function(names) {
  unlist(lapply(0:length(names), combn, x = names, simplify = FALSE), recursive = FALSE)
}

# Returns the influence of each residual in `slice` on the sum of its subjects' least-squares means.
compute_influences <- function(slice) {
  slice <- droplevels(slice)
  observed <- unclass(table(slice[!is.na(slice$value), c("unit", "cell")]))
  shares <- observed / rowSums(observed)
  weights <- -solve(diag(colSums(observed)) - crossprod(observed, shares) + 1, colSums(shares))
  ifelse(is.na(slice$value), 0, (slice$value - slice$predicted) * weights[as.integer(slice$cell)])
}

# Returns each subject's least-squares mean over the within-subject factors that are not in `kept`.
# Each mean includes the subject's influence on its group's cell effects (the infinitesimal jackknife).
# The influences sum to 0 in a group, so they change only the error variance.
collapse <- function(kept) {
  if (length(kept) == length(within)) return(rows[!is.na(rows$value), ])
  unit <- cross(rows, c("subject", kept))
  labels <- rows[unit %in% unit[!is.na(rows$value)], ]
  data <- data.frame(
    value = labels$value, unit = cross(labels, c("subject", kept)), cell = cross(labels, factors)
  )
  # The model is overparameterised, and predict warns of that, but these predictions are estimable.
  data$predicted <- suppressWarnings(predict(lm(value ~ unit + cell, data), data))
  slices <- cross(labels, c(between, kept))
  influences <- unsplit(lapply(split(data, slices), compute_influences), slices)
  value <- data$predicted + ave(influences, data$unit, FUN = sum)
  aggregate(list(value = value), labels[c("subject", between, kept)], mean)
}

# Returns the type III test of each term whose within-subject factors are `kept`.
test_stratum <- function(kept) {
  means <- collapse(kept)
  # Subjects have fixed effects in every lower-order term, so the residual is subject by `kept`.
  units <- sprintf("cross(means, c('subject', kept[-%d]))", seq_along(kept))
  effects <- if (length(c(between, kept))) paste(c(between, kept), collapse = "*")
  fit <- lm(reformulate(c("1", effects, units), "value"), means)
  # The Greenhouse-Geisser epsilon, from the cross-products of the residuals.
  products <- crossprod(xtabs(residuals(fit) ~ means$subject + cross(means, kept)))
  epsilon <- sum(diag(products))^2 / (prod(vapply(means[kept], nlevels, 1) - 1) * sum(products^2))
  terms <- setdiff(sapply(list_subsets(between), function(names) paste(c(names, kept), collapse = ":")), "")
  weight <- nlevels(cross(rows, setdiff(within, kept)))
  error_ss <<- error_ss + weight * deviance(fit)
  if (!length(terms)) return(NULL)
  dropped <- drop1(fit, terms, test = "F")[terms, ]
  data.frame(
    `num Df` = epsilon * dropped$Df, `den Df` = epsilon * df.residual(fit), F = dropped$`F value`,
    SS = weight * dropped$`Sum of Sq`, epsilon, row.names = terms, check.names = FALSE
  )
}
error_ss <- 0
tests <- do.call(rbind, lapply(list_subsets(within), test_stratum))
tests$ges <- tests$SS / (tests$SS + error_ss)
tests$`Pr(>F)` <- pf(tests$F, tests$`num Df`, tests$`den Df`, lower.tail = FALSE)
print(tests, digits = 8)

# Returns the t test of the groups' mean values times `weights`, with the variance pooled over groups.
test_contrast <- function(scores, weights, contrast, at) {
  group <- factor(cross(scores, between), levels(cross(rows, between)))
  sizes <- tabulate(group, nlevels(group))
  df <- nrow(scores) - sum(sizes > 0)
  is_weighted <- weights != 0
  if (df < 1 || any(sizes[is_weighted] == 0)) return(NULL)
  variance <- sum((scores$value - ave(scores$value, group))^2) / df
  estimate <- sum((weights * tapply(scores$value, group, mean))[is_weighted])
  se <- sqrt(variance * sum((weights^2 / sizes)[is_weighted]))
  p <- if (se > 1e-12) 2 * pt(-abs(estimate / se), df) else NA
  data.frame(contrast = paste(contrast, collapse = " - "), at, estimate, SE = se, df, p.unadjusted = p)
}
groups <- rows[match(levels(cross(rows, between)), cross(rows, between)), between, drop = FALSE]

# Compares each pair of levels of the between-subject factor `name` in `scores`.
compare_between <- function(name, scores, at) {
  compare_pair <- function(pair) {
    signs <- (groups[[name]] == pair[1]) - (groups[[name]] == pair[2])
    test_contrast(scores, signs / sum(signs > 0), pair, at)
  }
  do.call(rbind, combn(levels(rows[[name]]), 2, compare_pair, simplify = FALSE))
}

# Compares each pair of levels of the within-subject factor `name`, in the subjects that have both.
compare_within <- function(name, means, weights, at) {
  compare_pair <- function(pair) {
    scores <- means[means[[name]] == pair[1], ]
    second <- means[means[[name]] == pair[2], ]
    scores$value <- scores$value - second$value[match(scores$subject, second$subject)]
    test_contrast(scores[!is.na(scores$value), ], weights, pair, at)
  }
  do.call(rbind, combn(levels(rows[[name]]), 2, compare_pair, simplify = FALSE))
}

# Each factor has two families for Holm's adjustment: its overall comparisons, and all its simple effects.
families <- list()
for (name in factors) {
  if (nlevels(rows[[name]]) > max_compared_levels) next
  if (name %in% between) {
    overall <- compare_between(name, collapse(NULL), "")
    cells <- levels(cross(rows, within))
    compare_at <- function(at) {
      compare_between(name, rows[cross(rows, within) == at & !is.na(rows$value), ], at)
    }
  } else {
    means <- collapse(name)
    cells <- levels(cross(rows, between))
    overall <- compare_within(name, means, rep(1 / length(cells), length(cells)), "")
    compare_at <- function(at) compare_within(name, means, as.numeric(cells == at), at)
  }
  families[[paste("Overall comparisons of", name)]] <- overall
  if (length(cells) > 1 && length(cells) <= max_compared_levels) {
    families[[paste("Simple effects of", name)]] <- do.call(rbind, lapply(cells, compare_at))
  }
}
for (title in names(families)) families[[title]]$p.value <- p.adjust(families[[title]]$p.unadjusted, "holm")
print(families)
