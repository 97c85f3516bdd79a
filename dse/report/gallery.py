"""Every figure by name, drawn on a user's axes."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from dse.errors import InputError
from dse.names import match, unknown
from dse.predictor.fitting import learning_curve
from dse.predictor.predictor import Predictor
from dse.progress import showing
from dse.report import canvas
from dse.report.figures import answers, comparisons, designs, suite, tier_one, tier_two
from dse.report.rendering import POINTS_PER_INCH
from dse.report.sheet import Sheet
from dse.report.view import View, labels_of
from dse.screening.screening import Screening
from dse.study.study import Study

#: Draws on the axes, or lays a sheet out for their width. It takes them, the result, and then its options.
Drawing = Callable[..., Axes | Sheet]
Names = Iterable[str] | None


def _view(result: Any, response: str | None, workload: str | None) -> View:
    """Return the view that was meant; by default that of the first response and the geometric mean."""
    if not isinstance(result, Study):
        return View.alone(result)
    result.measured.require_success()
    measured = result.measured
    return View.of_study(result, *measured.resolve(response or measured.responses[0], workload or measured.headline))


def _effects(ax: Axes, result: Any, response: str | None = None, workload: str | None = None) -> Sheet:
    return answers.effects(_view(result, response, workload), canvas.points_wide(ax))


def _interactions(ax: Axes, result: Any, response: str | None = None, workload: str | None = None) -> Sheet:
    return answers.interactions(_view(result, response, workload), canvas.points_wide(ax))


def _curves(
    ax: Axes, study: Study, response: str | None = None, workload: str | None = None, factors: Names = None
) -> Sheet:
    return answers.curves(_view(study, response, workload), canvas.points_wide(ax), factors)


def _contour(
    ax: Axes, result: Any, response: str | None = None, workload: str | None = None, factors: Names = None
) -> Axes:
    return designs.contour(ax, _view(result, response, workload), factors)


def _learning(ax: Axes, predictor: Predictor) -> Axes:
    return tier_two.learning(ax, learning_curve(predictor))


def _heat_map(ax: Axes, study: Study, response: str | None = None) -> Sheet:
    return suite.heat_map(study, study.measured.resolve_response(response), canvas.points_wide(ax))


def _speedups(ax: Axes, study: Study, response: str | None = None) -> Axes:
    response = study.measured.resolve_response(response)
    return suite.speedups(ax, suite.best_speedups(study, response), labels_of(study), response)


def _likeness(ax: Axes, study: Study, response: str | None = None) -> Axes:
    return suite.likeness(ax, study, study.measured.resolve_response(response))


def _front(ax: Axes, study: Study, response: str | None = None, predicted: bool = False) -> Axes:
    return designs.front(ax, study, labels_of(study), study.pareto(predicted=True) if predicted else None)


def _compare(ax: Axes, study: Study, response: str | None = None) -> Axes:
    return comparisons.compare(ax, study.compare(response), labels_of(study))


def _sweep(
    ax: Axes, study: Study, factor: str | None = None, response: str | None = None, workload: str | None = None
) -> Axes:
    table = study.sweep(factor, response)
    workload = None if workload is None else match(workload, table.columns, "workload")
    return comparisons.sweep(ax, table, study.space.factors[table.index.names[1]], labels_of(study), workload)


def _breakdown(ax: Axes, study: Study, name: str | Sequence[str] | None = None) -> Axes:
    return comparisons.breakdown(ax, study.breakdown(name), labels_of(study))


def _where_it_helps(
    ax: Axes, study: Study, design: str | None = None, response: str | None = None, workload: str | None = None
) -> Sheet:
    design = design or next(iter(study.settings.compare), "")
    table = study.where_it_helps(design, response, workload)
    table = table.set_axis(table.attrs["labelled"])
    return comparisons.where_it_helps(table, labels_of(study)(design), canvas.points_wide(ax))


def _by_name(*drawings: Drawing) -> dict[str, Drawing]:
    return {drawing.__name__.lstrip("_"): drawing for drawing in drawings}


FIGURES: dict[type, dict[str, Drawing]] = {
    Screening: _by_name(tier_one.pareto, tier_one.half_normal, tier_one.main_effects, tier_one.interaction, _effects),
    Predictor: _by_name(
        tier_two.predicted, tier_two.residuals, _learning, tier_two.curves, _contour, _effects, _interactions
    ),
    Study: _by_name(_heat_map, _effects, _curves, _interactions, _contour, _speedups, _likeness, _front)
    | _by_name(_compare, _sweep, _breakdown, _where_it_helps),
}


def _default(result: Any) -> str:
    if not isinstance(result, Study):
        return "pareto" if isinstance(result, Screening) else "predicted"
    if result.settings.only_listed:
        return "compare" if result.settings.compare else "sweep"
    return "heat_map" if result.settings.workloads else "effects"


@showing("Analysing")
def draw(result: Any, name: str | None, ax: Axes | None, options: Mapping[str, Any]) -> Axes:
    """Draw one of a result's figures."""
    known = next(drawings for kind, drawings in FIGURES.items() if isinstance(result, kind))
    name = match(name or _default(result), known, "figure")
    allowed = list(inspect.signature(known[name]).parameters)[2:]
    if not isinstance(result, Study):
        allowed = [key for key in allowed if key not in ("response", "workload")]
    for key in options:
        if key not in allowed:
            raise InputError(unknown(key, allowed, f"option of {name!r}:"))
    if ax is not None:
        drawn = known[name](ax, result, **options)
        return drawn.draw(ax) if isinstance(drawn, Sheet) else drawn

    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(6.9, 4.4), layout="constrained")
    try:
        drawn = known[name](ax := figure.subplots(), result, **options)
    except BaseException:
        pyplot.close(figure)  # or a notebook would show empty axes under the error
        raise
    if isinstance(drawn, Sheet):
        figure.set_layout_engine("none")
        figure.set_size_inches(drawn.width / POINTS_PER_INCH, drawn.height / POINTS_PER_INCH)
        ax.set_position((0, 0, 1, 1))
        drawn.draw(ax)
    return ax
