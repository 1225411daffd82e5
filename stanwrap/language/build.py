"""Model text and data to a Model, whichever notation the text is in."""

from collections.abc import Sequence
from dataclasses import replace
from textwrap import dedent

from stanwrap.base.errors import ModelError
from stanwrap.language.declarations import spellings
from stanwrap.language.equations import equations_model
from stanwrap.language.formulas import formula_model
from stanwrap.language.outcome import Bounds
from stanwrap.language.priors import STAN_NAMES, Priors
from stanwrap.model.model import Model
from stanwrap.model.roles import index_columns
from stanwrap.syntax.grammar import Word, parse_statement, split_statements
from stanwrap.syntax.tree import Statement
from stanwrap.tables.columns import find_column
from stanwrap.tables.table import Data, as_table

# These tell ulam where in its Stan program a line goes. Here that follows from the line itself.
_BLOCK_MARKS = (["gq", ">"], ["save", ">"], ["transpars", ">"])


def build_model(
    text: str | Sequence[str],
    data: Data,
    *,
    family: str | None = None,
    priors: Priors = None,
    link: str | None = None,
    bounds: Bounds = None,
    sampled: str | Sequence[str] | None = None,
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
    read = equations_model if any(map(_is_equation, statements)) else formula_model
    parsed, table = [_parsed(words) for words in statements], as_table(data)
    model = read(shown, parsed, table, family_name=family, priors=priors, link=link, bounds=bounds)
    return model if sampled is None else _with_sampled(model, sampled)


def grouping_names(text: object) -> list[str]:
    """The names that a model groups rows by, as in (1 | id) and a[id], before it is checked."""
    lines = text if isinstance(text, list | tuple) else [text]
    statements = split_statements("\n".join(line for line in lines if isinstance(line, str)))
    nodes = (node for words in statements for node in _parsed(words).right.walk())
    ends = (n.children[-1:] for n in nodes if n.kind == "index" or n.is_chain("|", "||"))
    names = (node for end in ends for last in end for node in last.walk() if node.kind == "name")
    return list(dict.fromkeys(node.text for node in names))


def _with_sampled(model: Model, stated: str | Sequence[str]) -> Model:
    """The user's word on which indexes are people or items. Those of group terms always are."""
    names = stated if isinstance(stated, list | tuple) else [stated]
    columns = [find_column(model.table, str(name)) for name in names]
    if strangers := [name for name in columns if name not in index_columns(model)]:
        raise ModelError(
            f"sampled names '{strangers[0]}', but the model has no parameter such as "
            f"a[{strangers[0]}], and no group term for it."
        )
    pooled = {column for group in model.groups for column in group.factor.columns}
    columns += [name for name in model.sampled if name in pooled]
    return replace(model, sampled=tuple(dict.fromkeys(columns)))


def _parsed(words: list[Word]) -> Statement:
    if [word.text for word in words[:2]] in _BLOCK_MARKS and words[2:]:
        words = words[2:]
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
