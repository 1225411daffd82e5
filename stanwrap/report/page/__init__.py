"""The HTML report, in the order of Kruschke's (2021) Bayesian Analysis Reporting Guidelines."""
