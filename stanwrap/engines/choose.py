"""Which engine serves a model."""

from stanwrap.engines.engine import Engine
from stanwrap.engines.integrated.engine import IntegratedEngine
from stanwrap.engines.integrated.layout import NotIntegrable
from stanwrap.engines.joint import JointEngine
from stanwrap.model.model import Model


def engine_for(model: Model) -> Engine:
    try:
        return IntegratedEngine(model)
    except NotIntegrable:
        return JointEngine(model)
