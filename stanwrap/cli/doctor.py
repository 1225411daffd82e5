"""`stanwrap doctor`: what was found of Stan, and what to do about it."""

import argparse
import importlib.metadata
import os
import platform
import shutil
from typing import Any

import numpy as np

from stanwrap.stan import build, cache, install, run, toolchain

# A normal density, whose mode is its mean.
TRIAL_SOURCE = """\
data {
  int<lower=1> D;
  vector[D] center;
}
parameters {
  vector[D] position;
}
model {
  target += -0.5 * dot_self(position - center);
}
"""


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "doctor",
        help="say which Stan was found, and what to do if none works",
        description="Say which Stan was found, and what to do. Exits with 1 if no fit could run.",
    )
    parser.add_argument(
        "--install",
        action="store_true",
        help="install Stan now if it is missing, then compile and run a small program",
    )
    parser.set_defaults(run=_doctor)


def _doctor(arguments: argparse.Namespace) -> int:
    if arguments.install:
        return _try_a_fit()
    _show_findings()
    if obstacle := _obstacle():
        print(f"\nProblem: {obstacle}")
        return 1
    tools = toolchain.current()
    if isinstance(tools, toolchain.OwnToolchain) and not tools.installed:
        print(
            f"\nThe first fit will install Stan ({install.SIZE}). "
            "To do that now, run `stanwrap doctor --install`."
        )
    else:
        print("\nNo problem found. To try a small fit, run `stanwrap doctor --install`.")
    return 0


def _try_a_fit() -> int:
    center = np.array([1.0, -2.0])
    try:
        program = run.Program(TRIAL_SOURCE, {"D": len(center), "center": center})
        found = run.laplace(program, np.zeros(len(center)), jacobian=False, seed=1)
    finally:
        _show_findings()
    if not np.allclose(found.mode, center):
        print(f"\nProblem: Stan gave a wrong answer. Delete {cache.folder()} and try again.")
        return 1
    print("\nStan works: a small program ran and gave the right answer.")
    return 0


def _show_findings() -> None:
    own, tools = toolchain.own(), toolchain.current()
    findings = {
        "stanwrap": importlib.metadata.version("stanwrap"),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "cmdstanpy": importlib.metadata.version("cmdstanpy"),
        "Your CmdStan": _users_cmdstan(),
        "stanwrap's CmdStan": f"{own.version}, {'installed' if own.installed else 'not installed'}",
        "In use": str(tools.cmdstan),
        "Cache": f"{cache.folder()}{'' if _cache_is_writable() else ' (cannot be written)'}",
        "Compiled programs": str(len(build.compiled_programs())),
    }
    for name, finding in findings.items():
        print(f"{name:<20}{finding}")


def _users_cmdstan() -> str:
    if found := toolchain.users():
        verdict = f", not used: {found.objection}" if found.objection else ""
        return f"{found.version} in {found.cmdstan}{verdict}"
    if named := os.environ.get("CMDSTAN"):
        return f"none: CMDSTAN is set to {named}, which does not hold CmdStan"
    return "none found, and none needed"


def _obstacle() -> str | None:
    """What would stop the first fit of a new model."""
    tools = toolchain.current()
    if isinstance(tools, toolchain.OwnToolchain):
        if not tools.installed and (refusal := install.refusal()):
            return refusal
    elif install.forbidden() and not shutil.which(tools.make):
        return (
            "Your CmdStan needs make and a C++ compiler. Install them, or unset "
            "STANWRAP_NO_INSTALL to let stanwrap bring its own."
        )
    if not _cache_is_writable():
        return (
            f"Cannot write to {cache.folder()}, so no new program can be compiled. Make it "
            "writable, or set the environment variable STANWRAP_CACHE to another folder."
        )
    return None


def _cache_is_writable() -> bool:
    nearest = cache.nearest_existing()
    return nearest.is_dir() and os.access(nearest, os.W_OK)
