"""The summaries that results show in a notebook."""

from typing import Any

from dse.doe.design import Design
from dse.errors import InputError
from dse.predictor.predictor import Predictor
from dse.progress import showing
from dse.report.contents import opening
from dse.report.document import Table, Text
from dse.report.page import set_in
from dse.report.sections import record
from dse.report.sections.first_screen import first_screen
from dse.report.view import View
from dse.screening.screening import Screening
from dse.space.space import Space

_ROWS = 24


@showing("Analysing")
def summary_html(result: Any) -> str:
    """Return the first screen of a result's report; or for a space or a design, a few sentences and a table."""
    return set_in("summary.html", blocks=_blocks(result))


def _blocks(result: Any) -> list[Any]:
    if isinstance(result, Space):
        return [Text(record.describe_space(result)), Table("", record.space_table(result), shown=_ROWS)]
    if isinstance(result, Design):
        return [*map(Text, result.summary().splitlines()[:_ROWS]), Table("", result.points, shown=_ROWS)]
    if isinstance(result, Screening | Predictor):
        return [first_screen(View.alone(result))]
    try:
        result.measured.require_success()
    except InputError as problem:
        return [Text(repr(result)), Text(str(problem))]
    return [opening(result)]
