"""Bayesian analysis of paired and repeated-measures experiments."""

from stanwrap.errors import StanwrapError, StanwrapWarning

__all__ = ["StanwrapError", "StanwrapWarning"]
