import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import FloatDistribution
from safetensors.numpy import load_file
from scipy.optimize import approx_fprime
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from wherenext.runs.checkpoint import load_best
from wherenext.tuning import Search
from wherenext.tuning.agent.belief import FEATURES
from wherenext.tuning.agent.policy import SHIPPED, find_policy
from wherenext.tuning.agent.process import Inputs, Process, Scales, log_improvement
from wherenext.tuning.teaching.task import PolicyNetwork

OWNERS, SCALES = np.arange(3), Scales(np.array([0.3, 0.6, 2.0]), 1.5, 0.7, 0.05)


def test_the_process_agrees_with_scikit_learns():
    rng = np.random.default_rng(0)
    x, scores = rng.random((14, 3)), rng.standard_normal(9)
    inputs = Inputs(x, np.zeros(14), np.zeros((14, 0)))
    mean, sd = Process(inputs.take(np.arange(9)), scores, OWNERS, SCALES).predict(inputs)

    kernel = ConstantKernel(1.5) * Matern(SCALES.lengths, nu=2.5) + ConstantKernel(9)
    theirs = GaussianProcessRegressor(kernel, alpha=0.05, optimizer=None).fit(x[:9], scores)
    expected_mean, expected_sd = theirs.predict(x, return_std=True)
    covariance = Process(inputs.take(np.arange(9)), scores, OWNERS, SCALES).covariance(inputs)
    assert covariance == pytest.approx(theirs.predict(x, return_cov=True)[1], abs=1e-4)
    assert sd == pytest.approx(expected_sd, abs=1e-4)
    assert mean == pytest.approx(expected_mean * np.sqrt(8 / (scores @ theirs.alpha_)), abs=1e-3)


@given(st.integers(0, 10**6))
def test_the_gradient_is_the_evidences(seed):
    rng = np.random.default_rng(seed)
    seen, scores = (
        Inputs(rng.random((7, 3)), rng.standard_normal(7), rng.standard_normal((7, 2))),
        rng.standard_normal(7),
    )
    numeric = approx_fprime(SCALES.logs, lambda logs: Process(seen, scores, OWNERS, Scales.of(logs)).evidence, 1e-6)
    assert Process(seen, scores, OWNERS, SCALES).gradient() == pytest.approx(numeric, abs=1e-3)


def test_expected_improvement_is_the_textbooks_and_stays_ordered_far_behind():
    lead, sd = np.linspace(-8, 8, 33), np.full(33, 2.0)
    assert np.exp(log_improvement(lead, sd)) == pytest.approx(lead * norm.cdf(lead / sd) + sd * norm.pdf(lead / sd))
    assert (np.diff(log_improvement(np.linspace(-900, -30, 33), sd)) > 0).all()


def test_the_policy_computes_the_same_without_torch():
    load_best(network := PolicyNetwork(), SHIPPED)
    features = np.random.default_rng(0).standard_normal((20, FEATURES), np.float32)
    assert find_policy("shipped")(features) == pytest.approx(network(torch.tensor(features)).detach().numpy(), abs=1e-4)
    assert not np.allclose(find_policy("shipped")(features), features[:, 0], atol=0.1)


def regrets(result):
    return {each["name"]: each["regret"] for each in result["results"]}


def test_compare_scores_random_search_as_arithmetic_does(wherenext):
    """The best of 2 draws from 0..9 is 19/3 on average, so its regret is 8/27."""
    Path("table.csv").write_text(
        "task,x,score\n" + "".join(f"{task},{x},{3 * x + task}\n" for task in range(3) for x in range(10))
    )
    result = wherenext.json("tuning", "compare", "table.csv", "--trials=2", "--seeds=60")
    assert list(regrets(result)) == ["wherenext", "random", "tpe", "gp", "portfolio"]
    assert regrets(result)["random"] == pytest.approx(8 / 27, abs=0.05)
    assert regrets(result)["portfolio"] == regrets(result)["wherenext"] == 0
    assert set(regrets(wherenext.json("tuning", "compare", "table.csv", "--trials=10", "--seeds=1")).values()) == {0}


def test_compare_holds_out_the_task_that_it_searches(wherenext):
    """The two tasks are opposites, so the other's best row is the worst first trial."""
    Path("table.csv").write_text("task,x,score\n" + "".join(f"{s},{x},{s * x}\n" for s in (1, -1) for x in range(30)))
    found = regrets(wherenext.json("tuning", "compare", "table.csv", "--trials=1", "--seeds=2"))
    assert min(found["wherenext"], found["gp"], found["portfolio"]) > 0.7


def test_compare_minimises_when_asked_and_can_do_without_history(wherenext, past):
    past()
    past("losses.csv", sign=-1)
    flags = "--trials=5", "--seeds=2", "--no-history", "--policy=ei"
    found = regrets(wherenext.json("tuning", "compare", "past.csv", *flags))
    assert found == regrets(wherenext.json("tuning", "compare", "losses.csv", "--direction=minimize", *flags))
    assert list(found) == ["wherenext", "wherenext:ei", "random", "tpe", "gp"]


def test_on_real_tasks_ours_is_far_ahead_of_random_search(wherenext, shared):
    lines = (shared / "tuning/svm.csv").read_text().splitlines()
    Path("svm.csv").write_text("\n".join(lines[: 1 + 12 * 288]))
    found = regrets(wherenext.json("tuning", "compare", "svm.csv", "--seeds=3"))
    assert found["wherenext"] < 0.6 * min(found["random"], found["tpe"])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("task,x\na,1\n", "missing the column score"),
        ("task,x,score\na,1,good\n", "row 2, column score: 'good' is not a number"),
        ("task,score\na,1\n", "no column for a parameter"),
        ("task,x,score\na,1,1\na,2,1\n", "no task has two rows"),
    ],
)
def test_a_bad_table_is_refused(wherenext, table, cause):
    Path("table.csv").write_text(table)
    assert cause in wherenext.refusal("tuning", "compare", "table.csv")


def test_a_policy_trained_on_a_table_resumes_exactly_and_can_be_used(wherenext, past):
    past()
    start = "tuning", "train", "past.csv", "--preset=tiny"
    wherenext(*start, "--out=whole")
    wherenext(*start, "--steps=5", "--out=halves")
    wherenext("runs", "resume", "halves", "--steps=12")
    whole, halves, shipped = (
        load_file(p) for p in ("whole/checkpoints/best.safetensors", "halves/checkpoints/best.safetensors", SHIPPED)
    )
    assert all(np.array_equal(whole[name], halves[name]) for name in shipped)
    assert not all(np.array_equal(whole[name], shipped[name]) for name in shipped)
    assert 0 <= Search({"x": FloatDistribution(0, 1)}, policy="whole").ask()["x"] <= 1
    assert Path(wherenext.json("runs", "inspect", "whole")["page"]).exists()


def test_training_learns_what_a_tables_tasks_have_in_common(wherenext):
    """The best is always in one corner, where the shipped policy is slow to look."""
    rows = [
        f"{task},{x},{y},{(x + y == 0) + (x * y * task) % 3 / 100}"
        for task in range(5)
        for x in range(6)
        for y in range(6)
    ]
    Path("table.csv").write_text("\n".join(["task,x,y,score", *rows]))
    flags = "--steps=60", "--set=evaluate_every=1", "--set=practise_every=20", "--set=learning_rate=0.01"
    wherenext("tuning", "train", "table.csv", "--preset=tiny", *flags, "--out=run")
    logged = map(json.loads, Path("run/metrics.jsonl").read_text().splitlines())
    scores = [row["eval/score"] for row in logged if "eval/score" in row]
    assert max(scores) > scores[0] + 0.15


def test_a_policy_trains_on_several_tables_and_resumes(wherenext, past):
    past(rows=12)
    past("other.csv", peak=2, rows=12)
    wherenext("tuning", "train", "past.csv", "other.csv", "--preset=tiny", "--steps=1", "--out=run")
    assert wherenext.json("runs", "resume", "run", "--steps=2")["steps"] == 2
    past("other.csv", peak=3)
    assert "other.csv" in wherenext.refusal("runs", "resume", "run", "--steps=3")


def test_a_released_policy_still_searches_and_resumes(wherenext):
    shutil.copytree(Path(__file__).parents[1] / "samples/runs/tuning", "run")
    assert 0.3 < Search({"x": FloatDistribution(0, 1)}, policy="run").ask()["x"] < 0.7
    assert wherenext.json("runs", "resume", "run", "--steps=6")["steps"] == 6


def test_gpsampler_can_be_a_baseline(wherenext):
    Path("table.csv").write_text("x,score\n" + "".join(f"{x},{x}\n" for x in range(4)))
    found = regrets(wherenext.json("tuning", "compare", "table.csv", "--trials=4", "--seeds=1", "--gpsampler"))
    assert found["gpsampler"] == found["gpsampler-3"] == 0


def test_training_needs_no_table(wherenext):
    assert wherenext.json("tuning", "train", "--preset=tiny")["validation"]["ei_progress"] > 0
