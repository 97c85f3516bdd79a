"""What a predictor's held-out runs say about how wide an interval on its averages must be."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from dse.predictor.predictor import Predictor


@dataclass(frozen=True)
class Reliability:
    """Everything is on the analysed scale."""

    #: The distinct points behind the model, and the degrees of freedom that they leave.
    points: int
    df: int
    #: How many times further held-out runs fell from their predictions than the model expected; at least 1.
    surprise: float
    #: The root mean square of those misses.
    miss: float

    @classmethod
    def of(cls, predictor: Predictor) -> "Reliability":
        points = int(max(each.runs.firsts.sum() for each in predictor.members or [predictor]))
        return cls(
            points=points,
            df=max(points - 1 - len(predictor.factors) // 2, 2),
            surprise=max(predictor.accuracy.multiplier(0.9) / float(special.ndtri(0.95)), 1),
            miss=float(np.sqrt(np.nanmean((predictor.runs.y - predictor.trials[0]) ** 2))),
        )

    @property
    def t_95(self) -> float:
        """The standard errors in half a 95% interval, before any widening."""
        return float(special.stdtrit(self.df, 0.975))
