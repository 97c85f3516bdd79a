"""Recorded runs as the evaluator: a study replays them, and sees a result only by asking for it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dse.errors import InputError
from dse.evaluators.protocol import Evaluator
from dse.evaluators.watching import digest
from dse.names import match
from dse.space.factor import Value, define
from dse.space.inference import as_levels
from dse.space.space import Point, Space
from dse.space.written import require_readable
from dse.tables import columns


class TableEvaluator(Evaluator):
    """Looks a point up in a table. Where a point was recorded several times, it gives the median of its successes."""

    def __init__(self, frame: pd.DataFrame, space: Space, responses: Sequence[str]) -> None:
        frame = space.rows_of(frame)
        named = {name: match(name, frame.columns, "column") for name in responses}
        keys, statuses = space.keys(space.parse(frame)), columns.statuses(frame, list(named.values()), space.names)
        values = pd.DataFrame({name: columns.results(frame, column, statuses) for name, column in named.items()})
        cells = {key: cell for cell, key in enumerate(dict.fromkeys(keys))}
        medians = values.groupby(np.array([cells[key] for key in keys])).median().to_dict("records")
        self._names = space.names
        self._results: dict[Point, dict[str, Any]] = dict(zip(cells, medians, strict=True))
        for key, status in zip(keys, statuses, strict=True):
            if status != "ok" and np.isnan(self._results[key][responses[0]]):
                self._results[key]["status"] = status
        self._digest = digest(frame.to_csv(index=False).encode())

    def __call__(self, point: Mapping[str, Value]) -> dict[str, Any]:
        return self._results[tuple(point[name] for name in self._names)]

    def fingerprint(self) -> dict[str, str]:
        return {"table": self._digest}


def _levels(frame: pd.DataFrame, name: str, described: Any) -> pd.Series:
    """Return a factor's column, as text where the campaign's levels or the file's spelling show that it is."""
    column = frame[match(name, frame.columns, "column")]
    require_readable(column)
    if isinstance(described, Mapping) and "levels" not in described:
        return column if "low" in described or "when" in described else as_levels(column)
    return define(name, described).cells(column)


def shared_space(frames: Iterable[pd.DataFrame], factors: Mapping[str, Any], constraints: Iterable[str]) -> Space:
    """Return the space of the points that all the tables have."""
    shared = None
    for frame in frames:
        columns.check_table(frame)
        own = pd.DataFrame({name: _levels(frame, name, factors[name]) for name in factors})
        if shared is not None:
            own = shared.rows_of(own)
        if own.empty:
            raise InputError("There is no feasible point: the workloads' tables have no point in common.")
        shared = Space.from_table(own, factors, constraints)
    assert shared is not None
    return shared
