"""The engine in which nothing is integrated out: every family, nonlinear equations, and quap."""

from stanwrap.engines.joint.engine import JointEngine

__all__ = ["JointEngine"]
