"""Model text and data to a Model, whichever notation the text is in."""

from collections.abc import Mapping, Sequence
from textwrap import dedent

from stanwrap.errors import ModelError
from stanwrap.language.equations import equations_model
from stanwrap.language.grammar import parse_equation, split_statements
from stanwrap.language.outcome import Bounds
from stanwrap.language.priors import Overrides
from stanwrap.model.model import Model
from stanwrap.model.priors import Prior
from stanwrap.tables.table import Data, as_table


def build_model(
    text: str | Sequence[str],
    data: Data,
    *,
    family: str | None = None,
    priors: Mapping[str, str | Prior] | None = None,
    link: str | None = None,
    bounds: Bounds = None,
) -> Model:
    """Whatever the user should be told about the data or the model is in `model.table.notes`."""
    if isinstance(text, list | tuple) and all(isinstance(line, str) for line in text):
        text = "\n".join(text)
    if not isinstance(text, str):
        raise ModelError(f"The model must be text or a list of lines, not a {type(text).__name__}.")
    statements = split_statements(text)
    if not statements:
        raise ModelError("The model is empty. Give a formula, such as `y ~ x`, or equations.")
    shown = dedent("\n".join(text.splitlines())).strip()
    equations = [parse_equation(words) for words in statements]
    return equations_model(
        shown, equations, as_table(data), family, Overrides(priors), link, bounds
    )
