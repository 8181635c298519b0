"""One definition of our strategy gives the same exams in every array library, and under either driver."""

import array_api_strict
import numpy as np
import pytest
import torch
from array_api_compat import torch as torch_namespace

from wherenext.perimetry import GRID_24_2, Exam, Likelihood, Observer, compare
from wherenext.perimetry.core.arrays import float32
from wherenext.perimetry.core.draws import exam_keys
from wherenext.perimetry.core.strategy import BLIND_SPOT, STOP
from wherenext.perimetry.simulation.cohort import synthetic_cohort
from wherenext.perimetry.strategies.registry import find_strategy
from wherenext.perimetry.strategies.wholefield import engine
from wherenext.perimetry.strategies.wholefield.model import Model
from wherenext.perimetry.strategies.wholefield.patient import MISSED, SEEN
from wherenext.perimetry.training.modules import BeliefNet

TRUTH = synthetic_cohort().fields[1]


def pure_start(xp, name, previous):
    ours = find_strategy(name)
    model = Model(xp, ours.trained, ours.preset, GRID_24_2, Likelihood())
    return engine.start(model, xp.asarray(exam_keys(4, [0])), float32(xp, [60]), float32(xp, [previous]))


@pytest.mark.parametrize(
    ("name", "xp"), [("standard", array_api_strict), ("fast:learned", np)], ids=["strict", "numpy"]
)
def test_the_pure_functions_give_the_exam_that_is_driven_in_place(name, xp):
    previous = TRUTH + 2
    exam, rng = Exam(name, seed=4, age=60, previous=GRID_24_2.to_points(previous)), np.random.default_rng(0)
    state = pure_start(xp, name, previous)
    while (stimulus := exam.ask()) is not None:
        location, db = (int(part[0]) for part in engine.select(state))
        assert (GRID_24_2.tested[location], db) == (stimulus.point, stimulus.db)
        seen, void = rng.random() < Observer(0.1, 0.05).p_seen(TRUTH[location], db), rng.random() < 0.1
        ms = 500 * np.exp(0.05 * max(db - TRUTH[location], -5) + rng.normal(0, 0.15))
        exam.tell(seen, void=void, response_ms=ms)
        state = engine.update(
            state, engine.select(state), xp.asarray([engine.VOID if void else int(seen)]), float32(xp, [ms])
        )
    assert int(engine.select(state).location[0]) == STOP
    threshold = np.from_dlpack(engine.estimate(state).threshold)[0]
    np.testing.assert_allclose(threshold, exam.result().threshold[GRID_24_2.tested], atol=1e-3)


def test_update_takes_any_flash_and_leaves_the_old_state_as_it_was():
    def after(location, db, answer):
        return engine.update(
            state, engine.Stimuli(np.array([location]), np.array([db])), np.array([answer]), np.float32([np.nan])
        )

    state = pure_start(np, "standard", np.full(52, np.nan))
    before = engine.estimate(state).threshold[0]
    missed, seen = (engine.estimate(after(7, *flash)).threshold[0] for flash in ((5, MISSED), (31, SEEN)))
    assert missed[7] < before[7] < seen[7]
    assert missed[8] < before[8] - 1
    for no_evidence in (after(7, 27, engine.VOID), after(BLIND_SPOT, 10, SEEN)):
        assert no_evidence.flashes == 1
        np.testing.assert_array_equal(engine.estimate(no_evidence).threshold[0], before)
    np.testing.assert_array_equal(engine.estimate(state).threshold[0], before)


def test_torch_gives_the_figures_of_numpy(monkeypatch):
    """It is the path that `--device cuda` takes."""

    def figures():
        rows = compare(GRID_24_2.to_points(TRUTH[None] - [[0], [5]]), ["fast", "fast:learned", "rlperi"]).exams()
        return [(row["presentations"], pytest.approx(row["mse"], abs=1e-3)) for row in rows]

    monkeypatch.setattr("wherenext.study.intervals.RESAMPLES", 10)
    expected, asked = figures(), []
    for module in ("wholefield.batch", "rlperi.network"):
        name = f"wherenext.perimetry.strategies.{module}.namespace"
        monkeypatch.setattr(name, lambda module=module: asked.append(module) or torch_namespace)
    assert figures() == expected
    assert len(set(asked)) == 2


@pytest.mark.parametrize("any_grid", [False, True])
def test_training_reaches_every_weight(any_grid):
    torch.manual_seed(0)
    network = BeliefNet(GRID_24_2, width=6, stages=2, blocks=2, any_grid=any_grid)
    posterior = network(torch.rand(3, 52, 41), torch.tensor([40, 70, torch.nan]), 40 * torch.rand(3, 52))
    posterior[..., 30].log().mean().backward()
    assert [name for name, weight in network.named_parameters() if not weight.grad.abs().sum() > 0] == []
