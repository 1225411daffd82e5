"""A fit as text and as HTML for a notebook. Only here are its numbers rounded."""

from html import escape
from math import floor, isfinite, log10

import pandas as pd

from stanwrap.inference.posterior import Posterior
from stanwrap.language.describe import priors_in_words
from stanwrap.posterior.quantities import Quantity, quantities
from stanwrap.posterior.summary import ESTIMATES, summary_of

_PROB = 0.89
_MOST_LEVELS = 12  # of one quantity, unless they are subjects or items, which are never listed
_METHODS = {
    "quap": "the quadratic approximation",
    "laplace": "Laplace with importance sampling",
    "nuts": "NUTS",
}


def as_text(posterior: Posterior) -> str:
    table, notes = _table_and_notes(posterior)
    sections = ["\n".join(_heading(posterior)), posterior.model.text.strip("\n").rstrip()]
    sections.append("\n".join([*([table.to_string()] if len(table) else []), *notes]))
    for title, lines in _lists(posterior).items():
        sections.append("\n".join([f"{title}:", *(f"  {line}" for line in lines)]))
    return "\n\n".join(filter(None, sections))


def as_html(posterior: Posterior) -> str:
    table, notes = _table_and_notes(posterior)
    parts = [f"<p>{escape(line)}</p>" for line in _heading(posterior)]
    parts.append(f"<pre>{escape(posterior.model.text.strip())}</pre>")
    parts += [table.to_html(border=0), *(f"<p>{escape(note)}</p>" for note in notes)]
    for title, lines in _lists(posterior).items():
        items = "".join(f"<li>{escape(line)}</li>" for line in lines)
        parts.append(f"<p><b>{title}</b></p><ul>{items}</ul>")
    # The classes stop a notebook from reading the text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _heading(posterior: Posterior) -> list[str]:
    model = posterior.model
    lines = [
        f"Fit '{posterior.name}': {model.family} model of {len(model.data):,} rows, by "
        f"{_METHODS[posterior.method]} ({len(posterior.values):,} draws, seed {posterior.seed})"
    ]
    if model.data.attrs.get("synthetic"):
        lines.append("The data are synthetic: draw no scientific conclusion from them.")
    return lines


def _lists(posterior: Posterior) -> dict[str, list[str]]:
    table = posterior.model.table
    lists = {
        "Priors": list(priors_in_words(posterior.model)),
        "Notes": [*map(str, table.exclusions), *table.notes],
        "Problems": list(posterior.problems),
    }
    return {title: lines for title, lines in lists.items() if lines}


def _table_and_notes(posterior: Posterior) -> tuple[pd.DataFrame, list[str]]:
    def is_listed(quantity: Quantity) -> bool:
        return not quantity.per_unit and quantity.factor.size <= _MOST_LEVELS

    every = quantities(posterior.model, posterior.values)
    notes = [
        f"summary() also has {q.name} for each of {q.factor.size:,} levels of {q.factor.name}."
        for q in every
        if not is_listed(q)
    ]
    if not (listed := list(filter(is_listed, every))):
        return pd.DataFrame(), notes
    table = summary_of(posterior, listed, _PROB)
    rounded = [
        [*(f"{row[name]:.{_decimals(row['sd'])}f}" for name in ESTIMATES), f"{row['ess']:.0f}"]
        for _, row in table.iterrows()
    ]
    notes.insert(0, f"lower and upper bound the {_PROB:.0%} highest posterior density interval.")
    return pd.DataFrame(rounded, table.index, table.columns), notes


def _decimals(sd: float) -> int:
    """Enough for three digits of the sd, whatever the units."""
    return max(0, 2 - floor(log10(sd))) if isfinite(sd) and sd > 0 else 2
