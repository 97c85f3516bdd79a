"""A table's cells as text, as every form of it shows them."""

import re

import pandas as pd

from dse.report.text import number, one_line

_NUMBER = r"(under |over |<)?[-+\N{MULTIPLICATION SIGN}]?\d[\d,.]*(e[-+]\d+)?%?"
_AMOUNT = re.compile(f"{_NUMBER}( to {_NUMBER})?|measured|predicted|")
#: A page prints this many columns beside the first, and a wider table goes on below.
_PAGE_COLUMNS = 8


def texts(frame: pd.DataFrame) -> list[list[str]]:
    """Return a table's rows, with numbers to four digits and nothing for a missing value."""
    rows = frame.astype(object).itertuples(index=False)
    return [[number(cell) if isinstance(cell, float) else one_line(cell) for cell in row] for row in rows]


def flush_right(frame: pd.DataFrame) -> list[bool]:
    """Return which columns are mostly numbers. The first names the rows, and never is."""
    columns = list(zip(*texts(frame), strict=True)) or [()] * frame.shape[1]
    numbers = [[bool(_AMOUNT.fullmatch(cell)) for cell in column if cell] for column in columns]
    return [place > 0 and 2 * sum(each) > len(each) for place, each in enumerate(numbers)]


def parts(frame: pd.DataFrame) -> list[pd.DataFrame]:
    """Return a table in parts that fit a printed page, each with the first column."""
    starts = range(1, max(frame.shape[1], 2), _PAGE_COLUMNS)
    return [frame.iloc[:, [0, *range(start, min(start + _PAGE_COLUMNS, frame.shape[1]))]] for start in starts]
