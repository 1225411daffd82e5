"""A fit as text and as HTML for a notebook. Only here are its numbers rounded."""

import itertools
from collections.abc import Iterator, Sequence
from math import floor, isfinite, log10

from stanwrap.document import html, terminal
from stanwrap.document.blocks import Block, Code, Items, Paragraph, Table
from stanwrap.inference.posterior import Posterior
from stanwrap.language.describe import priors_in_words
from stanwrap.posterior.quantities import Quantity, quantities
from stanwrap.posterior.summary import ESTIMATES, summary_of

_PROB = 0.89
_MAX_LEVELS = 12  # of one quantity, unless they are subjects or items, which are never listed
_METHODS = {
    "quap": "the quadratic approximation",
    "laplace": "Laplace with importance sampling",
    "nuts": "NUTS",
}


def as_text(posterior: Posterior) -> str:
    return terminal.as_text(_overview(posterior))


def as_html(posterior: Posterior) -> str:
    return html.as_html(_overview(posterior))


def _overview(posterior: Posterior) -> list[Sequence[Block]]:
    model = posterior.model
    lists = {
        "Priors": priors_in_words(model),
        "Notes": [*map(str, model.table.exclusions), *model.table.notes],
        "Problems": posterior.problems,
    }
    return [
        list(map(Paragraph, _heading(posterior))),
        [Code(model.text.strip("\n").rstrip())],
        list(_estimates(posterior)),
        *([Items(lines, title)] for title, lines in lists.items() if lines),
    ]


def _heading(posterior: Posterior) -> list[str]:
    model = posterior.model
    lines = [
        f"Fit '{posterior.name}': {model.family} model of {len(model.data):,} rows, by "
        f"{_METHODS[posterior.method]} ({len(posterior.values):,} draws, seed {posterior.seed})"
    ]
    if model.data.attrs.get("synthetic"):
        lines.append("The data are synthetic: draw no scientific conclusion from them.")
    return lines


def _estimates(posterior: Posterior) -> Iterator[Block]:
    def is_listed(quantity: Quantity) -> bool:
        return not quantity.per_unit and quantity.factor.size <= _MAX_LEVELS

    every = quantities(posterior.model, posterior.values)
    if listed := list(filter(is_listed, every)):
        table = summary_of(posterior, listed, _PROB)
        rows = [
            [
                str(label),
                *(f"{row[name]:.{_decimals(row['sd'])}f}" for name in ESTIMATES),
                f"{row['ess']:.0f}",
            ]
            for label, row in table.iterrows()
        ]
        note = f"lower and upper bound the {_PROB:.0%} highest posterior density interval."
        yield Table(["", *ESTIMATES, "ess"], rows, note=note)
    for q in itertools.filterfalse(is_listed, every):
        yield Paragraph(
            f"summary() also has {q.name} for each of {q.factor.size:,} levels of {q.factor.name}."
        )


def _decimals(sd: float) -> int:
    """Enough for three digits of the sd, whatever the units."""
    return max(0, 2 - floor(log10(sd))) if isfinite(sd) and sd > 0 else 2
