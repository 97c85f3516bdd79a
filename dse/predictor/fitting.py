"""From runs to a predictor."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dse.errors import InputError
from dse.linear.coding import codings
from dse.linear.terms import Term
from dse.names import as_tuple
from dse.predictor.accuracy import assess, cross_validate, folds, inside_only
from dse.predictor.advice import Advice
from dse.predictor.effects import confounded
from dse.predictor.geometric_mean import GeometricMean
from dse.predictor.model import Model
from dse.predictor.outliers import wild_runs
from dse.predictor.predictor import Predictor
from dse.predictor.process.fitting import censored, extended, fit_kept
from dse.predictor.process.model import Process
from dse.predictor.regression.model import Regression, check_terms, regress
from dse.runs.observations import Observations

ACTIVE, FACTORIAL = METHODS = ("active", "factorial")
#: Steps of sampling for the final process, and for each fold's. Twice as many gain about 1% on the recorded spaces.
_STEPS, _FOLD_STEPS = 600, 200
#: A geometric mean's learning curve rests on this many of its workloads.
_LEARNING_MEMBERS = 3


def fit(runs: Observations, method: str, advice: Advice) -> Predictor:
    """Choose and fit a model, repeating the choice without each fold of the runs to see how well it does."""
    with threadpool_limits(1):  # small matrices gain nothing from threads, and sums then round alike
        is_wild = wild_runs(runs, advice.effort)
        wild = runs.points[is_wild].assign(**{runs.response: runs.values[is_wild]})
        runs = runs.take(~is_wild)
        model: Model
        if method == FACTORIAL:
            model, held_out = regress(runs, advice), cross_validate(runs, partial(regress, advice=advice))
        else:
            model, held_out = _validated_process(runs, advice)
        return replace(_predictor(runs, model, held_out, advice), wild=wild)


def _validated_process(runs: Observations, advice: Advice) -> tuple[Process, np.ndarray]:
    # Of factors that move together, the fit would keep one by chance and credit it with what the others do.
    advice = replace(advice, keep={*advice.keep, *confounded(runs)})
    count = advice.effort.folds
    if len(parts := folds(runs, count)) > 1:
        return _process(runs, advice, _STEPS), cross_validate(runs, partial(_process, advice=advice), count)
    # A large table can spare the held-out runs from learning the weights, so the very model is what gets tested.
    model = _process(runs.take(~parts[0]), replace(advice, timed_out=None), _STEPS)
    return extended(model, runs), cross_validate(runs, lambda _: model)


def _process(runs: Observations, advice: Advice, steps: int = _FOLD_STEPS) -> Process:
    usable = [factor.name for factor in runs.factors if factor.name not in advice.drop]
    process = fit_kept(runs, usable, advice.keep, advice.typical_of(runs), steps, advice.sources, advice.effort)
    return process if advice.timed_out is None or advice.timed_out.empty else censored(process, runs, advice.timed_out)


def fit_terms(runs: Observations, named: Iterable[str]) -> Predictor:
    """Fit the model that the user names. Nothing was selected, so its intervals are the textbook's."""
    terms = list(dict.fromkeys(Term.parse(text, runs.space.names) for text in as_tuple(named)))
    if not terms:
        raise InputError("`terms` is empty. Name some, such as ['A', 'B', 'A:B'], or leave it out.")
    codes = codings(runs)
    check_terms(runs, codes, terms)
    regression = Regression(runs, codes, terms, selected=False)
    with warnings.catch_warnings():  # a fold may have too few runs for the terms, and its large misses then say so
        warnings.filterwarnings("ignore", "The design matrix is rank-deficient")
        held_out = cross_validate(runs, lambda some: replace(regression, runs=some))
    predictor = _predictor(runs, regression, held_out, Advice())
    if regression.df <= 0:
        return predictor
    return replace(predictor, accuracy=replace(predictor.accuracy, scale=1.0, tail=regression.df))


def derive_mean(runs: Observations, members: Sequence[Predictor], advice: Advice) -> Predictor:
    """Return the predictor of the workloads' geometric mean. `runs` are the points at which they were all measured."""
    model, keys = GeometricMean([member.model for member in members], runs.log), runs.space.keys(runs.points)
    trials = np.full((2, len(members), len(runs)), np.nan)
    for row, member in enumerate(members):
        own = dict(zip(runs.space.keys(member.runs.points), member.trials.T, strict=True))
        trials[:, row] = np.transpose([own.get(key, (np.nan, np.nan)) for key in keys])
    with threadpool_limits(1):
        return replace(_predictor(runs, model, np.array(model.combine(*trials)), advice), members=members)


def _predictor(runs: Observations, model: Model, held_out: np.ndarray, advice: Advice) -> Predictor:
    parts = model.members if isinstance(model, GeometricMean) else [model]
    linear = all(isinstance(part, Regression) for part in parts)
    tests = inside_only(runs, held_out, model.factors) if linear and advice.typical is not None else held_out
    accuracy = assess(runs, tests, runs.points.index.isin(advice.checks), model, advice.typical)
    return Predictor(runs, model, accuracy, held_out, advice)


def learning_curve(predictor: Predictor) -> pd.DataFrame:
    """Return the estimated `error`, `lower` and `upper` after some of the runs, in the order made, and after all.

    A model of the earlier runs is tested on the later ones. A geometric mean's error falls as its workloads' do.
    """
    final = [predictor.error, *predictor.error_range]
    if predictor.members:
        curves = [learning_curve(member)["error"] for member in predictor.members[:_LEARNING_MEMBERS]]
        falls = np.mean([curve / (curve.iloc[-1] or 1) for curve in curves if len(curve) == len(curves[0])], axis=0)
        return pd.DataFrame(np.outer(falls, final), curves[0].index, ["error", "lower", "upper"])
    runs, rows = predictor.runs, {}
    advice = replace(predictor.advice, keep=(), sources=getattr(predictor.model, "sources", ()))
    fit_some = regress if isinstance(predictor.model, Regression) else _process
    made = np.argsort(np.argsort(runs.points.index, kind="stable"))
    # Replicates stay together, or the test would include points that the model has seen.
    made = pd.Series(made).groupby(runs.cells).transform("min").to_numpy()
    with threadpool_limits(1):
        for share in (0.3, 0.5, 0.7) if len(runs) >= 16 else ():
            early = made < share * len(runs)
            if early.all():
                break
            model, held_out = fit_some(runs.take(early), advice), np.full((2, len(runs)), np.nan)
            later = np.flatnonzero(~early)[:: 1 + len(runs) // 2000]
            held_out[:, later] = model.distribution(runs.points.iloc[later])
            accuracy = assess(runs, held_out, runs.points.index.isin(advice.checks), model, advice.typical)
            rows[int(early.sum())] = [accuracy.error, *accuracy.error_range]
    rows[len(runs)] = final
    return pd.DataFrame.from_dict(rows, "index", columns=["error", "lower", "upper"]).rename_axis("runs")
