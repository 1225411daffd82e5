"""Bayesian analysis of paired and repeated-measures experiments."""

from stanwrap.batch import run_study
from stanwrap.comparison import bayes_factor, compare
from stanwrap.dependent.jzs import jzs_bayes_factor
from stanwrap.dependent.planning.stated import plan
from stanwrap.errors import StanwrapError, StanwrapWarning
from stanwrap.fitting import Fit, fit
from stanwrap.loading import load
from stanwrap.plotting import (
    plot_comparison,
    plot_density,
    plot_individuals,
    plot_multiverse,
    plot_plan,
    plot_sequential,
)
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
    "plan",
    "plot_comparison",
    "plot_density",
    "plot_individuals",
    "plot_multiverse",
    "plot_plan",
    "plot_sequential",
    "read_data",
    "run_study",
]
