"""Finding the few runs that are far from everything the others say, such as a mistyped time or a disturbed one."""

import numpy as np

from dse.predictor.effort import Effort
from dse.predictor.process.fitting import fit_process
from dse.runs.observations import Observations

#: At most this many runs are wild, and one for every so many runs. More would be a region that behaves differently.
_MOST, _ONE_IN = 3, 12
#: A wild run is missed by this many times the largest miss of any other. The cliffs of real kernels, where a run is
#: ten times slower than its neighbours, come in groups and stay under it.
_TIMES_THE_REST = 4
#: On the log scale it is also missed by a factor of 1.5. A search's runs are so alike that any slow one stands out.
_LEAST_MISS = 0.4
#: A run is only looked into if it is missed by this many times the median miss.
_SUSPICIOUS = 6
#: A larger table's model is spanned by only some of its runs, and no single run decides anything in it.
_MAX_RUNS = 400
_STEPS = 100


def wild_runs(runs: Observations, effort: Effort) -> np.ndarray:
    """Return which runs are wild."""
    wild = np.zeros(len(runs), dtype=bool)
    if not _ONE_IN <= len(runs) <= _MAX_RUNS:
        return wild
    names = [factor.name for factor in runs.factors]
    misses = np.abs(fit_process(runs, names, runs.points[:0], _STEPS, effort=effort).leave_one_out())
    largest = np.argsort(-misses, kind="stable")[: min(_MOST, len(runs) // _ONE_IN)]
    suspects = largest[misses[largest] > _SUSPICIOUS * np.median(misses)]
    wild[[row for row in suspects if _has_company(runs, row, suspects)]] = True
    if not wild.any() or not np.ptp(runs.y[~wild]):
        return np.zeros(len(runs), dtype=bool)
    # A wild run spoils the predictions of its neighbours, so the suspects are judged by a model that saw none of them.
    rest = fit_process(runs.take(~wild), names, runs.points[:0], _STEPS, effort=effort)
    centre, spread = rest.distribution(runs.points[wild])
    bar = np.maximum(_TIMES_THE_REST * np.abs(rest.leave_one_out()).max(), _SUSPICIOUS * spread)
    wild[wild] = np.abs(runs.y[wild] - centre) > np.maximum(bar, max(rest.spread, _LEAST_MISS * runs.log))
    return wild


def _has_company(runs: Observations, row: int, suspects: np.ndarray) -> bool:
    """Whether two unsuspected runs vouch for each of its levels. If all at a level stand out, that is its effect."""
    for factor in runs.factors:
        values = runs.points[factor.name].to_numpy()
        if factor.ordered and len(np.unique(values)) > len(runs) / 3:
            continue
        if (np.delete(values, suspects) == values[row]).sum() < 2:
            return False
    return True
