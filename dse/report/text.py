"""Numbers and names as a cell or a label holds them."""

import math

from dse.runs import amounts
from dse.runs.observations import Observations


def number(value: float) -> str:
    """Return a result to four digits, and nothing for a missing one. The profiler's script writes them alike."""
    return "" if math.isnan(value) else amounts.number(value)


def change(runs: Observations, effect: float) -> str:
    """Return an effect with the digits that the sentences give it, short enough for a cell: "-41%"."""
    if not math.isfinite(effect):
        return ""
    text = amounts.signed(runs, effect)
    return text[1:] if text[1:] in ("0", "0%") else text


def one_line(text: object) -> str:
    """Return text without line breaks, or the control characters that XML and LaTeX refuse."""
    return "".join(filter(str.isprintable, " ".join(str(text).split())))
