"""What the other workloads of a suite say about one of them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dse.predictor.process.fitting import sketch
from dse.predictor.process.model import Source
from dse.runs.observations import Observations, observe
from dse.study.measurements import Measurements
from dse.study.settings import GEOMEAN

#: The name of the source that the other workloads make.
SUITE = "the other workloads"
#: Likeness is judged at the points that two workloads share, if there are this many.
_LEAST_SHARED = 6
#: A peer must be correlated at least this strongly at those points, and leave no more than this many times as much
#: unexplained as the closest peer does. One twin is worth more alone than among distant relatives.
_LEAST_CORRELATION, _TIMES_THE_CLOSEST = 0.8, 3
#: The most runs that are borrowed, so that a suite's cost grows in line with its workloads.
_MAX_BORROWED = 160


def peer_sources(measured: Measurements, response: str, workload: str) -> list[Source]:
    """Return one source, fitted to what similar workloads measured at other points than this one's; or none.

    The shared points only put each peer on this workload's scale. A source that had seen them would know this
    workload's held-out runs by proxy, and the stated error would be too low.
    """
    own = measured.observations(response, workload).means()
    peers = [name for each, name in measured.subjects if each == response and name not in (workload, GEOMEAN)]
    offers = [offer for name in peers if (offer := _offer(own, measured.observations(response, name).means()))]
    offers.sort(key=lambda offer: offer[0])
    if not offers:
        return []
    # A peer that says less about this workload than its own runs do would only blur them.
    alone = np.mean(sketch(own).leave_one_out() ** 2)
    most = min(_TIMES_THE_CLOSEST * offers[0][0] + 0.01 * own.y.var(), alone)
    close = [runs for unexplained, runs in offers if unexplained <= most]
    if not close:
        return []
    points = pd.concat([runs.points for runs in close]).head(_MAX_BORROWED)
    values = np.concatenate([runs.values for runs in close])[:_MAX_BORROWED]
    if len(points.drop_duplicates()) < _LEAST_SHARED or np.isclose(values, values[0], rtol=1e-9, atol=0).all():
        return []
    return [Source(SUITE, sketch(observe(own.space, points, values, response, log=False).means()).thinned(2))]


def _offer(own: Observations, peer: Observations) -> tuple[float, Observations] | None:
    """Return the variance that a peer leaves unexplained, and its other runs on the workload's scale."""
    known = dict(zip(own.space.keys(own.points), own.y, strict=True))
    here = np.array([known.get(key, np.nan) for key in peer.space.keys(peer.points)])
    shared = np.isfinite(here)
    if shared.sum() < _LEAST_SHARED or shared.all() or not (np.ptp(here[shared]) and np.ptp(peer.y[shared])):
        return None
    correlation = np.corrcoef(here[shared], peer.y[shared])[0, 1]
    if abs(correlation) < _LEAST_CORRELATION:
        return None
    line = np.polynomial.Polynomial.fit(peer.y[shared], here[shared], 1)
    unexplained = (1 - correlation**2) * here[shared].var()
    return unexplained, replace(peer.take(~shared), values=line(peer.y[~shared]), log=False)
