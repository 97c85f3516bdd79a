"""The table of answers as pictures: effects, effect curves and interactions. They compute no number of their own."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from matplotlib import ticker

from dse.errors import InputError
from dse.names import match_all
from dse.predictor.predictor import percent
from dse.report.canvas import BLUE, GREY, INK, PALE_BLUE, QUIET, RED, RULE, SMALL, TINY
from dse.report.obstacles import BEYOND, FAILS, closed_levels
from dse.report.sheet import Sheet, fitted, widest, width_of, wrapped
from dse.report.text import change
from dse.report.view import View
from dse.runs.observations import Observations
from dse.screening.verdicts import DROPPED, MINOR, SIGNIFICANT
from dse.space.factor import show
from dse.study.answers.table import Answer, Ground
from dse.study.answers.words import distinct_pairs

MAX_FACTORS, MAX_CURVES, MAX_PAIRS = 24, 18, 6
HEADINGS = {SIGNIFICANT: "Significant", MINOR: "Minor or unclear", DROPPED: "Dropped"}
_FILLS = {SIGNIFICANT: "#5AA5D2", MINOR: PALE_BLUE, DROPPED: RULE}
#: From this width in points, levels and intervals get columns of their own.
_WIDE = 380
#: Ticks for large changes, as ratios, the most wanted first.
_RATIOS = (1, 0.5, 2, 0.1, 10, 0.25, 4, 0.01, 100, 0.001, 1000, 0.75, 1.5, 1.25)
_SIGNS = {FAILS: "\N{MULTIPLICATION SIGN}", BEYOND: "\N{WHITE UP-POINTING TRIANGLE}"}
Scale = Callable[[float], float]


def typeset(text: str) -> str:
    """Return numbers with a true minus sign."""
    return text.replace("-", "\N{MINUS SIGN}")


def change_in(view: View) -> str:
    """Return the title of an axis of effects."""
    return f"change in {view.labels(view.response) if view.table.runs.log else view.labels.axis(view.response)}"


def span(view: View, answer: Answer) -> str:
    """Return "500 to 1000 MHz": the levels between which a factor's effect is taken."""
    if answer.profile is None:
        return ""
    return f"{show(answer.profile.levels[0])} to {view.labels.level(answer.name, answer.profile.levels[-1])}"


def interval(runs: Observations, answer: Answer) -> str:
    """Return "-44% to -38%"."""
    return " to ".join(filter(None, [change(runs, end) for end in answer.interval]))


def share(part: float) -> str:
    """Return a share of the variance, short enough for a cell."""
    return percent(part).replace("under ", "<")


def _reach(effects: Iterable[float], ends: Iterable[float] = ()) -> tuple[float, float]:
    """Return a range that holds zero and the effects, and their intervals unless those would dwarf them."""
    centres = [0.0, *filter(math.isfinite, effects)]
    most = 4 * max(map(abs, centres)) or math.inf
    values = centres + [min(max(end, -most), most) for end in ends if math.isfinite(end)]
    margin = 0.03 * (max(values) - min(values)) or 0.01
    return min(values) - margin, max(values) + margin


def _scale(reach: tuple[float, float], start: float, end: float) -> Scale:
    """Return where a value lies between two places on the sheet. One beyond the reach lies at the edge."""
    return lambda value: float(np.interp(value, reach, (start, end)))


def _ticks(runs: Observations, reach: tuple[float, float], place: Scale, upright: bool = False) -> dict[float, str]:
    """Return round changes by their place on the sheet, with room between their labels."""
    even = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    if not runs.log:
        wanted = sorted(even.tick_values(*reach), key=abs)
    elif reach[1] - reach[0] > 1:
        wanted = [math.log(ratio) for ratio in _RATIOS]
    else:
        wanted = [math.log1p(step) for step in sorted(even.tick_values(*np.expm1(reach)), key=abs) if step > -1]
    ticks: dict[float, str] = {}
    for value in (each for each in wanted if reach[0] <= each <= reach[1]):
        text = typeset(change(runs, 0.0 if abs(value) < 1e-9 * (reach[1] - reach[0]) else value))
        rooms = {at: TINY + 3 if upright else width_of(text + other) / 2 + 5 for at, other in ticks.items()}
        if all(abs(place(value) - at) >= room for at, room in rooms.items()):
            ticks[place(value)] = text
    return ticks


def _axis(sheet: Sheet, view: View, reach: tuple[float, float], x: Scale, top: float, bottom: float) -> float:
    """Draw an axis of effects with its grid under all else, and return the height at which its title ends."""
    grid = Sheet(sheet.width)
    for at, text in _ticks(view.table.runs, reach, x).items():
        grid.line([(at, top), (at, bottom)], RULE, 0.4)
        grid.text(at, bottom + 6, text, "middle", colour=QUIET)
    grid.line([(x(0), top), (x(0), bottom)], QUIET)
    title = fitted(change_in(view), sheet.width - 4)
    middle = min((x(reach[0]) + x(reach[1])) / 2, sheet.width - width_of(title, SMALL) / 2 - 2)
    grid.text(middle, bottom + 17, title, "middle", SMALL)
    sheet.shapes[:0] = grid.shapes
    return bottom + 24


def effects(view: View, width: float) -> Sheet:
    """Return the factors in order, each with its effect, its interval and its share of the variance."""
    runs, answers = view.table.runs, list(view.table.answers.values())[:MAX_FACTORS]
    sheet, wide = Sheet(width), width >= _WIDE
    columns = {"effect": [typeset(change(runs, each.effect)) or "?" for each in answers]}
    if wide:
        columns["95% interval"] = [typeset(interval(runs, each)) for each in answers]
    columns["share"] = [share(each.total_share) for each in answers]
    right, rights = width - 1, {}
    for title, cells in reversed(columns.items()):
        rights[title] = right
        right -= widest([title, *cells], bold=title == "effect") + (9 if wide else 5)

    spans = [span(view, each) for each in answers]
    names = max(widest([view.labels(each.name) for each in answers], SMALL), 0 if wide else widest(spans), 66)
    names = min(names, (0.3 if wide else 0.4) * width)
    levels = min(widest(spans), 0.17 * width) if wide else 0
    turning = {each.name: each.profile.effects for each in answers if each.ground is Ground.TURNS and each.profile}
    centres = [each.effect for each in answers] + [effect for each in turning.values() for effect in each]
    reach = _reach(centres, [end for each in answers for end in each.interval])
    x = _scale(reach, names + levels + (18 if wide else 6), right)

    for title, at in rights.items():
        sheet.text(at, 6, title, "end", colour=QUIET)
    y, verdict = 0.0, ""
    for row, answer in enumerate(answers):
        if answer.verdict != verdict:
            verdict, y = answer.verdict, y + (15 if row else 12)
            sheet.text(1, y - 6, HEADINGS[verdict], colour=QUIET, bold=True)
            sheet.line([(1, y), (width - 1, y)], GREY, 0.4)
        two_lines = not wide and verdict != DROPPED and bool(spans[row])
        height, colour = 19.5 if two_lines else 12, QUIET if verdict == DROPPED else INK
        middle = y + height / 2 + 1
        sheet.text(1, y + 7, fitted(view.labels(answer.name), names), size=SMALL, colour=colour)
        if wide or two_lines:
            place = (names + 10, middle) if wide else (1, y + 15.8)
            sheet.text(*place, fitted(spans[row], levels or names, TINY), colour=QUIET)
        if answer.name in turning:
            sheet.box(x(min(turning[answer.name])), middle - 4, x(max(turning[answer.name])), middle + 4, "white", BLUE)
        if math.isfinite(answer.effect):
            sheet.box(x(0), middle - 4, x(answer.effect), middle + 4, _FILLS[verdict])
            _whisker(sheet, answer.interval, x, middle, colour)
        for title, cells in columns.items():
            bold = title == "effect" and verdict == SIGNIFICANT
            sheet.text(rights[title], middle, cells[row], "end", colour=colour, bold=bold)
        y += height
    sheet.height = _axis(sheet, view, reach, x, 12, y + 3)
    if turning:
        sheet.height = sheet.paragraph(sheet.height, "An outline spans the effects of all of a factor's levels.", QUIET)
    return sheet


def _whisker(sheet: Sheet, ends: tuple[float, float], x: Scale, y: float, colour: str) -> None:
    """An end that lies beyond the axis has no cap."""
    if not math.isnan(ends[0] + ends[1]):
        left, right = map(x, ends)
        before, after = (0 if at in (x(-math.inf), x(math.inf)) else 2 for at in (left, right))
        points = [(left, y - before), (left, y + before), (left, y), (right, y), (right, y - after), (right, y + after)]
        sheet.line(points, colour, 0.7)


def curved(view: View) -> list[str]:
    """Return the factors that have an effect curve, the largest first."""
    return [name for name, each in view.table.answers.items() if each.profile and each.verdict != DROPPED]


def curves(view: View, width: float, factors: Iterable[str] | None = None) -> Sheet:
    """Return a panel for each kept factor, with each level's effect over the first, all on one scale."""
    profiles = {name: each.profile for name, each in view.table.answers.items() if each.profile}
    names = curved(view)[:MAX_CURVES] if factors is None else match_all(factors, profiles, "factor")
    if not names:
        raise InputError("No factor is kept, so there is no curve to draw.")
    centres, margins = (np.concatenate([getattr(profiles[n], part) for n in names]) for part in ("effects", "errors"))
    reach = _reach(centres, [*(centres - margins), *(centres + margins)])
    height, gap = 56 if width >= _WIDE or len(names) <= 9 else 40, 7
    left = widest(_ticks(view.table.runs, reach, _scale(reach, height, 0), upright=True).values()) + 4
    across = min(len(names), max(int((width - left) // 62), 1))
    room = (width - left) / across - gap
    closed = {name: closed_levels(view, name) for name in names}

    sheet = Sheet(width)
    sheet.text(1, 6, fitted(f"{change_in(view)}, from the first level", width - 2), size=SMALL)
    top = 16.0
    for start in range(0, len(names), across):
        y, row = _scale(reach, top + height, top), names[start : start + across]
        ticks = _ticks(view.table.runs, reach, y, upright=True)
        titles = [wrapped(view.labels.axis(name), room + gap - 3) for name in row]
        for at, text in ticks.items():
            sheet.text(left - 2, at, text, "end", colour=QUIET)
        for column, (name, title) in enumerate(zip(row, titles, strict=True)):
            edge = left + gap / 2 + column * (room + gap)
            sheet.box(edge, top, edge + room, top + height, "#F5F6F8")
            for at in ticks:
                sheet.line([(edge, at), (edge + room, at)], GREY if at == y(0) else RULE, 0.4)
            _curve(sheet, view, name, closed[name], (edge, edge + room), y, top + height)
            for line, text in enumerate(title):
                sheet.text(edge + room / 2, top + height + 15 + 8 * line, text, "middle")
        top += height + 18 + 8 * max(map(len, titles))
    reasons = sorted({reason for each in closed.values() for reason in each.values()})
    key = "; ".join(f"{_SIGNS[reason]} {reason}" for reason in reasons)
    sheet.height = sheet.paragraph(top - 4, key, RED) if key else top - 4
    return sheet


def _curve(
    sheet: Sheet, view: View, name: str, closed: dict, edges: tuple[float, float], y: Scale, bottom: float
) -> None:
    factor, profile = view.space.factors[name], view.table.answers[name].profile
    assert profile is not None
    levels = list(dict.fromkeys([*profile.levels, *closed]))
    along = factor.scaled(levels) if factor.ordered else np.arange(len(levels))
    inset = 5 if factor.ordered else (edges[1] - edges[0]) / len(levels) / 2
    x = dict(zip(levels, np.interp(along, (min(along), max(along)), (edges[0] + inset, edges[1] - inset)), strict=True))
    points = [(x[level], *each) for level, *each in zip(profile.levels, profile.effects, profile.errors, strict=True)]
    banded = [(at, y(mid - error), y(mid + error)) for at, mid, error in points if math.isfinite(error)]
    if factor.ordered:
        sheet.area([(at, low) for at, low, _ in banded] + [(at, high) for at, _, high in banded[::-1]], PALE_BLUE)
        sheet.line([(at, y(effect)) for at, effect, _ in points], BLUE, 1)
    else:
        for at, low, high in banded:
            sheet.line([(at, low), (at, high)], PALE_BLUE, 5)
    for at, effect, _ in points:
        sheet.dot(at, y(effect), BLUE)
    for level, reason in closed.items():
        sheet.text(x[level], bottom - 4, _SIGNS[reason], "middle", SMALL, RED, bold=True)

    taken: list[tuple[float, float]] = []
    ordered = sorted(levels, key=x.__getitem__)
    for level in [ordered[0], ordered[-1], *ordered[1:-1]]:  # the ends have the first claim to a label
        text = fitted(show(level), (edges[1] - edges[0]) / 2, TINY)
        half = width_of(text) / 2
        at = min(max(x[level], edges[0] + half - 1), edges[1] - half + 1)
        if all(abs(at - other) >= half + other_half + 4 for other, other_half in taken):
            taken.append((at, half))
            sheet.text(at, bottom + 6, text, "middle", colour=QUIET)


def interactions(view: View, width: float) -> Sheet:
    """Return, for each of the strongest pairs, one factor's effect at two levels of the other."""
    runs, pairs, labels = view.table.runs, distinct_pairs(view.table)[:MAX_PAIRS], view.labels
    if not pairs:
        raise InputError("The runs show no interaction, so there is none to draw.")
    sides = {
        pair: [(labels(pair.partner), f"at {labels.level(pair.partner, at)}") for at in pair.partner_levels]
        for pair in pairs
    }
    names = min(widest(" ".join(side) for each in sides.values() for side in each) + 7, 0.56 * width)
    numbers = widest((change(runs, effect) for pair in pairs for effect in pair.effects), bold=True) + 8
    reach = _reach(effect for pair in pairs for effect in pair.effects)
    x = _scale(reach, names + 6, width - numbers)

    sheet, y = Sheet(width), 0.0
    for pair in pairs:
        part = f"share {share(pair.share)}"
        title = f"{labels(pair.factor)} from {span(view, view.table.answers[pair.factor])}"
        sheet.box(0, y, width, y + 13, "#F5F6F8")
        sheet.text(1, y + 6.5, fitted(title, width - width_of(part) - 8), size=SMALL)
        sheet.text(width - 1, y + 6.5, part, "end", colour=QUIET)
        y += 14
        for (partner, level), effect in zip(sides[pair], pair.effects, strict=True):
            level = fitted(level, names / 2, TINY)
            sheet.text(7, y + 6, f"{fitted(partner, names - 7 - width_of(f' {level}'), TINY)} {level}", colour=QUIET)
            sheet.box(x(0), y + 2, x(effect), y + 10, _FILLS[SIGNIFICANT])
            sheet.text(width - 1, y + 6, typeset(change(runs, effect)), "end", bold=True)
            y += 11
        y += 5
    sheet.height = _axis(sheet, view, reach, x, 0, y - 2)
    return sheet
