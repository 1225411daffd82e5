"""Whether a stored result is current: its key covers all that it could depend on."""

import inspect
import platform
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from stanwrap.base.resources import STAN_TEMPLATES
from stanwrap.batch.task import Task, digest, file_digest
from stanwrap.stan import run

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = (
    *("stanwrap", "cmdstanpy", "arviz-stats", "numpy", "scipy", "pandas", "xarray"),
    *("lark", "matplotlib"),
)
_SOURCE_SUFFIXES = (".py", ".stan", ".html", ".css", ".md")


def versions() -> dict[str, str]:
    """A version number stays the same while a checkout is edited, so the source counts too."""
    return {name: metadata.version(name) for name in _LIBRARIES} | {
        "stanwrap source": digest([_source_digest(_PACKAGE), _source_digest(STAN_TEMPLATES)]),
        "cmdstan": run.version(),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }


def key_of(task: Task, seed: int, needed_keys: list[str], versions: Mapping[str, str]) -> str:
    home = Path(inspect.getfile(task.run)).parent
    script = None if home.is_relative_to(_PACKAGE) else _source_digest(home)
    data = task.data and [task.data.content, task.data.is_synthetic]
    recipe = [task.name, task.run.__qualname__, script, task.settings, data, task.needs]
    return digest([recipe, seed, needed_keys, versions])


def _source_digest(folder: Path) -> str:
    files = (p for p in folder.rglob("*") if p.suffix in _SOURCE_SUFFIXES and p.is_file())
    return digest(sorted((p.relative_to(folder).as_posix(), file_digest(p)) for p in files))
