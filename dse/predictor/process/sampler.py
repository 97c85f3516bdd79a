"""Drawing hyperparameters from their posterior. See `covariance.py` for the notation.

A hundred runs cannot pin down hundreds of weights, so predictions average over many draws where a fit would pick one.
"""

import numpy as np
from scipy.linalg import lapack

from dse.predictor.process.covariance import JITTER, Draw, distances
from dse.predictor.process.prior import (
    AMPLITUDE,
    DERIVED,
    NOISE,
    REMAINDER,
    RUN_NOISE_SD,
    SLOPE,
    Coordinates,
    Prior,
)

#: Langevin dynamics: the step, the friction, and the share of the steps that are discarded at the start. These are
#: heuristic. The step is about the largest at which chains stay stable on the recorded spaces.
_STEP, _FRICTION, _WARM_UP = 0.15, 0.3, 0.3
#: For this share of the steps all runs have the same noise, so that features get the first chance to explain a cliff.
_ALIKE_NOISE = 0.2
#: Far from the posterior the gradient is huge, and unbounded it would throw the chain out.
_MAX_KICK, _MAX_VELOCITY = 1.5, 3.5
#: A weight under this changes no distance that matters, and leaving it out makes prediction faster.
_NEGLIGIBLE = 0.004


def gradient(prior: Prior, x: np.ndarray, y: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Return the gradient of the log posterior density.

    For any hyperparameter t, d log p(y) / dt = trace(S dK/dt) / 2, where the sensitivity S (n, n) is
    alpha alpha' - K^-1 (Rasmussen and Williams, equation 5.9). Each t here is a logarithm.
    """
    draw = prior.draw_at(position)
    weighted = x * draw.weights
    linear = x * draw.slopes
    products = weighted @ weighted.T
    r = distances(products, products.diagonal(), products.diagonal())
    decay = np.exp(-r)
    decay *= draw.amplitude**2
    matern = decay * (1 + r)
    matrix = linear @ linear.T
    matrix += matern
    matrix += 1
    diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
    diagonal += draw.noises**2 + JITTER * diagonal.max()
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        return -position  # only the prior speaks, and it leads back to where K can be factorised
    inverse_factor = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    inverse = inverse_factor.T @ inverse_factor
    alpha = inverse @ y
    sensitivity = np.outer(alpha, alpha)
    sensitivity -= inverse

    # dK/d log weights_j = -3 decay (weighted_aj - weighted_bj)^2, and expanding the square avoids an (n, n, p) array.
    decay *= sensitivity
    by_weight = 3 * (np.einsum("ij,ij->j", decay @ weighted, weighted) - decay.sum(axis=1) @ weighted**2)
    by_slope = np.einsum("ij,ij->j", sensitivity @ linear, linear)
    by_noise = sensitivity.diagonal() * draw.noises**2
    by_amplitude = np.vdot(sensitivity, matern)
    by_remainder = [] if prior.own.all() else [REMAINDER.sd * (by_amplitude + by_slope @ prior.own)]
    likelihood = Coordinates(
        weights=prior.sparsity.sd * by_weight,
        slopes=SLOPE.sd * by_slope,
        noises=RUN_NOISE_SD * by_noise,
        groups=(by_weight + by_slope) @ prior.membership,
        remainder=np.array(by_remainder),
        derived=np.array([DERIVED.sd * by_slope @ prior.derived]),
        amplitude=np.array([AMPLITUDE.sd * by_amplitude]),
        noise=np.array([NOISE.sd * by_noise.sum()]),
    )
    return np.concatenate(likelihood) - position


def sample(prior: Prior, x: np.ndarray, y: np.ndarray, steps: int, count: int, rng: np.random.Generator) -> list[Draw]:
    """Return draws spread along one chain of underdamped Langevin dynamics (Leimkuhler and Matthews, 2013)."""
    position, velocity, step = np.zeros(prior.size), np.zeros(prior.size), np.full(prior.size, _STEP)
    prior.split(position).noise[:] = 2  # with much noise at first, no feature is seized on too early
    sizes = prior.split(step)
    for shared in (sizes.groups, sizes.remainder, sizes.derived, sizes.amplitude, sizes.noise):
        shared /= 2  # the runs constrain these most tightly
    kept = np.linspace(steps - 1, _WARM_UP * steps, count).astype(int).tolist()
    damping = np.exp(-_FRICTION * _STEP)
    draws = []
    for turn in range(steps):
        kick = np.clip(step * gradient(prior, x, y, position), -_MAX_KICK, _MAX_KICK)
        velocity = np.clip(velocity + kick, -_MAX_VELOCITY, _MAX_VELOCITY)
        position += step * velocity / 2
        velocity = damping * velocity + np.sqrt(1 - damping**2) * rng.normal(size=prior.size)
        position += step * velocity / 2
        if turn < _ALIKE_NOISE * steps:
            prior.split(position).noises[:] = 0
        if turn in kept:
            draw = prior.draw_at(position)
            draw.weights[draw.weights < _NEGLIGIBLE * min(4 * draw.weights.max(initial=0), 1)] = 0
            draws.append(draw)
    return draws
