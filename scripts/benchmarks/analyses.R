# brms's side of analyses.py. It prints the seconds of a fit, without compiling, and the lowest
# bulk ESS among the quantities that stanwrap reports.
suppressPackageStartupMessages(library(brms))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[2])

if (arguments[1] == "mediation") {
  data$x <- data$lag - ave(data$lag, data$subj)
  data$m <- data$hr - ave(data$hr, data$subj)
  # Each person's own means are free, and their three paths are correlated.
  data$person <- factor(data$subj)
  model <- bf(hr ~ 0 + person + x + (0 + x | p | subj)) +
    bf(jop ~ 0 + person + x + m + (0 + x + m | p | subj)) + set_rescor(FALSE)
  reported <- function(d) {
    indirect <- d$b_hr_x * d$b_jop_m + d$cor_subj__hr_x__jop_m * d$sd_subj__hr_x * d$sd_subj__jop_m
    list(d$b_hr_x, d$b_jop_m, d$b_jop_x, indirect, indirect + d$b_jop_x)
  }
} else {
  data <- data[data$correct == 1, ]
  half <- ifelse(data$condition == "incongruent", 0.5, -0.5)
  data$first <- half * (data$session == 1)
  data$second <- half * (data$session == 2)
  data$visit <- interaction(data$subject, data$session)
  data$cell <- interaction(data$visit, data$condition)
  model <- bf(rt ~ 0 + visit + first + second + (0 + first + second | subject), sigma ~ (1 | cell))
  reported <- function(d) list(d$cor_subject__first__second)
}

fit <- function(draws) {
  brm(model, data, backend = "cmdstanr", chains = 4, cores = 2, warmup = draws, iter = 2 * draws,
      seed = 1, refresh = 0, silent = 2)
}
invisible(suppressMessages(suppressWarnings(fit(10))))
seconds <- system.time(result <- fit(1000))[["elapsed"]]
ess <- sapply(reported(as_draws_df(result)), function(x) posterior::ess_bulk(matrix(x, ncol = 4)))
cat(sprintf("[%f, %f]\n", seconds, min(ess)))
