# brms's side of peers.py.
suppressPackageStartupMessages(library(brms))
arguments <- as.list(commandArgs(trailingOnly = TRUE))
names(arguments) <- c("chains", "path", "formula", "family", "repeats")
data <- read.csv(arguments$path)
family <- if (arguments$family == "ordinal") "cumulative" else arguments$family

fit <- function(draws, seed) {
  brm(as.formula(arguments$formula), data, family = family, backend = "cmdstanr",
      chains = as.integer(arguments$chains), cores = 2, warmup = draws, iter = 2 * draws,
      seed = seed, refresh = 0, silent = 2)
}

invisible(suppressMessages(suppressWarnings(fit(10, 0))))
cat("ready\n")
flush(stdout())
for (seed in seq_len(as.integer(arguments$repeats))) {
  seconds <- system.time(result <- fit(1000, seed))[["elapsed"]]
  wanted <- grep("^(b_|sd_|cor_|sigma$|beta$)", variables(result), value = TRUE)
  ess <- posterior::summarise_draws(as_draws_array(result, variable = wanted), "ess_bulk")
  cat(sprintf("[%f, %f]\n", seconds, min(ess$ess_bulk)))
}
