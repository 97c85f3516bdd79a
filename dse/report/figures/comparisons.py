"""The charts of a paper: bars of designs against the baseline, lines of a sweep, and stacked bars of a breakdown."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dse.report import canvas
from dse.report.sheet import Sheet, fitted, widest, wrapped
from dse.space.factor import Factor
from dse.study.answers.labels import Labels
from dse.study.answers.mechanism import UNCLEAR
from dse.study.settings import GEOMEAN

#: Neighbours differ in lightness as well as hue, and later ones in hatching, so that bars can be told apart in grey.
_FILLS = ("#4A5056", "#F0B84A", "#FFFFFF", "#009E73", "#F3D5E5", "#D55E00", "#C9CDD2")
_HATCHES = ("", "", "/////", "", "....", "xxxx", "\\\\\\\\\\", "||||", "----")
_LINES = ("-", "--", ":", "-.")
#: Blue is left to predictions.
_COLOURS = (canvas.INK, *canvas.COLOURS[1:5], canvas.QUIET)
#: The width of a bar's number, in points.
_NUMBER = 18
MAX_PARTS_OF_SPACE = 24


def _bar_style(place: int) -> dict[str, Any]:
    fill, hatch = _FILLS[place % len(_FILLS)], _HATCHES[place % len(_HATCHES)]
    return {"color": fill, "hatch": hatch, "edgecolor": canvas.INK, "linewidth": 0.4}


def _speedup_title(labels: Labels, table: pd.DataFrame) -> str:
    return f"speed-up in {canvas.label(labels(table.attrs['result']), 16)}"


def compare(ax: Axes, table: pd.DataFrame, labels: Labels) -> Axes:
    """A group of bars for each workload, with a bar for each design. A cross marks one that has no value."""
    title, suite = _speedup_title(labels, table), GEOMEAN in table
    table = table if suite else table.T  # without workloads, the designs stand side by side on the axis
    places = np.arange(table.shape[1]) + 0.3 * (table.columns == GEOMEAN)
    room, width = canvas.points_wide(ax) / (len(places) + 0.5), 0.8 / len(table)
    handles, top = [], max(np.nanmax(table.to_numpy(), initial=1), 1)
    for row, (_, values) in enumerate(table.iterrows()):
        x = places + (row - (len(table) - 1) / 2) * width
        handles.append(bars := ax.bar(x, values.fillna(0), width, **_bar_style(row)))
        if values.isna().any():
            ax.plot(x[values.isna()], np.full(values.isna().sum(), 0.04 * top), "x", color=canvas.RED, markersize=4)
        if room * width >= canvas.TINY:
            texts = [f"{value:.2f}" if math.isfinite(value) else "" for value in values]
            turn, ground = 0 if room * width >= _NUMBER else 90, {"color": "white", "pad": 0, "linewidth": 0}
            ax.bar_label(bars, texts, padding=2, fontsize=canvas.TINY, rotation=turn, bbox=ground)
    ax.axhline(1, color=canvas.INK, linewidth=0.6, zorder=0)
    names = [canvas.label(labels(name), 16) for name in table.columns]
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if room > 13 else {"rotation": 90}
    )
    ax.set_xticks(places, names, **(slant if widest(names) + 2 > room else {}))
    ax.set(xlim=(-0.6, places[-1] + 0.6), ylim=(0, 1.22 * top))
    if suite:
        canvas.legend_above(ax, handles, [canvas.label(labels(name), 24) for name in table.index])
    return canvas.finish(ax, "", title)


def sweep_lines(table: pd.DataFrame, workload: str | None = None) -> pd.DataFrame:
    """Return a column for each line: each design in one workload, or the lone baseline in each of a few."""
    designs = table.index.unique("design")
    if workload is None and len(designs) == 1 and 1 < table.shape[1] <= len(_COLOURS):
        return table.loc[designs[0]].iloc[:, ::-1]
    return pd.DataFrame({design: table.loc[design][workload or table.columns[-1]] for design in designs})


def sweep(ax: Axes, table: pd.DataFrame, factor: Factor, labels: Labels, workload: str | None = None) -> Axes:
    """The speed-up over the baseline point along one factor. A gap is a point without a value."""
    lines, handles = sweep_lines(table, workload).dropna(axis=1, how="all"), []
    levels = np.array(lines.index.tolist(), dtype=None if factor.ordered else object)
    ax.axhline(1, color=canvas.GREY, linewidth=0.6)
    for place, (_, values) in enumerate(lines.items()):
        handles += ax.plot(
            canvas.positions(factor, levels),
            values,
            color=_COLOURS[place % len(_COLOURS)],
            marker=canvas.MARKERS[place % len(canvas.MARKERS)],
            markersize=3.5,
            linewidth=1,
            linestyle=_LINES[place % len(_LINES)] if factor.ordered else "none",
        )
    canvas.level_ticks(ax.xaxis, factor, levels)
    if len(handles) > 1:
        canvas.legend_above(ax, handles, [canvas.label(labels(name), 24) for name in lines.columns])
    return canvas.finish(ax, canvas.label(labels.axis(factor.name), 36), _speedup_title(labels, table))


def are_shares(table: pd.DataFrame) -> bool:
    """Whether a breakdown's parts add up to 1 in every row, so that its bars say nothing of the designs' totals."""
    return bool(np.allclose(table.sum(axis=1, min_count=1).dropna(), 1, rtol=1e-3))


def shares_of_baseline(table: pd.DataFrame) -> pd.DataFrame:
    """Return a breakdown's parts over the total of each workload's baseline, or of its first design that has one."""
    totals = table.sum(axis=1, min_count=1)
    return table.div(totals.where(totals > 0).groupby(level="workload", sort=False).transform("first"), axis=0)


def breakdown(ax: Axes, table: pd.DataFrame, labels: Labels) -> Axes:
    """A stacked bar for each workload and design. In a suite, each workload's baseline is 1."""
    workloads, designs = (table.index.unique(level) for level in ("workload", "design"))
    name, suite = table.attrs["result"], workloads[0] != ""
    values = shares_of_baseline(table) if suite else table
    rows = np.arange(len(table)) + 0.5 * (len(designs) > 1) * (np.arange(len(table)) // len(designs))
    handles, above, below = [], np.zeros(len(table)), np.zeros(len(table))
    for place, (_, part) in enumerate(values.fillna(0).items()):
        lengths = part.to_numpy()
        handles.append(ax.barh(rows, lengths, 0.8, np.where(lengths < 0, below, above), **_bar_style(place)))
        above, below = above + lengths.clip(min=0), below + lengths.clip(max=0)
    for row in rows[table.isna().all(axis=1)]:
        ax.annotate("no value", (0, row), (2, 0), textcoords="offset points", va="center", fontsize=canvas.TINY)
    names = []
    for workload, design in table.index:
        both = workload if design == designs[0] else "", design if len(designs) > 1 or not suite else ""
        names.append(": ".join(canvas.label(labels(each), 14) for each in both if each))
    ax.set_yticks(rows, names)
    ax.set(ylim=(rows[-1] + 0.7, -0.7), xlim=(1.03 * below.min(), 1.03 * above.max() or 1))
    ax.locator_params("x", nbins=4)
    canvas.legend_above(ax, handles, [canvas.label(labels(part), 16) for part in table.columns], right=True)
    if are_shares(table):
        return canvas.finish(ax, f"share of {canvas.label(labels(name), 22)}")
    title = f"{canvas.label(labels(name), 14)}, over the baseline's" if suite else canvas.label(labels.axis(name), 30)
    return canvas.finish(ax, title)


def where_it_helps(table: pd.DataFrame, title: str, width: float) -> Sheet:
    """Return a design's predicted speed-up in parts of the space, with intervals: overall, then the most different."""
    distance = np.log(table["speedup"].clip(lower=1e-9) / table["speedup"].iloc[0]).abs().iloc[1:]
    table = table[~table.index.isin(distance.nsmallest(max(len(table) - MAX_PARTS_OF_SPACE, 0)).index)]
    numbers = [f"{row.speedup:.2f} ({row.lower:.2f} to {row.upper:.2f})" for row in table.itertuples()]
    left, right = min(widest(table.index) + 8, 0.42 * width), width - widest(numbers, bold=True) - 4
    reach = min(table["lower"].min(), 0.99), max(table["upper"].max(), 1.01)
    sheet, y = Sheet(width), 14.0
    sheet.text(1, 6, fitted(title, 0.85 * width), size=canvas.SMALL, bold=True)

    def x(value: float) -> float:
        return float(np.interp(value, reach, (left, right)))

    for row, text in zip(table.itertuples(), numbers, strict=True):
        lines = wrapped(row.Index, left - 6, lines=4)
        for count, line in enumerate(lines):
            sheet.text(1, y + 5.5 + 8.5 * count, line)
        sheet.line([(x(row.lower), y + 5.5), (x(row.upper), y + 5.5)], canvas.BLUE, 1)
        sheet.dot(x(row.speedup), y + 5.5, canvas.BLUE, radius=2)
        sheet.text(width - 1, y + 5.5, text, "end", bold=row.verdict != UNCLEAR)
        y += 2.5 + 8.5 * len(lines)
    sheet.line([(x(1), 13), (x(1), y + 2)], canvas.QUIET)
    sheet.text(x(1), y + 8, "1", "middle", colour=canvas.QUIET)
    sheet.text(width - 1, y + 8, fitted("predicted speed-up", width - right, canvas.TINY), "end", colour=canvas.QUIET)
    sheet.height = y + 14
    return sheet
