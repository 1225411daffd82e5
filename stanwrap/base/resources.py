"""Where the Stan templates, the example data and the ready-built programs are."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the two folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

STAN_TEMPLATES = _ROOT / "stan_templates"
EXAMPLE_DATA = _ROOT / "data"
# Only the wheels of scripts/build_wheels.py have this folder.
READY_BUILT = _PACKAGE / "_bundled" / "programs"
