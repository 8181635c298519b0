"""The kinds of history, and how much each is believed."""

import math
import shutil
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.distributions import FloatDistribution
from scipy.stats import gmean

from wherenext import InputError
from wherenext.tuning import Sampler, Search
from wherenext.tuning.past import read_table_history

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning", "ignore::FutureWarning")
LINE = {"x": FloatDistribution(0, 1)}
X = np.linspace(0, 1, 21)


def first(history, **options):
    return Search(LINE, history=history, seed=0, **options).ask()["x"]


def earlier(objective, sampler=None, **options):
    study = optuna.create_study(sampler=sampler, **options)
    for x in X:
        study.enqueue_trial({"x": float(x)})
    study.optimize(lambda trial: objective(trial, trial.suggest_float("x", 0, 1)), n_trials=len(X))
    return study


def test_a_storage_a_frame_and_a_file_of_named_metrics_say_what_their_study_does():
    study = earlier(lambda _, x: (x - 0.8) ** 2, storage="sqlite:///past.db")
    study.set_metric_names(["Loss"])
    study.trials_dataframe().to_csv("past.csv")
    frames = study.trials_dataframe(), study.trials_dataframe(multi_index=True)
    for history in (study, "sqlite:///past.db", "past.csv", *frames):
        assert first(history, direction="minimize") == pytest.approx(0.8, abs=0.07)


def test_a_storage_that_cant_be_read_is_refused_and_nothing_is_made_or_shown():
    for url in ("sqlite:///missing.db", "sqlite:///missing.db?timeout=10"):
        with pytest.raises(InputError, match="no such database"):
            Sampler(url)
    assert not Path("missing.db").exists()
    Path("text.db").write_text("not a database, but long enough to be looked at")
    for url in ("sqlite:///text.db", "nosuchdialect://me:secret@/studies"):
        with pytest.raises(InputError, match="can't be read") as refusal:
            Sampler(url)
        assert "secret" not in str(refusal.value)


def test_an_infeasible_trial_is_not_a_good_one():
    by_name = earlier(lambda trial, x: trial.set_constraint("size", x - 0.32) or x, direction="maximize")
    sampler = optuna.samplers.TPESampler(constraints_func=lambda trial: (-1, trial.params["x"] - 0.32))
    by_function = earlier(lambda _, x: x, sampler, direction="maximize")
    tables = (
        pd.DataFrame({"x": X, "score": X, **own})
        for own in ({"constraint_size": X - 0.32}, {"feasible": X < 0.32}, {"feasible": np.where(X < 0.32, "Y", "N")})
    )
    for history in (by_name, by_name.trials_dataframe(), by_function, by_function.trials_dataframe(), *tables):
        with pytest.warns(UserWarning, match="the scores of 14 infeasible rows"):
            assert 0.1 < first(history) < 0.32


def test_objectives_are_matched_by_name_and_a_spare_one_is_named():
    past = earlier(lambda _, x: (abs(x - 0.1), abs(x - 0.9)), directions=["minimize"] * 2)
    past.set_metric_names(["time", "loss"])
    for history in (past, past.trials_dataframe()):
        study = optuna.create_study(sampler=Sampler(history, 0))
        study.set_metric_names(["loss"])
        with pytest.warns(UserWarning, match=r"1 objective that the search lacks \(time\)"):
            study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=2)
        assert study.trials[0].params["x"] == pytest.approx(0.9, abs=0.07)


def test_an_objective_of_another_name_does_not_stand_in_by_its_place():
    past = earlier(lambda _, x: (abs(x - 0.9), abs(x - 0.1)), directions=["minimize"] * 2)
    past.set_metric_names(["loss", "memory"])
    study = optuna.create_study(directions=["minimize"] * 2, sampler=Sampler(past, 0))
    study.set_metric_names(["loss", "latency"])
    with pytest.warns(UserWarning, match=r"1 objective that the search lacks \(memory\)"):
        study.optimize(lambda trial: (trial.suggest_float("x", 0, 1), 0), n_trials=2)
    assert study.trials[0].params["x"] == pytest.approx(0.9, abs=0.07)


def test_a_cost_is_a_second_objective_unless_it_is_a_parameter():
    table = pd.DataFrame({"x": X, "score": -abs(X - 0.9), "cost_time": abs(X - 0.7)})
    assert 0.65 < first(table, direction=["maximize", "minimize"]) < 0.95
    pruning = pd.DataFrame({"cost_complexity": X, "score": -abs(X - 0.9)})
    assert Search({"cost_complexity": LINE["x"]}, history=pruning).ask()["cost_complexity"] > 0.8


def test_tasks_that_disagree_are_each_given_a_trial():
    tasks = [
        pd.DataFrame({"task": n, "x": X, "score": -abs(X - best)}) for n, best in enumerate([0.1, 0.1, 0.1, 0.9, 0.9])
    ]
    search = Search(LINE, history=pd.concat(tasks), seed=0)
    assert sorted(search.ask()["x"] for _ in range(2)) == pytest.approx([0.1, 0.9], abs=0.08)


def test_a_history_that_points_to_the_far_side_is_soon_dropped():
    search = Search(LINE, history=[pd.DataFrame({"x": X, "score": -abs(X - 0.1)})] * 6, seed=0)
    asked = []
    for _ in range(6):
        asked.append(search.ask()["x"])
        search.tell(-((asked[-1] - 0.85) ** 2))
    assert asked[0] < 0.2 < min(asked[1:])
    assert search.result().params["x"] == pytest.approx(0.85, abs=0.05)


@pytest.mark.parametrize("mark", [".", " ", "\u00a0"])
def test_thousands_are_read_in_a_file_with_decimal_commas(mark):
    rows = ["rbf;4;0,01;0,94", "linear;0,5;;0,85", f"rbf;1{mark}024;0,125;0,91", f"poly;2{mark}048;0,5;0,71"]
    Path("past.csv").write_text("\n".join(["kernel;C;gamma;score", *rows]), encoding="utf-8")
    assert read_table_history(Path("past.csv"), "maximize").columns["c"] == [4, 0.5, 1024, 2048]


def test_the_best_row_of_a_history_too_long_to_keep_is_kept(monkeypatch):
    monkeypatch.setattr("wherenext.tuning.agent.memory._MOST_ROWS", 100)
    names = [f"c{n}" for n in range(30)]
    table = pd.DataFrame([{"a": a, "b": b, "score": float((a, b) == ("c7", "c22"))} for a in names for b in names])
    space = dict.fromkeys("ab", optuna.distributions.CategoricalDistribution(names))
    assert Search(space, history=table, seed=0).ask() == {"a": "c7", "b": "c22"}


def test_files_of_one_name_are_tasks_of_their_own():
    """The second's scores are on another scale, and it was tried only where the first did badly."""
    for folder, x, offset in (("a", X, 0), ("b", X[12:] - 0.01, 100)):
        Path(folder).mkdir()
        pd.DataFrame({"x": x, "score": offset - abs(x - 0.1)}).to_csv(f"{folder}/trials.csv", index=False)
    assert first(["a", "b"]) < 0.3


def test_a_history_too_short_to_use_is_named():
    with pytest.warns(UserWarning, match="left out its rows, which are fewer than 3"):
        first(pd.DataFrame({"x": [0.1, 0.9], "score": [0, 1]}))


def test_a_word_that_is_neither_true_nor_false_is_refused():
    with pytest.raises(InputError, match="row 2, column feasible: 'WAHR' is not true or false"):
        first(pd.DataFrame({"x": X, "score": X, "feasible": "WAHR"}))


def test_a_table_to_compare_on_keeps_only_its_feasible_rows():
    pd.DataFrame({"x": X, "score": X, "constraint_size": X - 0.32, "constraint_kind": "hard"}).to_csv("some.csv")
    with pytest.warns(UserWarning, match=r"14 infeasible rows \(by constraint_size\)"):
        table = read_table_history(Path("some.csv"), "maximize")
    assert (table.scores, list(table.columns)) == (pytest.approx(X[:7]), ["x", "constraint_kind"])
    pd.DataFrame({"constraint_weight": 1 + X, "score": X}).to_csv("none.csv")
    with pytest.raises(InputError, match="every row is infeasible, by constraint_weight"):
        read_table_history(Path("none.csv"), "maximize")
    assert Search({"constraint_weight": FloatDistribution(1, 2)}, history="none.csv").ask()["constraint_weight"] > 1.9


@pytest.mark.filterwarnings("ignore:.*left out 1 objective")
def test_objectives_whose_names_differ_are_matched_by_direction_or_refused():
    past = earlier(lambda _, x: (x, -abs(x - 0.8)), directions=["minimize", "maximize"])
    past.set_metric_names(["time", "acc"])
    assert first(past) == pytest.approx(0.8, abs=0.07)
    with pytest.raises(InputError, match="could be time or acc"):
        first(past.trials_dataframe())  # which has no directions
    table = pd.DataFrame({"x": X, "score": -abs(X - 0.8), "cost_time": abs(X - 0.8)})
    assert first(table, direction=["minimize", "maximize"]) == pytest.approx(0.8, abs=0.07)


def test_a_study_is_no_part_of_its_own_history():
    def next_x(url, history):
        study = optuna.load_study(study_name="same", storage=url, sampler=Sampler(history, 0, policy="ei"))
        return study.ask().suggest_float("x", 0, 1)

    for name in ("own", "other"):
        study = optuna.create_study(study_name="same", storage=f"sqlite:///{name}.db")
        for x in X[2:8] if name == "own" else X:
            study.enqueue_trial({"x": float(x)})
            study.optimize(lambda trial: abs(trial.suggest_float("x", 0, 1) - 0.9), n_trials=1)
    urls = [f"sqlite:///{shutil.copy('own.db', f'{number}.db')}" for number in range(3)]
    assert next_x(urls[0], urls[0]) == next_x(urls[1], None) != next_x(urls[2], "sqlite:///other.db")


def regret(history, seed, trials):
    """On a bowl whose bottom is at (0.8, 0.2)."""
    search = Search({"x": LINE["x"], "y": LINE["x"]}, history=history, seed=seed, direction="minimize")
    for _ in range(trials):
        search.tell(math.dist(search.ask().values(), (0.8, 0.2)) ** 2)
    return search.result().score


def bowl(bottom, rows, seed):
    points = np.random.default_rng(seed).random((rows, 2))
    return pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "score": np.square(points - bottom).sum(1)})


@pytest.mark.parametrize(
    ("bottoms", "rows", "trials", "ratio"),
    [
        pytest.param([(0.8, 0.2)], 8, 3, 0.5, id="a few trials of the same task help"),
        pytest.param([(0.8, 0.2)], 8, 10, 1, id="and don't hold the search back later"),
        pytest.param([(0.8, 0.2), (0.1, 0.1), (0.2, 0.9), (0.9, 0.9), (0.3, 0.5)], 30, 5, 0.5, id="one task is alike"),
        pytest.param([(0.2, 0.8)] * 4, 30, 10, 2, id="all point to the far side"),
    ],
)
def test_regret_against_that_with_no_history(bottoms, rows, trials, ratio):
    informed = [
        regret([bowl(own, rows, [seed, n]) for n, own in enumerate(bottoms)], seed, trials) for seed in range(6)
    ]
    assert gmean(informed) < ratio * gmean([regret(None, seed, trials) for seed in range(6)])
