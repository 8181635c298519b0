"""The kinds of history, and how much each is believed."""

from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.distributions import FloatDistribution

from wherenext import InputError
from wherenext.tuning import Sampler, Search
from wherenext.tuning.history import read_table_history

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
    with pytest.raises(InputError, match="no such database"):
        Sampler("sqlite:///missing.db")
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
        pd.DataFrame({"x": X, "score": X, **own}) for own in ({"constraint_size": X - 0.32}, {"feasible": X < 0.32})
    )
    for history in (by_name, by_name.trials_dataframe(), by_function, by_function.trials_dataframe(), *tables):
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
