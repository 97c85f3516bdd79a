"""What the figures share: colours, labels that stay text, and axes in the response's units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.colorbar import Colorbar

from dse.report.text import one_line
from dse.space.factor import Factor, plain, show

#: Okabe and Ito's colours, which colour-blind readers can tell apart. Markers repeat the distinction for print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000")
MARKERS = "osD^vP"
BLUE, RED = COLOURS[:2]
GREY, RULE, PALE_BLUE = "#9AA0A6", "#DDE0E4", "#BBD9EC"
#: Text, and text that matters less. What was measured is solid and dark; what is predicted is blue and hollow.
INK, QUIET = "#1B1F23", "#565D64"
#: Orange for more and blue for less, through white.
DIVERGING = (BLUE, "#FFFFFF", RED)
#: Sizes of type, in points. Publishers ask for no less than 7.
SMALL, TINY = 8, 7
#: In points: the usual width of a character of `TINY` type, of a legend's key with its spaces, and of one such space.
_CHARACTER, _KEY, _GAP = 4.0, 21, 7


def label(text: object, most: int = 26) -> str:
    """Return a user's text for matplotlib: cut in the middle if long, and with no dollar sign left to start math."""
    text = one_line(text)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
    return text.replace("$", r"\$")


def level(value: Any, most: int = 12) -> str:
    return label(show(plain(value)), most)


def factor_label(factor: Factor, most: int = 36) -> str:
    return label(factor.name, most) + (f" ({label(factor.unit, 14)})" if factor.unit else "")


def finish(ax: Axes, x: str = "", y: str = "") -> Axes:
    """Label the axes, and take away the two sides that carry no scale."""
    ax.set_xlabel(x, fontsize=SMALL)
    ax.set_ylabel(y, fontsize=SMALL)
    ax.tick_params(which="both", labelsize=TINY, length=2.5, pad=2)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def points_wide(ax: Axes) -> float:
    """Return the width of some axes in points."""
    return ax.bbox.width * 72 / ax.figure.dpi


def legend_above(
    ax: Axes, handles: Sequence[Any], labels: Sequence[str], title: str | None = None, right: bool = False
) -> None:
    """Put a legend where it can cover nothing. Naming the handles keeps a label that starts with an underscore.

    One that is flush `right` can also use the room above long labels on the left.
    """
    ax.legend(
        handles,
        labels,
        title=title,
        loc="lower right" if right else "lower center",
        bbox_to_anchor=(1 if right else 0.5, 1),
        ncols=legend_columns(labels, points_wide(ax)),
        frameon=False,
        fontsize=TINY,
        title_fontsize=TINY,
        borderaxespad=0.2,
        borderpad=0.2,
        columnspacing=1,
        handlelength=1.5,
        handletextpad=0.5,
    )


def legend_columns(labels: Sequence[str], width: float) -> int:
    """Return how many entries of a legend fit side by side in a width in points."""
    for count in range(len(labels), 1, -1):
        columns = np.array_split([len(each) for each in labels], count)
        if sum(_CHARACTER * column.max() + _KEY for column in columns) <= width + _GAP:
            return count
    return 1


def colour_bar(ax: Axes, shaded: Any, title: str) -> Colorbar:
    """Add a colour bar as a part of the axes, so that it takes no room from the user's other ones."""
    bar = ax.figure.colorbar(shaded, cax=ax.inset_axes((1.04, 0, 0.04, 1)))
    bar.set_label(title, fontsize=SMALL)
    bar.ax.tick_params(labelsize=TINY)
    bar.solids.set_rasterized(False)  # type: ignore[union-attr]
    return bar


def in_units(ax: Axes, axis: Axis, log: bool) -> None:
    """Give an axis of the response plain numbers, on a log scale if it was analysed so."""
    low, high = axis.get_data_interval()
    if log and low > 0:
        (ax.set_xscale if axis is ax.xaxis else ax.set_yscale)("log")
        axis.set_minor_locator(ticker.NullLocator())
    if log and high > 4 * low > 0:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=5))
    else:  # on a log scale even steps crowd together at the top, so there are few
        axis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: _tick(value)))


def _tick(value: float) -> str:
    """Return a round number briefly: 20000 is "20k"."""
    if 1e4 <= abs(value) < 1e15:
        return ticker.EngFormatter(sep="")(value)
    return f"{value:.5g}".replace("e-0", "e-").replace("-", "\N{MINUS SIGN}")


def positions(factor: Factor, values: np.ndarray) -> np.ndarray:
    """Return where values lie from 0 to 1: along a number's own scale, or evenly for categories."""
    steps = factor.scaled(values) if factor.ordered else np.arange(len(values), dtype=float)
    return (steps - steps.min()) / (np.ptp(steps) or 1)


def level_ticks(axis: Axis, factor: Factor, values: np.ndarray) -> None:
    """Tick a factor's values at their `positions`, leaving out any that would touch its neighbour."""
    places, kept = positions(factor, values), [0]
    labels = [level(value) for value in values]
    room = (max(map(len, labels)) + 2) / 48 if isinstance(axis, XAxis) else 0.07
    for index in range(1, len(values)):
        if places[index] - places[kept[-1]] >= room and (1 - places[index] >= room or index == len(values) - 1):
            kept.append(index)
    axis.set_ticks(places[kept], [labels[index] for index in kept])


def profiles(
    ax: Axes,
    lines: Sequence[tuple[Factor, np.ndarray, np.ndarray]],
    response: str,
    log: bool,
    failing: Mapping[str, np.ndarray] = {},
) -> Axes:
    """Draw each factor's response over its values. A line's third part has rows of centres, and perhaps two bounds.

    `failing` says, for some factors, at which of their values runs fail.
    """
    handles, labels, crosses = [], [], []
    for index, (factor, values, (centre, *bounds)) in enumerate(lines):
        x, colour = positions(factor, values), COLOURS[index % len(COLOURS)]
        style: dict[str, Any] = {
            "marker": MARKERS[index % len(MARKERS)],
            "markevery": 1 + len(x) // 10,
            "markersize": 4,
            "markerfacecolor": "white",
        }
        handles += ax.plot(x, centre, color=colour, linestyle="-" if factor.ordered else ":", **style)
        labels.append(f"{label(factor.name, 24)}: {level(values[0], 9)} to {level(values[-1], 9)}")
        if bounds:
            ax.fill_between(x, bounds[0], bounds[1], color=colour, alpha=0.13, linewidth=0)
        if (fails := failing.get(factor.name)) is not None and fails.any():
            crosses = ax.plot(x[fails], centre[fails], "x", color=INK, markersize=8)
    in_units(ax, ax.yaxis, log)
    if len(lines) == 1:
        if crosses:
            legend_above(ax, crosses, ["runs fail"])
        level_ticks(ax.xaxis, *lines[0][:2])
        return finish(ax, factor_label(lines[0][0]), label(response, 32))
    ax.set_xticks([0, 1], ["low", "high"])
    legend_above(ax, handles + crosses, labels + ["runs fail"] * len(crosses))
    return finish(ax, "each factor, over its own values", label(response, 32))
