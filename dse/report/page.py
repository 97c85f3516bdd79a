"""Setting a report as one HTML file."""

import functools
from pathlib import Path
from typing import Any

import jinja2
from threadpoolctl import threadpool_limits

from dse.errors import InputError
from dse.progress import showing
from dse.report import cells
from dse.report.contents import contents
from dse.report.exports import export_all
from dse.report.images import Images, packed
from dse.report.rendering import house_style
from dse.saving import write_whole
from dse.study.answers.summary import analyse
from dse.study.study import Study


def write_report(result: Any, path: Path, export: Path | None) -> Path:
    """Write the report, and any export, and return the report's path."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. The report is one file, such as {path / 'report.html'}.")
    if isinstance(result, Study):
        result.measured.require_success()
        analyse(result.answers, result.measured.subjects)
    with threadpool_limits(1), showing("Writing the report"):
        document = contents(result)
        page = set_in("report.html", document=document)
        if export is not None:
            export_all(document, export)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, page.encode())
    return path


def set_in(template: str, **content: Any) -> str:
    """Return content as HTML, with its pictures drawn."""
    with house_style():
        return _templates().get_template(template).render(images=Images(), **content)


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dse.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(cells=cells, packed=packed, kind=lambda block: type(block).__name__)
    return environment
