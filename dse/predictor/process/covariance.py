"""The Gaussian process: its notation, and its covariance for one setting of the hyperparameters.

Notation follows Rasmussen and Williams, "Gaussian Processes for Machine Learning" (2006):

    n, m, p   the numbers of runs, of new points and of features
    X (n, p)  the runs' features, standardised
    y (n,)    the response on the analysed scale, standardised

The model is an intercept, a regression on the features, a smooth departure from that regression, and noise:

    k(a, b) = 1 + sum_j slopes_j^2 a_j b_j + amplitude^2 (1 + r) exp(-r)      (Matérn 3/2)
    r^2     = 3 sum_j weights_j^2 (a_j - b_j)^2
    K (n, n) = k(X, X) + diag(noises^2) = L L'

Given the hyperparameters, the mean at a new point x is k(x, X) alpha, with alpha = K^-1 y, and its variance is
k(x, x) - |L^-1 k(X, x)|^2.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

#: Added to K's diagonal, as a share of its largest entry, so that rounding cannot make it indefinite.
JITTER = 1e-8
#: Covariances are worked out in blocks of about this many entries. They then stay in the processor's cache, which makes
#: prediction three times as fast.
_BLOCK, _LEAST_ROWS = 20_000, 64


@dataclass(frozen=True)
class Draw:
    """One draw of the hyperparameters from their posterior."""

    #: (p,) Each feature's inverse length scale, and the prior standard deviation of its slope.
    weights: np.ndarray
    slopes: np.ndarray
    amplitude: float
    #: The standard deviation of a typical run's noise, and (n,) of each fitted run's.
    noise: float
    noises: np.ndarray

    def covariance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return k(a, b) for two sets of encoded points. It works in place, for speed."""
        result = a @ (b * self.slopes**2).T
        for rows, matern in self._matern(a, b):
            matern *= self.amplitude**2
            matern += 1
            result[rows] += matern
        return result

    def weighted_sum(self, a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return k(a, b) @ weights, without forming the matrix."""
        result = a @ (self.slopes**2 * (weights @ b)) + weights.sum()
        for rows, matern in self._matern(a, b):
            result[rows] += self.amplitude**2 * (matern @ weights)
        return result

    def _matern(self, a: np.ndarray, b: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield (1 + r) exp(-r) for a few rows of `a` at a time."""
        used = np.flatnonzero(self.weights)
        others = b[:, used] * self.weights[used]
        other_squares = np.einsum("ij,ij->i", others, others)
        count = max(_BLOCK // len(b), _LEAST_ROWS)
        for start in range(0, len(a), count):
            rows = slice(start, start + count)
            some = a[rows, used] * self.weights[used]
            r = distances(some @ others.T, np.einsum("ij,ij->i", some, some), other_squares)
            decay = np.exp(-r)
            r += 1
            r *= decay
            yield rows, r

    def variance(self, a: np.ndarray) -> np.ndarray:
        """Return k(x, x) at each encoded point."""
        return 1 + self.amplitude**2 + a**2 @ self.slopes**2

    def cholesky(self, runs: np.ndarray) -> np.ndarray:
        """Return L for the encoded runs."""
        matrix = self.covariance(runs, runs)
        return np.linalg.cholesky(matrix + np.diag(self.noises**2 + JITTER * matrix.diagonal().max()))


def distances(products: np.ndarray, row_squares: np.ndarray, column_squares: np.ndarray) -> np.ndarray:
    """Return r between two sets of weighted points, from their inner products and their squared lengths."""
    squares = -6 * products
    squares += 3 * row_squares[:, None]
    squares += 3 * column_squares
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
