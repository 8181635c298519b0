import math
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy.linalg import lapack
from scipy.spatial.distance import pdist
from threadpoolctl import ThreadpoolController

from wherenext import InputError
from wherenext.tuning import Sampler, Search


def bowl(trial):
    """0 at its best, and -18 at the middle of x and the best rate."""
    x, rate = trial.suggest_float("x", 0, 10), trial.suggest_float("rate", 1e-5, 1, log=True)
    return -((x - 8.5) ** 2) / 4 - (math.log10(rate) + 4) ** 2


def run(objective, trials, direction="maximize", seed=0, history=None, **options):
    study = optuna.create_study(direction=direction, sampler=Sampler(history, seed, **options))
    study.optimize(objective, n_trials=trials, catch=MemoryError)
    return study


def distinct(study):
    return len({tuple(sorted(trial.params.items())) for trial in study.trials})


@pytest.mark.parametrize("policy", ["shipped", "ei"])
def test_ten_trials_find_the_bottom_of_a_bowl_in_either_direction(policy):
    """Ten random trials come within 0.15 of the best about one time in six."""
    studies = [run(bowl, 10, seed=seed, policy=policy) for seed in range(5)]
    assert np.median([study.best_value for study in studies]) > -0.15
    mirrored = run(lambda trial: -bowl(trial), 10, "minimize", policy=policy)
    assert [trial.params for trial in mirrored.trials] == [trial.params for trial in studies[0].trials]


@pytest.mark.parametrize(("direction", "sign"), [("maximize", 1), ("minimize", -1)])
def test_a_history_makes_the_first_trial_good_and_follows_the_direction(past, direction, sign):
    past(sign=sign)
    assert sign * run(lambda trial: sign * bowl(trial), 1, direction, history="past.csv").best_value > -0.5


def test_earlier_studies_are_a_history_each_in_its_own_direction():
    earlier = [optuna.create_study(sampler=optuna.samplers.RandomSampler(seed)) for seed in range(3)]
    for study in earlier:
        study.optimize(lambda trial: -bowl(trial), n_trials=40)
    assert run(bowl, 1, history=earlier).best_value > -2  # the middle scores -5.3


def test_a_misleading_history_does_little_harm(past):
    past(peak=1)
    assert np.median([run(bowl, 12, seed=seed, history="past.csv").best_value for seed in range(3)]) > -0.3


def test_what_a_history_cant_give_is_counted_and_the_rest_is_used(past):
    lines = [f"{line},{index},run {index}" for index, line in enumerate(past())]
    lines[0] = "Task,X,Rate,Score,seconds,note"
    lines += ["t0,5,0.1,,1,a", "t0,5,0.1,nan,1,b", "t1,50,0.1,99,1,c"]
    Path("past.csv").write_text("\n".join(lines))
    with pytest.warns(UserWarning) as told:
        study = run(bowl, 4, history="past.csv")
    assert [str(warning.message) for warning in told] == [
        "past.csv: left out 2 rows with no score or task and 1 column of free text (note)",
        "past.csv: left out 1 row outside the search space and 1 column that the search lacks (seconds)",
    ]
    assert study.best_value > -0.3


def test_a_history_of_other_parameters_is_no_history():
    Path("past.csv").write_text("task,depth,score\n" + "".join(f"a,{n},{n % 5}\n" for n in range(20)))
    with pytest.warns(UserWarning, match="all 20 rows"):
        assert run(bowl, 12, history="past.csv").best_value > -0.5


def test_a_history_as_a_spreadsheet_saves_it_gives_the_same_trials(past):
    header, *rows = past()
    clean = run(bowl, 3, history="past.csv")
    saved = ["My searches", header.upper(), *rows[::-1]]
    Path("saved.csv").write_text("\r\n".join(saved).replace(",", ";").replace(".", ","), encoding="utf-16")
    assert [t.params for t in run(bowl, 3, history="saved.csv").trials] == [t.params for t in clean.trials]


def tree(trial):
    """1 + 3 + 2 x (2 + 4) = 16 points, of which some parameters' presence depends on two others."""
    kind = trial.suggest_categorical("kind", [None, "line", "net"])
    if kind == "line":
        return trial.suggest_float("slope", 0, 1, step=0.5)
    if kind == "net":
        wide = trial.suggest_categorical("wide", [True, False])
        return wide + sum(trial.suggest_int(f"units{n}", 1, 2) for n in range(trial.suggest_int("layers", 1, 2)))
    return 0


@pytest.mark.parametrize("seed", range(5))
def test_no_trial_is_repeated_while_a_conditional_space_has_others(seed):
    study = run(tree, 16, seed=seed)
    assert distinct(study) == 16
    study.optimize(tree, n_trials=2)
    assert (len(study.trials), study.best_value) == (18, 5)


@pytest.mark.parametrize("failure", ["nan", "inf", "raise"])
def test_the_region_of_failures_is_avoided(failure):
    def objective(trial):
        size, x = trial.suggest_float("size", 0, 1), trial.suggest_float("x", 0, 1)
        if size > 0.4 and failure == "raise":
            raise MemoryError
        return -float(failure) if size > 0.4 else -((size - 0.25) ** 2) - (x - 0.7) ** 2

    late = [trial.params["size"] > 0.4 for seed in range(3) for trial in run(objective, 20, seed=seed).trials[6:]]
    assert np.mean(late) < 0.15  # random search fails 60% of the time


def test_a_best_point_at_the_edge_of_the_failures_is_reached_with_no_near_retry():
    """As when a larger model is better until memory runs out."""

    def objective(trial):
        size, x = trial.suggest_float("size", 0, 1), trial.suggest_float("x", 0, 1)
        return math.nan if size > 0.6 else size - (x - 0.7) ** 2

    studies = [run(objective, 25, seed=seed) for seed in range(3)]
    assert np.mean([study.best_value for study in studies]) > 0.59
    for study in studies:
        assert pdist([list(own.params.values()) for own in study.trials if own.value is None]).min() > 0.03


def test_a_failed_point_that_the_history_favours_is_not_retried_nearly(past):
    past()
    study = run(lambda trial: bowl(trial) + (math.nan if trial.params["x"] > 6 else 0), 8, history="past.csv")
    failed = [(t.params["x"] / 10, math.log10(t.params["rate"]) / 5) for t in study.trials if t.value is None]
    assert 0 < len(failed) <= 4
    assert pdist(failed).min(initial=1) > 0.08


def test_a_pruned_trial_is_not_a_failure():
    """The first trial, near the best point, is cut short. Only after a failure should that region be shunned."""

    def returns(ending):
        def objective(trial):
            x = trial.suggest_float("x", 0, 1)
            if not trial.number:
                raise ending
            return -abs(x - trial.study.trials[0].params["x"])

        return np.mean([run(objective, 8, seed=seed).best_value for seed in range(4)])

    assert returns(optuna.TrialPruned) > returns(MemoryError)


def test_open_trials_differ_in_one_process_and_between_workers_with_one_seed(past):
    past()
    space = {"x": IntDistribution(0, 10), "rate": CategoricalDistribution([1e-4, 1e-2])}
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("journal.log"))
    optuna.create_study(study_name="shared", storage=storage, direction="maximize")
    with warnings.catch_warnings(action="ignore"):
        workers = [
            optuna.load_study(study_name="shared", storage=storage, sampler=Sampler("past.csv", 0)) for _ in range(4)
        ]
        first = workers[0].ask(space)
        workers[0].tell(first, 0)
        with ThreadPoolExecutor(4) as threads:
            trials = list(threads.map(lambda worker: worker.ask(space), workers * 3))
    assert len({tuple(trial.params.values()) for trial in [first, *trials]}) == 13


def test_a_resumed_study_goes_on_as_an_unbroken_one():
    for _ in range(2):
        options = {"storage": "sqlite:///study.db", "study_name": "a", "load_if_exists": True}
        study = optuna.create_study(direction="maximize", sampler=Sampler(seed=0), **options)
        study.optimize(bowl, n_trials=3)
    assert [trial.params for trial in study.trials] == [trial.params for trial in run(bowl, 6).trials]


def test_enqueued_values_and_changing_ranges_are_respected():
    def objective(trial):
        low = trial.suggest_int("low", 0, 5)
        return trial.suggest_float("high", low, low + 1) + trial.suggest_int("step", low, low + 6, step=3)

    study = optuna.create_study(direction="maximize", sampler=Sampler(seed=0))
    study.enqueue_trial({"low": 1})
    study.optimize(objective, n_trials=10)
    assert study.trials[0].params["low"] == 1
    assert all(
        0 <= p["high"] - p["low"] <= 1 and p["step"] - p["low"] in (0, 3, 6) for p in (t.params for t in study.trials)
    )


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_choices_that_compare_equal_are_each_tried_once():
    tried = []

    def objective(trial):
        tried.append(
            (repr(trial.suggest_categorical("features", [1, 1.0, True, "a", "a"])), trial.suggest_int("n", 1, 3))
        )
        return tried[-1][1]

    run(objective, 12)
    assert len(set(tried)) == 12


@pytest.mark.parametrize(("low", "high"), [(0, 2**63 - 1), (-(2**63), 2**64), (1, 10**30)])
def test_a_huge_range_of_integers_is_searched_to_its_ends(low, high):
    study = run(lambda trial: trial.suggest_int("seed", low, high) / high, 10)
    assert all(low <= trial.params["seed"] <= high for trial in study.trials)
    assert (distinct(study), study.best_value) == (10, pytest.approx(1, abs=0.01))


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("fixed", ["a", "b"])
def test_a_fixed_parameter_causes_no_repeats(fixed):
    study = optuna.create_study(sampler=optuna.samplers.PartialFixedSampler({fixed: 9}, Sampler(seed=0)))
    study.optimize(lambda trial: trial.suggest_int("a", 0, 9) + trial.suggest_int("b", 0, 9), n_trials=10)
    assert distinct(study) == 10


@pytest.mark.parametrize("seed", range(3))
def test_a_branch_that_starts_badly_beats_a_flat_fair_one(seed):
    def objective(trial):
        model = trial.suggest_categorical("model", ["narrow", "flat", "plain"])
        if model == "narrow":
            return 0.99 if trial.suggest_float("gamma", 0, 1) < 0.25 else 0.1
        return 0.93 + 1e-3 * math.sin(40 * trial.suggest_float("alpha", 0, 1)) if model == "flat" else 0.8

    assert run(objective, 30, seed=seed).best_value == 0.99


@pytest.mark.parametrize("seed", range(3))
def test_every_branch_is_tried_early(seed):
    def objective(trial):
        model = trial.suggest_categorical("model", list("abcde"))
        return trial.suggest_float(f"{model}_size", 0, 1) + "abcde".index(model)

    assert len({trial.params["model"] for trial in run(objective, 7, seed=seed).trials}) == 5


def test_a_branch_that_always_fails_is_given_up():
    def objective(trial):
        model = trial.suggest_categorical("model", ["sound", "broken"])
        size = trial.suggest_float(f"{model}_size", 0, 1)
        trial.report(0, 0)
        return math.nan if model == "broken" else -abs(size - 0.3)

    assert sum(trial.params["model"] == "broken" for trial in run(objective, 40).trials) <= 3


def test_a_score_goes_to_the_very_choice_that_it_is_told_for():
    search = Search({"features": optuna.distributions.CategoricalDistribution([1, 1.0])})
    for params in reversed([search.ask(), search.ask()]):
        search.tell(isinstance(params["features"], float), params)
    assert repr(search.result().params["features"]) == "1.0"


def test_the_sampler_does_not_load_torch():
    code = "import sys, wherenext.tuning as t; t.Sampler(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


DISTRIBUTIONS = st.one_of(
    st.builds(lambda low, span: FloatDistribution(low, low + span), st.floats(-1e6, 1e6), st.floats(0, 1e6)),
    st.builds(
        lambda low, ratio: FloatDistribution(low, low * ratio, log=True), st.floats(1e-12, 10), st.floats(1, 1e9)
    ),
    st.builds(lambda steps: FloatDistribution(0.1, round(0.1 + steps / 10, 1), step=0.1), st.integers(0, 9)),
    st.builds(
        lambda low, span, log: IntDistribution(low, low + span, log),
        st.integers(1, 9),
        st.integers(0, 10**9),
        st.booleans(),
    ),
    st.builds(
        CategoricalDistribution, st.lists(st.sampled_from([None, True, "a", "A", 2, 2.5]), min_size=1, unique=True)
    ),
)
SCORES = st.one_of(st.floats(), st.just(1.0), st.none())


@given(st.lists(DISTRIBUTIONS, min_size=1, max_size=4), st.lists(SCORES, min_size=6, max_size=6))
def test_any_space_and_scores_give_new_points_within_it(distributions, scores):
    space, asked = {f"p{index}": own for index, own in enumerate(distributions)}, []
    search = Search(space, seed=0)
    with warnings.catch_warnings(action="error"):
        for score in scores:
            if (params := search.ask()) is None:
                break
            assert all(space[name]._contains(space[name].to_internal_repr(value)) for name, value in params.items())
            assert params.keys() == space.keys()
            assert params not in asked
            asked.append(params)
            search.tell(score)


def test_ask_and_tell_covers_a_conditional_space_and_then_stops():
    space = {
        "kernel": CategoricalDistribution(["rbf", "linear"]),
        "c": IntDistribution(1, 2),
        "gamma": IntDistribution(1, 3),
    }
    search, asked = Search(space, when={"gamma": {"kernel": ["rbf"]}}, direction="minimize", seed=0), []
    assert search.result() is None
    while (params := search.ask()) is not None:
        asked.append(params)
        search.tell(params["c"] + params.get("gamma", 9))
    assert len(asked) == 8
    assert all(("gamma" in params) == (params["kernel"] == "rbf") for params in asked)
    assert search.result() == ({"kernel": "rbf", "c": 1, "gamma": 1}, 2)


def test_ask_and_tell_refuses_what_it_cant_place():
    search = Search({"x": FloatDistribution(0, 1)})
    first, second = search.ask(), search.ask()
    assert first != second
    with pytest.raises(InputError, match="2 trials are open"):
        search.tell(1)
    with pytest.raises(InputError, match="x=3 is not in the space"):
        search.tell(1, {"x": 3})
    search.tell(1, second)
    search.tell(2, {"x": 0.25})
    assert search.result().params == {"x": 0.25}
    with pytest.raises(InputError, match="which is not in the space"):
        Search({"x": FloatDistribution(0, 1)}, when={"x": {"kind": 1}})


@pytest.mark.parametrize("seed", range(3))
def test_a_range_that_depends_on_another_parameter_causes_no_repeats(seed):
    def triangle(trial):
        first = trial.suggest_int("a", 1, 5)
        return first + trial.suggest_int("b", first, 5)

    def rates(trial):
        adam = trial.suggest_categorical("optimiser", ["adam", "sgd"]) == "adam"
        rate = trial.suggest_float("rate", *((1e-5, 1e-2) if adam else (1e-2, 1)), log=True)
        return -abs(math.log10(rate) + (3.5 if adam else 1)) - adam / 2

    assert distinct(run(triangle, 15, seed=seed)) == 15
    study = run(rates, 20, seed=seed)
    assert (distinct(study), study.best_params["optimiser"]) == (20, "sgd")


def test_hyperband_hides_no_trial_from_the_sampler():
    def objective(trial):
        value = trial.suggest_int("a", 0, 11)
        for step in range(9):
            trial.report(value, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return value

    study = optuna.create_study(study_name="a", sampler=Sampler(seed=0), pruner=optuna.pruners.HyperbandPruner(1, 9))
    study.optimize(objective, n_trials=12)
    assert distinct(study) == 12


def test_a_trial_that_ends_before_it_has_asked_for_everything_bans_nothing():
    def objective(trial):
        kind = trial.suggest_categorical("kind", ["a", "b"])
        if not trial.number:
            raise optuna.TrialPruned
        return (kind == trial.study.trials[0].params["kind"]) + trial.suggest_float("x", 0, 0.1)

    assert run(objective, 12).best_value > 1


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_optunas_own_export_and_odd_choices_are_a_history():
    def objective(trial):
        return bowl(trial) + 5 * len(trial.suggest_categorical("layers", [(8,), (8, 8)]))

    earlier = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    earlier.optimize(objective, n_trials=60)
    rows = [
        f'{t.number},{t.value},"{t.params["layers"]}",{t.params["rate"]},{t.params["x"]},COMPLETE'
        for t in earlier.trials
    ]
    Path("export.csv").write_text("\n".join(["number,value,params_layers,params_rate,params_x,state", *rows]))
    assert all(run(objective, 1, history=history).best_value > 8 for history in (earlier, "export.csv"))


def test_it_thinks_on_one_thread_and_the_objective_keeps_its_own(past, monkeypatch):
    blas, factorise, ours, theirs = ThreadpoolController().select(user_api="blas"), lapack.dpotrf, set(), set()

    def noting(counts, work):
        return lambda *given, **named: counts.update(own["num_threads"] for own in blas.info()) or work(*given, **named)

    past()
    monkeypatch.setattr(lapack, "dpotrf", noting(ours, factorise))
    with blas.limit(limits=2):
        allowed = {own["num_threads"] for own in blas.info()}  # OpenCV may bring a BLAS that has only one
        run(noting(theirs, bowl), 4, history="past.csv")
    assert (ours, theirs, max(allowed)) == ({1}, allowed, 2)
