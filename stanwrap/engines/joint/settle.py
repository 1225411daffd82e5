"""Moving the joint engine's origin and scale to the posterior, with Stan's optimizer."""

import numpy as np

from stanwrap.engines.joint.engine import JointEngine
from stanwrap.errors import StanError
from stanwrap.model.model import Model
from stanwrap.stan import run

_MAX_ROUNDS = 6
_SETTLED = 1.0  # posterior sds that the mode may lie from the origin


def settled_engine(model: Model) -> JointEngine:
    """The effects are scaled by their conditional sds, so that with the Jacobian the mode is near
    that of the marginal posterior, not at a group sd of zero. Each round improves that scaling."""
    engine, rng = JointEngine(model), np.random.default_rng(0)
    for _ in range(_MAX_ROUNDS):
        try:
            position = run.rough_mode(engine.program, np.zeros(engine.size))
        except StanError:  # the scale only affects speed; a real fault will show in the fit itself
            break
        engine = JointEngine(model, near=engine.values(position[None], rng)[0])
        if np.abs(position).max() < _SETTLED:
            break
    return engine
