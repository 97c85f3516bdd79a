"""What a study says once it has more runs than tier 1's."""

import itertools

import numpy as np
import pandas as pd
import pytest

import dse

IDLE = [f"idle{i}" for i in range(5)]
SPACE = dse.Space(dict.fromkeys("abcd", (1, 2, 4, 8)) | dict.fromkeys(IDLE, (0, 1, 2)), constraints=["a * b <= 32"])


def bottlenecks(point):
    if point["c"] == 8 and point["d"] == 1:
        raise MemoryError
    return max(8 / point["a"], 8 / point["b"]) + point["c"] / point["d"]


@pytest.fixture(scope="module")
def misled():
    """A study whose tier 1 calls an idle factor significant, as about one in four does here."""
    studies = (dse.explore(SPACE, bottlenecks, budget=60, seed=seed, rounds=2) for seed in range(30))
    return next(study for study in studies if set(study.screening.significant) & set(IDLE))


def test_idle_factors_that_tier_one_took_for_active_are_withdrawn(misled):
    fooled = sorted(set(misled.screening.significant) & set(IDLE))
    assert sorted(misled.verdicts.query("verdict == 'significant'").index) == list("abcd")
    assert misled.verdicts.loc[fooled, "reason"].str.contains("do not confirm tier 1").all()


def test_a_prediction_that_breaks_a_constraint_is_warned_of(misled):
    with pytest.warns(dse.DseWarning, match=r"a \* b <= 32 is broken in 1 row"):
        misled.predictor.predict(SPACE.sample(1).assign(a=8, b=8, c=1))


def test_recommendations_differ_in_something_that_matters(misled):
    predicted = misled.recommend(8).query("source == 'predicted'")
    assert len(predicted)
    assert not predicted.duplicated(misled.predictor.factors).any()


@pytest.mark.slow
def test_a_search_also_runs_points_spread_over_the_whole_space():
    study = dse.explore(SPACE, bottlenecks, budget=40, goal="minimize", rounds=3)
    assert (study.runs["stage"] == "check").sum() >= 3
    assert set(study.verdicts.query("verdict == 'significant'").index) <= set("abcd")


def test_a_predictor_without_skill_rules_no_factor_out():
    rng = np.random.default_rng(0)
    study = dse.explore(dse.Space(dict.fromkeys("abcdef", (1, 2, 4, 8))), lambda _: rng.lognormal(), budget=24)
    assert study.predictor.unreliable
    assert len(study.predictor.factors) < 6
    assert set(study.verdicts["verdict"]) == {"minor"}


@pytest.fixture
def grid():
    points = pd.DataFrame(itertools.product([1, 2, 4, 8], repeat=2), columns=["a", "b"])
    return points.assign(time=8 / points["a"] + points["b"])


def test_workloads_that_share_few_points_have_no_geometric_mean(grid):
    table = pd.concat([grid[:9].assign(kernel="x"), grid[7:].assign(kernel="y")])
    study = dse.analyze(table, "time", ["a", "b"], by="kernel", method="factorial")
    with pytest.raises(dse.InputError, match="share only 2 successful points"):
        study.predictor_for(workload="geomean")
    assert "share only 2 successful points" in study.summary()


def test_a_workload_is_one_whatever_its_letter_case(grid):
    table = pd.concat([grid.assign(kernel=["GEMM ", *["gemm"] * 15]), grid.assign(kernel="fft")])
    assert dse.analyze(table, "time", ["a", "b"], by="kernel").runs["workload"].value_counts().to_dict() == {
        "fft": 16,
        "gemm": 16,
    }


@pytest.mark.parametrize("method", ["active", "factorial"])
@pytest.mark.slow
def test_a_small_false_alarm_that_the_later_runs_exclude_is_withdrawn(method):
    # Tier 1's noise happens to follow `e`, by too little for the predictor to overrule.
    rng = np.random.default_rng(0)
    study = dse.Study(dse.Space({name: [1, 2, 4] for name in "abcde"}), budget=120, method=method)
    batch = study.ask()
    noise = 0.02 * (batch["e"] == 4) + rng.normal(0, 0.002, len(batch))
    study.tell(batch.assign(time=batch["a"] / batch["b"] * np.exp(noise)))
    while not study.done:
        batch = study.ask()
        study.tell(batch.assign(time=batch["a"] / batch["b"] * rng.lognormal(0, 0.015, len(batch))))
    assert "e" in study.screening.significant
    assert sorted(study.verdicts.query("verdict == 'significant'").index) == ["a", "b"]
