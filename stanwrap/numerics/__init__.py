"""Numerical tools that know nothing of models: arrays, R-hat and ESS, importance weights."""
