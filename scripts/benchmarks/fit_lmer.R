# lme4's side of crossed.py. A point estimate has no ESS.
suppressPackageStartupMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
invisible(lmer(Reaction ~ Days + (Days | Subject), sleepstudy))
cat("ready\n")
flush(stdout())
seconds <- system.time(fit <- lmer(as.formula(arguments[2]), data))[["elapsed"]]
cat(sprintf("[%f, 0]\n", seconds))
