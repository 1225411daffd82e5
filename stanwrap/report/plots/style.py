"""What the plots share. All is set on the artists: rcParams are the user's, and global."""

import math
import textwrap
from collections.abc import Iterable, Sequence

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanwrap import limits
from stanwrap.errors import StanwrapError

# Okabe and Ito's palette for colour-blind readers, without its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE = COLOURS[:2]
INK, GREY = "#222222", "#777777"
MARKERS = "osD^vPX"
WIDTH = 6.0  # inches
MOST_PANELS = 12
MOST_ROWS = 40


class _Figure(Figure):
    def _repr_mimebundle_(self, **_: object) -> None:
        """A notebook shows a cell's value, and then every open figure. Once is enough."""
        if "inline" in matplotlib.get_backend():
            from matplotlib import pyplot

            pyplot.close(self)


def axes(ax: Axes | None, height: float = 3.4) -> Axes:
    """The user's axes, or those of a new figure."""
    return panels(ax, 1, height)[0]


def panels(
    ax: Axes | None, count: int, height: float = 2.2, *, columns: int = 0, share: str = ""
) -> list[Axes]:
    """Axes in reading order, each `height` inches high, in a new figure or in the place of `ax`.

    `share` names the axes on which the panels have one scale: "x", "y" or "xy".
    """
    if ax is not None and not isinstance(ax, Axes):
        raise StanwrapError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    columns = min(count, columns or (3 if count in (3, 5, 6) or count > 8 else 2))
    rows = math.ceil(count / columns)
    if ax is not None and count == 1:
        found = [ax]
    else:
        if ax is None:
            size = (WIDTH, rows * height + (0.6 if count > 1 else 0))
            figure: Figure = _Figure(size, layout="constrained")
            grid = figure.add_gridspec(rows, columns)
            found = [figure.add_subplot(grid[k]) for k in range(count)]
        elif (place := ax.get_subplotspec()) is None:
            raise StanwrapError("This plot has several panels. Give it an ax from plt.subplots().")
        else:
            inner = place.subgridspec(rows, columns)
            found = [ax.figure.add_subplot(inner[k]) for k in range(count)]
            ax.remove()
    for k, own in enumerate(found):
        own.spines[["top", "right"]].set_visible(False)
        if k and "x" in share:
            own.sharex(found[0])
        if k and "y" in share:
            own.sharey(found[0])
            own.tick_params(labelleft=k % columns == 0)
    return found


def check_panels(count: int, advice: str = "Name fewer columns in `by`.") -> None:
    limits.check(count, MOST_PANELS, "panels", advice)


def without_heights(ax: Axes, found: Sequence[Axes]) -> None:
    """For a density among others, whose height says nothing."""
    ax.set_ylim(bottom=0)
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=3 if len(found) > 1 else 7)


def columns_of(found: Sequence[Axes]) -> int:
    place = found[0].get_subplotspec()
    return place.get_gridspec().ncols if place and len(found) > 1 else 1


def figure_of(ax: Axes) -> Figure:
    return ax.figure.figure


def plain(label: object, width: int = 60, lines: int = 3) -> str:
    """A user's label as wrapped text, with no mathematics read between dollar signs."""
    text = "".join(c if c.isprintable() else " " for c in str(label))
    wrapped = textwrap.wrap(text, width)
    if len(wrapped) > lines:  # labels that start alike differ at the end
        wrapped[lines - 1 :] = ["…" + text[1 - width :]]
    return "\n".join(wrapped).replace("$", r"\$")


def name_axes(found: Sequence[Axes], x: object = "", y: object = "") -> None:
    """Label the outer panels."""
    columns = columns_of(found)
    for own in found[-columns:]:
        own.set_xlabel(plain(x, 64 // columns))
    for own in found[::columns]:
        own.set_ylabel(plain(y, 34 if len(found) == 1 else 24))


def name_panels(found: Sequence[Axes], titles: Iterable[object]) -> None:
    for own, title in zip(found, titles, strict=True):
        own.set_title(plain(title, 60 // columns_of(found), 4), fontsize="medium")


def name_levels(ax: Axes, levels: Sequence[object], room: int = 56, margin: float = 0.4) -> None:
    """Put the levels at 0, 1, ... on the x axis, which is `room` characters wide."""
    step = math.ceil(len(levels) / (room / 2.5))
    shown = [str(level) for level in levels[::step]]
    width = max(room // len(shown) - 1, 1)
    places = range(0, len(levels), step)
    words = [word for text in shown for word in text.split()]
    if max(map(len, words), default=0) <= width and max(map(len, shown)) <= 3 * width:
        ax.set_xticks(places, [plain(text, width, 4) for text in shown])
    else:
        lines = 2 if width > 5 else 1
        ax.set_xticks(places, [plain(text, 18, lines) for text in shown], rotation=90)
    ax.set_xlim(-margin, len(levels) - 1 + margin)


def rows_axes(ax: Axes | None, labels: Sequence[object]) -> Axes:
    """Axes with a row for each label, from the top, at y = 0, 1, ... Many rows go unnamed."""
    texts = [plain(label, 28, 4) for label in labels] if len(labels) <= MOST_ROWS else []
    lines = max((text.count("\n") + 1 for text in texts), default=0)
    ax = axes(ax, 1.2 + len(texts) * (0.12 + 0.16 * lines) if texts else 5.0)
    ax.set_yticks(range(len(texts)), texts)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def legend(
    found: Sequence[Axes], handles: Sequence[Artist], labels: Iterable[object], title: object = ""
) -> None:
    """Above the plot, where it hides nothing. Given outright, a label may start with "_"."""
    texts = [plain(label, 56) for label in labels]
    columns = max(1, min(len(texts), 66 // (max(map(len, texts)) + 7)))
    options: dict = {"ncols": columns, "frameon": False, "fontsize": "small"}
    options |= {"title": plain(title, 56), "title_fontsize": "small"}
    figure = figure_of(found[0])
    if isinstance(figure, _Figure):
        figure.legend(handles, texts, loc="outside upper center", **options)
    else:  # the rest of the figure is the user's
        found[0].legend(handles, texts, **options | {"ncols": 1})


def mark_zero(ax: Axes, at: float = 0.0) -> None:
    ax.axvline(at, color=GREY, linewidth=1, linestyle="--", zorder=1)


def percent(prob: float) -> str:
    return f"{np.round(100 * prob, 6):g}%"


def shown(figure: Figure) -> Figure:
    """Hand a figure of ours to pyplot, so that `plt.show()` or a notebook shows it."""
    if isinstance(figure, _Figure):
        from matplotlib import pyplot

        pyplot.figure(figure)
    return figure
