"""A view's detail: effect curves, interactions, each factor's verdict, and what related results were worth."""

from functools import partial
from typing import Any

import pandas as pd

from dse.predictor.predictor import percent
from dse.report.document import Picture, Row, Section, Table, Text
from dse.report.figures import answers as figures
from dse.report.text import change
from dse.report.view import View
from dse.study.answers import words
from dse.study.answers.worth import worth
from dse.study.settings import GEOMEAN


def details(view: View) -> list[Section]:
    """Return the sections that every view has."""
    return [
        Section("Effect curves", _curves(view)),
        Section("Interactions", _interactions(view)),
        Section("Each factor", _verdicts(view)),
    ]


def _curves(view: View) -> list[Any]:
    if not (kept := figures.curved(view)):
        return [Text("No factor is kept, so there is no curve to draw.")]
    caption = (
        f"{'Predicted' if view.predictor else 'Estimated'} change in {view.subject} from each kept factor's first "
        f"level, averaged over the other factors, with 95% bands.{_first(figures.MAX_CURVES, len(kept))}"
    )
    levels = words.level_frame(view.table)
    return [
        Row([Picture("effect curves", caption, partial(figures.curves, view), wide=len(kept) > 2)]),
        Table(
            "level effects",
            _levels(view, levels),
            f"Each level's effect on {view.subject}, over its factor's first.",
            0,
            data=levels,
        ),
    ]


def _interactions(view: View) -> list[Any]:
    data = words.interaction_frame(view.table)
    if data.empty:
        return [Text("The runs show no interaction.")]
    caption = (
        f"The strongest interactions in {view.subject}: one factor's effect at two levels of another. A share is the "
        f"pair's part of the variance.{_first(figures.MAX_PAIRS, len(data))}"
    )
    wording, pairs = words.Wording(view.table, view.labels), words.distinct_pairs(view.table)
    frame = pd.DataFrame([{"interaction": wording.describe_pair(p), "share": figures.share(p.share)} for p in pairs])
    table = Table("interactions", frame, f"Every interaction that was found in {view.subject}.", data=data)
    return [Row([Picture("interaction bars", caption, partial(figures.interactions, view)), table])]


def _first(most: int, count: int) -> str:
    return f" These are the first {most} of {count}." if count > most else ""


def _levels(view: View, levels: pd.DataFrame) -> pd.DataFrame:
    runs, labels = view.table.runs, view.labels
    rows = [
        (
            f"{labels(name)} at {labels.level(name, level)}",
            change(runs, effect),
            f"{change(runs, low)} to {change(runs, high)}",
        )
        for name, level, effect, low, high in levels[levels["factor"].duplicated()].itertuples(index=False)
    ]
    return pd.DataFrame(rows, columns=["level", "effect", "95% interval"])


def _verdicts(view: View) -> list[Table]:
    runs, labels, answers = view.table.runs, view.labels, view.table.answers.values()
    data = words.verdict_frame(view.table).reset_index()
    wording = words.Wording(view.table, labels)
    reasons = pd.DataFrame(
        [{"factor": labels(each.name), "verdict": each.verdict, "reason": wording.sentence(each)} for each in answers]
    )
    numbers = pd.DataFrame(
        {
            "factor": [labels(each.name) for each in answers],
            "effect": [change(runs, each.effect) for each in answers],
            "95% interval": [figures.interval(runs, each) for each in answers],
            "share": [figures.share(each.total_share) for each in answers],
        }
    )
    caption = (
        f"Each factor's effect on {view.subject} from its low level to its high one, and its share of the variance."
    )
    return [
        Table("verdicts", reasons, f"The verdict on each factor of {view.subject}, and why.", 500, data=data),
        Table("effect sizes", numbers, caption, 0, data=data.drop(columns="reason")),
    ]


def related(view: View) -> list[Section]:
    """Return what each related source was worth: to this workload, or to each of a geometric mean's."""
    study = view.study
    if not (study and study.related and view.predictor):
        return []
    suite = [name for each, name in study.measured.subjects if each == view.response and name != GEOMEAN]
    rows = [
        {
            "source": each.source,
            **({"workload": view.labels(workload)} if view.workload == GEOMEAN else {}),
            "used": "yes" if each.used else "no",
            "correlation": round(each.correlation, 2),
            "error with": percent(each.error),
            "error without": percent(each.error_without),
        }
        for workload in (suite if view.workload == GEOMEAN else [view.workload])
        for each in worth(study.models, view.response, workload)
    ]
    caption = (
        f"Each related source's correlation with the runs of {view.labels(view.response)}, and the predictor's "
        "estimated error with it and without. A source's rows are never counted as runs."
    )
    return [Section("What the related sources were worth", [Table("related sources", pd.DataFrame(rows), caption)])]
