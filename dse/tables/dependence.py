"""Which columns follow from others. Experimenters set factors independently, so such a column is an outcome."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dse.tables.looks import FEW_LEVELS, Looks

#: The share of a column's variance that others must explain. Constraints and searches tie factors together a little,
#: so more is asked of a column that looks like a factor.
_EXPLAINED, _NEARLY_FIXED = 0.5, 0.9
#: That is judged on this many rows.
_SAMPLE = 2000
#: A few-valued column is derived if at most this many others fix it.
_MAX_CAUSES = 5
#: Each of them must cut its disagreement to at most this share of what the earlier ones left.
_PROGRESS = 0.9
#: Chance must fix it as well less often than this.
_CHANCE = 1e-3
#: Those searches are left out of a table with more columns than this.
_MAX_SEARCHED = 100
#: A sweep has at least this many points, of which this share have a neighbour along any one column. Random samples
#: of few points can look like that too, so a column that follows a sweep must also be correlated with it this much.
_SWEEP_POINTS, _NEIGHBOURS, _CORRELATED = 12, 0.8, 0.3


def outcomes(looks: Mapping[str, Looks]) -> list[str]:
    """Return the numeric columns that the others explain."""
    names = sorted(looks)
    table = pd.DataFrame({n: looks[n].column if looks[n].numbers is None else looks[n].numbers for n in names})
    table = table.iloc[np.argsort(pd.util.hash_pandas_object(table, index=False).to_numpy())[:_SAMPLE]]
    coded = {name: _coded(table[name], looks[name]) for name in names}
    numeric = [name for name in looks if looks[name].numbers is not None and looks[name].count > 2]
    searched = len(names) <= _MAX_SEARCHED
    few = [name for name in names if looks[name].count <= FEW_LEVELS and table[name].notna().all()]
    codes = {name: pd.factorize(table[name])[0] for name in few}
    found = [name for name in numeric if searched and name in codes and is_derived(name, codes)]

    # An outcome has more values than each of its causes, where those are levels.
    for name in sorted(numeric, key=lambda name: looks[name].count):
        own = looks[name]
        causes = [n for n in names if n not in found and looks[n].repeats and looks[n].count < own.count]
        if name not in found and causes and (searched or own.many):
            needed = _NEARLY_FIXED if own.chosen and own.repeats else _EXPLAINED
            if _explained(table[name].rank(), [coded[cause] for cause in causes]) > needed:
                found.append(name)

    # Where nearly every row has values of its own, the outcome is what a smooth function of the rest fits best.
    smooth = [name for name in numeric if name not in found and not looks[name].repeats]
    while searched and len(smooth) > 1:
        fits = {
            name: max(
                _explained(scale, [coded[other] for other in names if other != name and other not in found])
                for scale in (table[name], table[name].rank())
            )
            for name in reversed(smooth)  # results mostly come last, which settles a tie
            if not looks[name].ladder
        }
        best = max(fits, key=lambda name: round(fits[name], 6), default=None)
        if best is None or fits[best] <= _NEARLY_FIXED:
            break
        found.append(best)
        smooth.remove(best)
    return found


def _coded(column: pd.Series, looks: Looks) -> np.ndarray:
    """Return a column as the terms of a regression: a category's levels, or a number's rank, value and square."""
    if looks.numbers is None:
        return pd.get_dummies(column, dtype=float).to_numpy()
    terms = [column.rank()]
    if not looks.repeats:
        terms += [column, (column - column.mean()) ** 2]
    return np.column_stack([((term - term.mean()) / (term.std() or 1)).fillna(0) for term in terms])


def _explained(column: pd.Series, causes: Sequence[np.ndarray]) -> float:
    """Return the share of a column's variance that a regression explains, less a margin for chance."""
    known = column.notna().to_numpy()
    values, matrix = column.to_numpy()[known], np.column_stack([np.ones(len(known)), *causes])[known]
    spare = len(values) - matrix.shape[1]
    if spare < 10 or not np.ptp(values):
        return 0.0
    residual = values - matrix @ np.linalg.lstsq(matrix, values, rcond=None)[0]
    return float(1 - residual @ residual / spare / values.var(ddof=1) * (spare + 20) / spare)


def is_fixed_by(column: pd.Series, other: pd.Series) -> bool:
    """Whether rows that agree in `other` agree in `column`, so that it can have no effect of its own."""
    own, groups = pd.factorize(column, use_na_sentinel=False)[0], pd.factorize(other, use_na_sentinel=False)[0]
    one_of_each = np.zeros(groups.max() + 1, int)
    one_of_each[groups] = own
    return bool((one_of_each[groups] == own).all())


def is_grid(columns: Sequence[pd.Series]) -> bool:
    """Whether the rows are every combination of these columns' levels, each run equally often and just a few times."""
    counts = pd.DataFrame(dict(enumerate(columns))).value_counts(dropna=False)
    combinations = np.prod([float(column.nunique(dropna=False)) for column in columns])
    return bool(len(counts) == combinations and counts.min() == counts.max() <= 5)


def follow_a_sweep(looks: Mapping[str, Looks]) -> list[str]:
    """Return the columns that come after a sweep and go with it, as a compiler's registers go with the tile sizes.

    The sweep is the first columns that tell all the points apart. A fractional design has more factors after such
    columns too, but those are uncorrelated with them.
    """
    points = pd.DataFrame({name: each.ranks for name, each in looks.items()}).drop_duplicates()
    if len(points) < _SWEEP_POINTS:
        return []
    names = list(points)
    count = next(n for n in range(1, len(names) + 1) if not points.duplicated(names[:n]).any())
    swept, later = names[:count], names[count:]
    if count < 2 or not later:
        return []
    for name in swept:
        if points.duplicated([each for each in swept if each != name], keep=False).mean() < _NEIGHBOURS:
            return []
    correlation = points.corr().loc[swept, later].abs().max()
    ordered = [name for name in later if looks[name].numbers is not None or looks[name].count == 2]
    return [name for name in ordered if correlation[name] > _CORRELATED]


def pattern(column: pd.Series, ordered: bool) -> bytes:
    """Return what two columns have in common if they always change together."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    if ordered and len(values) > max(len(column) / 2, 2):  # nearly every run differs, so only the order can match
        ranks = column.rank().to_numpy()
        return min(ranks.tobytes(), (column.count() + 1 - ranks).tobytes())
    return codes.tobytes()


def is_derived(name: str, codes: Mapping[str, np.ndarray]) -> bool:
    """Whether a few other columns fix this one, as occupancy follows from an SM's limits.

    In a fractional design each factor follows from others too, but there the others follow from it in turn.
    """

    def cells(names: Sequence[str]) -> np.ndarray:
        return pd.factorize(sum(codes[each] * FEW_LEVELS**i for i, each in enumerate(names)))[0]

    def disagreement(groups: np.ndarray, values: np.ndarray) -> float:
        """The share of the pairs of rows in one group whose values differ."""
        together, alike = (int(n @ (n - 1)) for n in map(np.bincount, (groups, groups * FEW_LEVELS + values)))
        return 1 - alike / together if together else 1.0

    own, causes = codes[name], list[str]()
    # An outcome tells much about its causes too, but has at least as many values as each of them.
    simpler = [each for each in codes if each != name and codes[each].max() <= own.max()]
    groups = np.zeros_like(own)
    left = disagreement(groups, own)
    while left > 0:
        others = [each for each in simpler if each not in causes]
        tried = {each: disagreement(groups * FEW_LEVELS + codes[each], own) for each in others}
        if len(causes) == _MAX_CAUSES or min(tried.values(), default=1) > _PROGRESS * left:
            return False
        causes.append(min(tried, key=tried.__getitem__))
        groups, left = cells(causes), tried[causes[-1]]
    # Each point beyond the first of its cell had to agree, and many sets of columns could have been tried.
    distinct = len(np.unique(cells(causes))) if causes else 0
    points = len(np.unique(np.column_stack(list(codes.values())), axis=0))  # a replicate confirms nothing
    chance = (np.bincount(own).max() / len(own)) ** (points - distinct) * len(codes) ** (len(causes) + 1)
    mutual = any(not disagreement(cells([name, *(c for c in causes if c != each)]), codes[each]) for each in causes)
    return len(causes) > 1 and chance < _CHANCE and not mutual
