"""Constraints, and several objectives."""

import math

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna._hypervolume import compute_hypervolume
from optuna.distributions import FloatDistribution, IntDistribution

from wherenext import InputError
from wherenext.tuning import Sampler, Search
from wherenext.tuning.agent.pareto import Front

SQUARE = {"x": FloatDistribution(0, 1), "y": FloatDistribution(0, 1)}


@pytest.mark.parametrize("by_function", [False, True])
def test_the_best_feasible_point_is_found(by_function):
    def excess(trial):
        return [trial.params["x"] + trial.params["y"] - 0.6]

    def objective(trial):
        value = trial.suggest_float("x", 0, 1) + 2 * trial.suggest_float("y", 0, 1)
        if not by_function:
            trial.set_constraint("sum", *excess(trial))
        return value

    sampler = Sampler(seed=0, constraints_func=excess if by_function else None)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(objective, n_trials=20)
    assert 0.97 * 1.2 < study.best_value <= 1.2


def test_a_constraint_may_say_only_yes_or_no():
    search = Search(SQUARE, seed=0)
    for _ in range(25):
        x, y = search.ask().values()
        search.tell(x - abs(y - 0.5), constraints={"too big": x > 0.3})
    assert 0.2 < search.result().score <= 0.3


def test_two_objectives_in_opposite_directions_fill_their_front():
    """The front is y = 0, along which the hypervolume is at most 2/3."""

    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x, math.sqrt(x) - y

    study = optuna.create_study(directions=["minimize", "maximize"], sampler=Sampler(seed=0))
    study.optimize(objective, n_trials=20)
    losses = np.array([trial.values for trial in study.best_trials]) * [1, -1]
    assert compute_hypervolume(np.minimum(losses, [1, 0]), np.array([1.0, 0.0])) > 0.58


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_a_certain_candidate_adds_the_hypervolume_that_optuna_counts(seed, objectives):
    scores = np.random.default_rng(seed).integers(1, 6, (8, objectives)).astype(float)
    zero = np.zeros(objectives)
    added = Front(scores[1:], zero).log_improvement(scores[:1], np.full((1, objectives), 0.01))
    expected = compute_hypervolume(-scores, zero) - compute_hypervolume(-scores[1:], zero)
    assert np.exp(added[0]) == pytest.approx(expected, abs=0.7)


def test_the_front_holds_only_feasible_trials_that_none_beats():
    search = Search({"n": IntDistribution(0, 9)}, direction=["maximize", "minimize"])
    for n, (score, excess) in enumerate([((1, 1), 0), ((2, 2), -1), ((1, 3), 0), ((9, 0), 0.1), (None, 0)]):
        search.tell(score, {"n": n}, constraints=[excess])
    assert search.pareto_front() == [({"n": 0}, (1, 1)), ({"n": 1}, (2, 2))]
    with pytest.raises(InputError, match="pareto_front"):
        search.result()
    with pytest.raises(InputError, match="a score is 2 numbers"):
        search.tell(1, {"n": 7})
    with pytest.raises(InputError, match="constraints are numbers"):
        search.tell((1, 1), {"n": 7}, constraints=[math.nan])


NUMBERS = st.one_of(st.floats(allow_nan=False), st.sampled_from([0.0, 1.0]))


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.tuples(NUMBERS, NUMBERS), st.lists(NUMBERS, max_size=5)), min_size=7, max_size=7))
def test_any_scores_and_constraints_give_a_new_point(outcomes):
    search = Search({"n": IntDistribution(0, 7)}, direction=["maximize", "minimize"], seed=0)
    for n, (scores, constraints) in enumerate(outcomes):
        search.tell(scores, {"n": n}, constraints=constraints)
    assert search.ask() == {"n": 7}
