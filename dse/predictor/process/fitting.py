"""From runs to a Gaussian process on the factors and sources that matter."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg, special

from dse.predictor.effort import BRIEF, FULL, Effort
from dse.predictor.process.covariance import Draw
from dse.predictor.process.features import SOURCE, Feature, propose
from dse.predictor.process.model import VALUE, Process, Source
from dse.predictor.process.prior import SPARSE, Prior, Sparsity
from dse.predictor.process.sampler import sample
from dse.runs.observations import Observations

#: The hyperparameters are learnt from this many runs at most, since a step costs the cube of their number.
_MAX_SAMPLED = 400
#: Beyond this many runs, the process is spanned by this many of them and fitted to all (subset of regressors).
_MAX_BASIS = 1000
#: Prediction costs runs times draws, so a large table gets fewer draws; it also leaves them less to disagree on.
_MIN_DRAWS, _MAX_WORK = 3, 1700
#: Draws that are fewer steps apart than this say much the same.
_APART = 20
#: Pairs get features from the start in a space with no more factors than this, and otherwise among the kept ones.
_FEW_FACTORS = 12
#: A factor is dropped if it moves the predictions by less than a share of the model's own error, of the noise, which
#: lends every idle factor a small effect by chance, or of the response's spread. On the recorded spaces, dropping at
#: up to a quarter of the error cost no accuracy.
_OF_ERROR, _OF_NOISE, _OF_SPREAD = 0.125, 0.25, 0.002
#: Steps of sampling for a source. Whatever it misses, the model that uses it can still learn.
_SOURCE_STEPS = 200


def fit_process(
    runs: Observations,
    names: Sequence[str],
    typical: pd.DataFrame,
    steps: int,
    sources: Sequence[Source] = (),
    sparsity: Sparsity = SPARSE,
    effort: Effort = FULL,
) -> Process:
    """Fit a process on some factors, the most important first. Features are standardised over `typical` points."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(runs)) if len(runs) > _MAX_SAMPLED else np.arange(len(runs))
    basis = runs.points.iloc[order[:_MAX_BASIS]].reset_index(drop=True)
    reference = pd.concat([basis, typical])
    factors = [runs.space.factors[name] for name in sorted(names)]
    pairable = names if len(factors) < len(runs.factors) or len(names) <= _FEW_FACTORS else ()
    features, useful = propose(factors, reference, pairable, effort.paired), []
    for source in sources:
        values = source.predict(reference)
        if values.std() > 1e-9 * abs(values.mean()):
            features.append(Feature(SOURCE, (source.column,), 1, centre=values.mean(), spread=values.std()))
            useful.append(source)

    centre = float(runs.y.mean())
    spread = float(runs.y.std()) or 1e-9 * abs(centre) or 1.0
    y = (runs.y[order] - centre) / spread
    unfitted = Process(features, basis, [], np.empty(0), centre, spread, useful)
    x = unfitted.encode(runs.points.iloc[order])
    sampled, steps = min(len(runs), _MAX_SAMPLED), int(steps * effort.steps)
    count = max(min(effort.draws, _MAX_WORK // len(basis), steps // _APART), _MIN_DRAWS)
    prior = Prior(features, sampled, sparsity, [source.process.weights_of(features) for source in useful])
    draws = sample(prior, x[:sampled], y[:sampled], steps, count, rng)
    draws = [replace(each, noises=np.append(each.noises, np.full(len(basis) - sampled, each.noise))) for each in draws]
    coefficients = np.array([_solve(draw, x[:_MAX_BASIS], x, y) for draw in draws])
    return replace(unfitted, draws=draws, coefficients=coefficients)


def fit_kept(
    runs: Observations,
    usable: Sequence[str],
    keep: Collection[str],
    typical: pd.DataFrame,
    steps: int,
    sources: Sequence[Source] = (),
    effort: Effort = FULL,
) -> Process:
    """Fit on all the usable factors and sources, see which of them move the predictions, and fit on those alone."""
    offered = [source.restricted(usable) for source in sources]
    first = fit_process(runs, usable, typical, steps // 2, offered, effort=effort)
    influence = _influence(first)
    kept = sorted((name for name in usable if influence.get(name, 0) >= 1 or name in keep), key=lambda n: -influence[n])
    trusted = [source.restricted(kept) for source in first.sources if influence[source.column] >= 1]
    return fit_process(runs, kept, typical, steps, trusted, effort=effort)


def _influence(process: Process) -> dict[str, float]:
    """Return how far shuffling each factor or source moves the predictions, over the least move worth keeping."""
    model, names = process.thinned(6), sorted(process.factors)
    points = model.basis.iloc[np.random.default_rng(0).permutation(len(model.basis))[:100]].reset_index(drop=True)
    shuffled = [points.assign(**{name: np.roll(points[name].to_numpy(), 1)}) for name in names]
    blocks = np.split(model.encode(pd.concat([points, *shuffled])), 1 + len(names))
    for position, feature in enumerate(model.features):
        if feature.shape == SOURCE:
            names.append(feature.factors[0])
            blocks.append(blocks[0].copy())
            blocks[-1][:, position] = np.roll(blocks[0][:, position], 1)
    predictions = model.predict_encoded(np.vstack(blocks)).reshape(len(blocks), -1)
    moves = np.sqrt(((predictions[1:] - predictions[0]) ** 2).mean(axis=1) / 2)
    # For a normal distribution, the standard deviation is 1.25 times the mean distance.
    error = model.noise if len(model.basis) == _MAX_BASIS else 1.25 * np.abs(model.leave_one_out()).mean()
    least = max(_OF_ERROR * error, _OF_NOISE * model.noise, _OF_SPREAD * model.spread)
    return dict.fromkeys(model.basis, 0.0) | dict(zip(names, (moves / least).tolist(), strict=True))


def sketch(runs: Observations) -> Process:
    """Return a quick model on every factor, for when about right will do."""
    return fit_process(runs, [factor.name for factor in runs.factors], runs.points[:0], _SOURCE_STEPS, effort=BRIEF)


def fit_source(name: str, runs: Observations) -> Source:
    """Return other results as a source, which repeats its own rows and models only the points between."""
    runs, names = runs.means(), [factor.name for factor in runs.factors]
    process = fit_kept(runs, names, (), runs.points[:0], _SOURCE_STEPS)
    table = runs.points.assign(**{VALUE: runs.y})
    return Source(name, process, table).restricted(sorted(process.factors))


def extended(process: Process, runs: Observations) -> Process:
    """Return the model with the same hyperparameters, fitted to more runs than its basis has."""
    x, y = process.encode(runs.points), (runs.y - process.centre) / process.spread
    return replace(
        process, coefficients=np.array([_solve(draw, process.encoded_basis, x, y) for draw in process.draws])
    )


def censored(process: Process, runs: Observations, timed_out: pd.DataFrame) -> Process:
    """Return the model, given that the runs which timed out lie beyond all those which finished.

    That holds only for a response that follows the running time, as a time does upwards and a throughput downwards.
    So it is used only if the finished runs alone already put those points in their top or bottom quarter. Each point
    is then a noisy run that gives the mean and variance of the truncated normal, as in expectation propagation.
    """
    mean, sd = process.distribution(timed_out)
    lower, upper = np.quantile(runs.y, [0.25, 0.75])
    if lower <= np.median(mean) <= upper or len(process.basis) >= _MAX_BASIS:
        return process
    sign, limit = (1, runs.y.max()) if np.median(mean) > upper else (-1, runs.y.min())
    z = sign * (limit - mean) / sd
    # Far beyond the limit a timeout is no news. Far short of it, it had another cause, such as a hang.
    telling = np.abs(z) < 3
    if not telling.any():
        return process
    z, mean, sd = z[telling], mean[telling], sd[telling]
    shift = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / special.ndtr(-z)
    removed = shift * (shift - z)  # the share of the variance that truncation removes
    return process.with_runs(timed_out[telling], mean + sign * sd * shift / removed, sd * np.sqrt(1 / removed - 1))


def _solve(draw: Draw, basis: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return alpha: exactly if the runs are the basis, and else by subset of regressors (section 8.3)."""
    factor = draw.cholesky(basis)
    if len(x) == len(basis):
        return linalg.cho_solve((factor, True), y)
    whitener = linalg.lapack.dtrtri(factor, lower=True)[0]
    gram, moments = draw.noise**2 * np.eye(len(basis)), np.zeros(len(basis))
    for start in range(0, len(y), _MAX_BASIS):
        whitened = draw.covariance(x[start : start + _MAX_BASIS], basis) @ whitener.T
        gram += whitened.T @ whitened
        moments += y[start : start + _MAX_BASIS] @ whitened
    return whitener.T @ np.linalg.solve(gram, moments)
