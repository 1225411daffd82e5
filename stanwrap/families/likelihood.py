"""A model's likelihood, row by row."""

import numpy as np

from stanwrap.arrays import Floats, chunks
from stanwrap.families import FAMILIES
from stanwrap.model.model import Model
from stanwrap.model.predictors import arguments_of


def row_log_likelihood(model: Model, values: Floats, rows: slice) -> Floats:
    """Shaped (draws, rows). An argument outside its range, such as a negative sigma, gives -inf."""
    with np.errstate(all="ignore"):
        arguments = arguments_of(model, values, model.data.iloc[rows])
        density = FAMILIES[model.family].log_density(model.y[rows], arguments, model.outcome)
    return np.where(np.isnan(density), -np.inf, density)


def log_likelihood(model: Model, values: Floats) -> Floats:
    total = np.zeros(len(values))
    for rows in chunks(len(model.data), len(values)):
        total += row_log_likelihood(model, values, rows).sum(axis=1)
    return total
