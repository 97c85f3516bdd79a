"""Data goes to stdout, and messages to stderr."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def say(message: str) -> None:
    from tqdm import tqdm

    tqdm.write(message, sys.stderr)  # above any progress bar


def say_written(report: Path, export: Path | None) -> None:
    say(f"The report is {report}")
    if export:
        say(f"The figures and tables are in {export}, and {export / 'captions.md'} lists them.")


def print_csv(frame: "pd.DataFrame") -> None:
    from dse.tables.files import to_csv

    sys.stdout.write(to_csv(frame))


def split(names: str | None) -> list[str]:
    """Return the names in "A,B"."""
    return [name.strip() for name in (names or "").split(",") if name.strip()]
