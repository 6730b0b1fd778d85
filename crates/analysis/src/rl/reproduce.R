# Wilcoxon tests on each subject's fitted Q-learning parameters.

rows <- read.csv("table.csv", na.strings = "", colClasses = c(group = "character"))
untied <- function(values) !anyDuplicated(values)
tests <- list()
for (name in intersect(c("alpha_0", "gamma_0"), names(rows))) {
  differences <- rows[[name]] - rows[[sub("0", "1", name)]]
  exact <- untied(c(0, abs(differences))) && nrow(rows) < 50
  tests[[paste(name, "against its twin")]] <- wilcox.test(differences, exact = exact, digits.rank = Inf)
}
groups <- sort(unique(rows$group), method = "radix")
for (pair in if (length(groups) > 1) combn(groups, 2, simplify = FALSE)) {
  for (name in names(rows)[-(1:2)]) {
    samples <- lapply(pair, function(group) rows[[name]][rows$group %in% group])
    exact <- untied(unlist(samples)) && max(lengths(samples)) < 50
    tests[[paste(name, "in", pair[1], "against", pair[2])]] <-
      wilcox.test(samples[[1]], samples[[2]], exact = exact, digits.rank = Inf)
  }
}
print(tests)
