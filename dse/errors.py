"""The one error and the one warning that `dse` addresses to its users."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the cause and the cure."""


class DseWarning(UserWarning):
    """The result stands, but its reader should know this."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Start the message of any `InputError` within with what it is about, such as a file."""
    try:
        yield
    except InputError as problem:
        raise InputError(f"{subject}: {problem}") from None


def warn(message: str) -> None:
    """Issue a `DseWarning` that points at the caller's own line, however deep inside `dse` it arises."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("dse", "functools"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DseWarning, stacklevel=level)
