"""Model text and data to a Model, whichever notation the text is in."""

from collections.abc import Sequence
from textwrap import dedent

from stanwrap.errors import ModelError
from stanwrap.language.declarations import spellings
from stanwrap.language.equations import equations_model
from stanwrap.language.formulas import formula_model
from stanwrap.language.options import Options
from stanwrap.language.outcome import Bounds
from stanwrap.language.priors import STAN_NAMES, Priors
from stanwrap.model.model import Model
from stanwrap.syntax.grammar import Word, parse_statement, split_statements
from stanwrap.syntax.tree import Statement
from stanwrap.tables.table import Data, as_table


def build_model(
    text: str | Sequence[str],
    data: Data,
    *,
    family: str | None = None,
    priors: Priors = None,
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
    options = Options(family, priors, link, bounds)
    read = equations_model if any(map(_is_equation, statements)) else formula_model
    return read(shown, [_parsed(words) for words in statements], as_table(data), options)


def _parsed(words: list[Word]) -> Statement:
    statement = parse_statement(words)
    for node in (*statement.left.walk(), *statement.right.walk()):
        if node.is_test:
            raise node.error("A model cannot hold a comparison. Make a 0/1 column of it.")
    return statement


def _is_equation(words: list[Word]) -> bool:
    """A definition, or `~` before what is meant as a distribution, even a misspelt one."""
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        if word.type == "ARROW":
            return True
        if (before.type, word.type, after.type) == ("TILDE", "NAME", "OPEN"):
            is_known = word.text in (*STAN_NAMES, *spellings())
            return is_known or word.text.startswith("d")
    return False
