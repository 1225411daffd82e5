"""Bayesian analysis of paired and repeated-measures experiments."""

from stanwrap.comparison import bayes_factor, compare
from stanwrap.dependent.jzs import jzs_bayes_factor
from stanwrap.errors import StanwrapError, StanwrapWarning
from stanwrap.fitting import Fit, fit, load
from stanwrap.posterior.intervals import hpdi
from stanwrap.result import Result, dependent_test
from stanwrap.tables.examples import example
from stanwrap.tables.read import read_data

__all__ = [
    "Fit",
    "Result",
    "StanwrapError",
    "StanwrapWarning",
    "bayes_factor",
    "compare",
    "dependent_test",
    "example",
    "fit",
    "hpdi",
    "jzs_bayes_factor",
    "load",
    "read_data",
]
