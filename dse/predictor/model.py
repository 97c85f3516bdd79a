"""What a predictor asks of a fitted model."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from dse.space.factor import Factor


class Model(Protocol):
    """A regression, a Gaussian process or a geometric mean. Points are parsed, and values on the analysed scale."""

    @property
    def factors(self) -> set[str]:
        """The factors that predictions depend on."""

    def predict(self, points: pd.DataFrame) -> np.ndarray:
        """Return the median at each point."""

    def distribution(self, points: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the medians, and the model's own idea of a new run's spread about each."""

    def covariance(self, points: pd.DataFrame) -> np.ndarray:
        """Return the covariance of the true values at the points."""

    def standard_error(self, points: pd.DataFrame, weights: np.ndarray) -> float:
        """Return the standard error of a weighted sum of the predictions."""

    def thinned(self, count: int) -> "Model":
        """Return the model with about this many draws of its hyperparameters, for work where speed matters more."""

    def widened(self, idle: Sequence[Factor], confounded: Sequence[Factor]) -> "Model":
        """Return the model without its assumptions that `idle` factors do nothing, or which `confounded` one acts."""
