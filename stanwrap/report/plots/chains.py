"""Whether NUTS's chains agree: traces, and ranks (Vehtari et al., 2021)."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanwrap.errors import StanwrapError
from stanwrap.inference.posterior import Posterior
from stanwrap.posterior.means import Names
from stanwrap.posterior.quantities import draws_by_label
from stanwrap.posterior.summary import summary_of
from stanwrap.report.plots import style
from stanwrap.report.roles import labels_named, population

_SHOWN = 4
_BINS = 20


def plot_chains(posterior: Posterior, names: Names = None, *, ax: Axes | None = None) -> Figure:
    """For the quantities named, or else for those with the smallest effective sample size."""
    if posterior.method != "nuts":
        raise StanwrapError(
            f'Only NUTS has chains, and this fit used "{posterior.method}", whose checks are in '
            '`problems`. Fit with method="nuts" to see chains.'
        )
    draws = draws_by_label(posterior)
    labels = _slowest(posterior) if names is None else labels_named(names, list(draws), "quantity")
    style.check_panels(len(labels), f"Name fewer, such as '{labels[0]}'.")
    found = style.panels(ax, 2 * len(labels), 1.5, columns=2)
    divergent = np.nonzero(posterior.sampler.get("diverging", np.zeros((1, 0))))
    for label, trace, ranks in zip(labels, found[::2], found[1::2], strict=True):
        chains = draws[label].reshape(posterior.chains, -1)
        places = draws[label].argsort().argsort().reshape(chains.shape) * _BINS // chains.size
        handles: list[Artist] = []
        for values, own, colour in zip(chains, places, style.COLOURS, strict=False):
            trace.plot(values, color=colour, linewidth=0.4, alpha=0.7)
            shares = np.bincount(own, minlength=_BINS) / len(own) * _BINS
            handles.append(
                ranks.stairs(shares, np.linspace(0, 1, _BINS + 1), baseline=None, color=colour)
            )
        handles += trace.plot(divergent[1], chains[divergent], "x", color=style.INK)
        ranks.axhline(1, color=style.GREY, linewidth=1, linestyle="--")
        ranks.set_ylim(0, max(2, ranks.get_ylim()[1]))
    style.name_panels(
        found, [text for name in labels for text in (name, "Ranks (1 is an even share)")]
    )
    found[-2].set_xlabel("Draw")
    found[-1].set_xlabel("Rank among all chains")
    keys = [f"Chain {k}" for k in range(1, len(handles))] + ["Divergent"] * bool(divergent[0].size)
    style.legend(found, handles[: len(keys)], keys)
    return style.figure_of(found[0])


def _slowest(posterior: Posterior) -> list[str]:
    return list(summary_of(posterior, population(posterior), 0.89)["ess"].nsmallest(_SHOWN).index)
