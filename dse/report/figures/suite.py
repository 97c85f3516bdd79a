"""The figures that span a suite of workloads."""

import math

import numpy as np
import pandas as pd
from matplotlib import colors
from matplotlib.axes import Axes
from scipy.cluster import hierarchy

from dse.errors import InputError
from dse.report import canvas
from dse.report.figures.answers import MAX_FACTORS, typeset
from dse.report.sheet import Sheet, fitted, widest
from dse.report.text import change
from dse.report.view import labels_of
from dse.screening.verdicts import SIGNIFICANT
from dse.study.answers import best
from dse.study.answers.labels import Labels
from dse.study.answers.table import Table
from dse.study.settings import GEOMEAN
from dse.study.study import Study

#: Workloads are called alike when the directions of their effects differ by less than this (1 - cosine).
ALIKE = 0.1
#: The ends of the scale are left unused, so that black text can be read on every cell.
_SHADES, _DEEPEST = colors.LinearSegmentedColormap.from_list("effects", canvas.DIVERGING), 0.62
_ROW, _WIDEST_CELL = 12, 56


def tables(study: Study, response: str) -> dict[str, Table]:
    """Return a response's table of answers for each workload."""
    return {name: study.answers.table(response, name) for each, name in study.measured.subjects if each == response}


def effect_table(study: Study, response: str) -> pd.DataFrame:
    """Return each factor's effect on each workload, on the analysed scale, in the order of the ranking."""
    columns = {
        workload or response: {name: each.effect for name, each in table.answers.items()}
        for workload, table in tables(study, response).items()
    }
    return pd.DataFrame(columns, dtype=float).reindex(study.ranking(response).index)


def heat_map(study: Study, response: str, width: float) -> Sheet:
    """Return each factor's effect on each workload: as a number where that fits, and else as a direction."""
    labels, each_table = labels_of(study), tables(study, response)
    effects = effect_table(study, response).head(MAX_FACTORS)
    log = all(table.runs.log for table in each_table.values())
    depths = effects / (effects.abs().max(axis=None) if log else effects.abs().max())
    cells = [
        [
            typeset(change(table.runs, table.answers[name].effect)).removesuffix("%" if log else "")
            for name in effects.index
        ]
        for table in each_table.values()
    ]
    left = min(widest(map(labels, effects.index)), 0.36 * width) + 5
    cell = min((width - left) / len(cells), _WIDEST_CELL)
    numbered = widest((text for column in cells for text in column), bold=True) + 1 <= cell
    titles = [fitted(labels(name), 70, canvas.TINY) for name in effects.columns]
    upright = widest(titles) + 3 > cell
    top = widest(titles) + 5 if upright else 12

    sheet = Sheet(width)
    for row, name in enumerate(effects.index):
        sheet.text(left - 4, top + (row + 0.5) * _ROW, fitted(labels(name), left - 5, canvas.TINY), "end")
    for column, table in enumerate(each_table.values()):
        x = left + (column + 0.5) * cell
        if cell >= canvas.TINY or column % math.ceil(canvas.TINY / cell) == 0:
            sheet.text(
                x, top - (3 if upright else 6), titles[column], "start" if upright else "middle", upright=upright
            )
        for row, name in enumerate(effects.index):
            depth, y = depths.iat[row, column], top + row * _ROW
            shade = (
                colors.to_hex(_SHADES(0.5 + _DEEPEST * round(depth, 1) / 2)) if math.isfinite(depth) else canvas.RULE
            )
            if shade != colors.to_hex(_SHADES(0.5)):
                sheet.box(x - cell / 2 + 0.3, y + 0.3, x + cell / 2 - 0.3, y + _ROW - 0.3, shade)
            significant = table.answers[name].verdict == SIGNIFICANT
            direction = ("▲" if depth > 0 else "▼") if significant else ""
            colour = canvas.INK if significant else canvas.QUIET
            text = cells[column][row] if numbered else direction
            sheet.text(x, y + _ROW / 2, text, "middle", colour=colour, bold=significant and numbered)
    for y in (top, top + len(effects) * _ROW):
        sheet.line([(left, y), (left + len(cells) * cell, y)], canvas.GREY, 0.4)
    what = f"Change in {labels(response)}, %" if log else f"Change in {labels.axis(response)}"
    key = "Bold is significant." if numbered else "A significant ▲ rise or ▼ fall; darker is larger."
    sheet.height = sheet.paragraph(top + len(effects) * _ROW + 3, f"{what}. {key}") + 2
    return sheet


def best_speedups(study: Study, response: str) -> pd.Series:
    """Return each workload's speed-up over the baseline at the study's best point."""
    point = tuple(best.best_run(study.measured)[study.space.names])
    return best.speedups(study.measured, response).loc[[point]].iloc[0].dropna()


def speedups(ax: Axes, values: pd.Series, labels: Labels, response: str) -> Axes:
    """The gain over the baseline at the best point that was run. The line at 1 is no change."""
    rows = np.arange(len(values))
    bars = ax.barh(rows, values, color=np.where(values.index == GEOMEAN, canvas.INK, canvas.GREY), height=0.7)
    ax.axvline(1, color=canvas.INK, linewidth=0.8, zorder=0)
    ax.bar_label(bars, fmt="%.2f", padding=3, fontsize=canvas.TINY, bbox={"color": "white", "pad": 0})
    ax.set_yticks(rows, [canvas.label(labels(name), 18) for name in values.index])
    ax.set(ylim=(len(values) - 0.4, -0.6), xlim=(0, 1.2 * max(values.max(), 1)))
    return canvas.finish(ax, f"speed-up in {canvas.label(labels(response), 18)}")


def likeness_tree(study: Study, response: str) -> tuple[list[str], np.ndarray]:
    """Return the workloads and their complete-linkage tree, by the angle between their vectors of effects."""
    table = effect_table(study, response).drop(columns=GEOMEAN, errors="ignore").fillna(0)
    table = table.loc[:, table.abs().sum() > 0]
    if table.shape[1] < 2:
        raise InputError("Comparing workloads takes at least two that have effects.")
    tree = hierarchy.linkage(table.T, "complete", "cosine")
    tree[:, 2] = tree[:, 2].clip(0)
    return list(table.columns), tree


def alike_groups(study: Study, response: str) -> list[list[str]]:
    """Return the groups of two or more workloads that respond to the factors in nearly the same proportions."""
    names, tree = likeness_tree(study, response)
    groups = pd.Series(names).groupby(hierarchy.fcluster(tree, ALIKE, "distance"), sort=False).agg(list)
    return [group for group in groups if len(group) > 1]


def likeness(ax: Axes, study: Study, response: str) -> Axes:
    """Workloads that join left of the dashed line respond to the factors in nearly the same proportions."""
    (names, tree), labels = likeness_tree(study, response), labels_of(study)
    drawn = hierarchy.dendrogram(tree, no_plot=True)
    for heights, rows in zip(drawn["dcoord"], drawn["icoord"], strict=True):
        ax.plot(heights, rows, color=canvas.BLUE, linewidth=1.2)
    ax.axvline(ALIKE, color=canvas.RED, linestyle="--", linewidth=1)
    ax.set_yticks(5 + 10 * np.arange(len(names)), [canvas.label(labels(names[leaf]), 18) for leaf in drawn["leaves"]])
    ax.set(xlim=(0, None), ylim=(10 * len(names), 0))
    ax.locator_params("x", nbins=5)
    return canvas.finish(ax, "difference in their effects")
