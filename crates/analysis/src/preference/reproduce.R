# Tests on logit preference. Sessions with every response on one option are already corrected.

rows <- read.csv("table.csv", na.strings = "", colClasses = c(subject = "factor", group = "factor"))
rows$logit <- qlogis(rows$preference)
varies <- function(values) length(unique(na.omit(values))) > 1
across <- delay <- paired <- list()
for (occasion in unique(rows$occasion)) {
  own <- rows[rows$occasion == occasion, ]
  if (varies(own$group)) across[[occasion]] <- anova(lm(logit ~ group, own))
  if (varies(own$delay)) delay[[occasion]] <- summary(lm(logit ~ delay, own))
}
numbers <- sort(unique(rows$test))
for (index in seq_along(numbers)[-1]) {
  both <- merge(subset(rows, test == numbers[index]), subset(rows, test == numbers[index - 1]), "subject")
  changes <- both$logit.x - both$logit.y
  if (varies(changes)) paired[[paste("change to test", numbers[index])]] <- t.test(changes)
}
print(list(paired = paired, across = across, delay = delay))
