"""Tuning the joint engine to a posterior: its origin and scale, and the nodes that Stan sees."""

import numpy as np

from stanwrap.base.errors import StanError
from stanwrap.engines.joint.cells import Cells
from stanwrap.engines.joint.compression import CHECK_DRAWS, compressed
from stanwrap.engines.joint.engine import JointEngine
from stanwrap.engines.joint.unknowns import Unknowns
from stanwrap.model.model import Model
from stanwrap.numerics.arrays import Floats
from stanwrap.stan import run

_MAX_ROUNDS = 6
_NEAR_ENOUGH = 1.0  # posterior sds that the mode may lie from the origin


def centred_engine(model: Model) -> JointEngine:
    """Centred on the mode, with nodes for rows where that saves time."""
    engine = centred(JointEngine(model, cells=compressed(Cells(Unknowns(model)))))
    if engine.cells is engine.cells.exact:
        return engine
    rng = np.random.default_rng(0)
    around = engine.values(rng.standard_normal((CHECK_DRAWS, engine.size)), rng)
    [origin] = engine.values(np.zeros((1, engine.size)), rng)
    return centred(JointEngine(model, origin, compressed(engine.cells, around)))


def engine_around(model: Model, values: Floats, cells: Cells | None = None) -> JointEngine:
    """Centred on these draws of the posterior, with nodes that suit them. Stan is not needed."""
    cells = compressed(cells or Cells(Unknowns(model)), values)
    return JointEngine(model, values.mean(axis=0), cells)


def centred(engine: JointEngine) -> JointEngine:
    """With its origin at the mode that Stan's optimizer finds.

    The effects are scaled by their conditional sds, so that with the Jacobian the mode is near that
    of the marginal posterior, not at a group sd of zero. Each round improves that scaling.
    """
    rng = np.random.default_rng(0)
    for _ in range(_MAX_ROUNDS):
        try:
            position = run.rough_mode(engine.program, np.zeros(engine.size))
        except StanError:  # the scale only affects speed; a real fault will show in the fit itself
            break
        engine = JointEngine(engine.model, engine.values(position[None], rng)[0], engine.cells)
        if np.abs(position).max() < _NEAR_ENOUGH:
            break
    return engine
