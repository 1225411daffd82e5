"""Where the Stan templates and the example data are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries the two folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

STAN_TEMPLATES = _ROOT / "stan_templates"
EXAMPLE_DATA = _ROOT / "data"
