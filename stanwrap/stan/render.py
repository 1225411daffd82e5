"""Stan source from the Jinja templates."""

from functools import cache
from typing import Any

import jinja2

from stanwrap.base.resources import STAN_TEMPLATES
from stanwrap.model.priors import DISTRIBUTIONS


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(STAN_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["distributions"] = DISTRIBUTIONS
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)
