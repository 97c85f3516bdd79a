"""Data goes to stdout, and messages to stderr."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def say(message: str) -> None:
    from tqdm import tqdm

    tqdm.write(message, sys.stderr)  # above any progress bar


def print_csv(frame: "pd.DataFrame") -> None:
    from dse.tables.files import to_csv

    sys.stdout.write(to_csv(frame))


def split(names: str | None) -> list[str]:
    """Return the names in "A,B"."""
    return [name.strip() for name in (names or "").split(",") if name.strip()]
