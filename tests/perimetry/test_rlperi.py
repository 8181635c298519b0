from dataclasses import asdict, replace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from wherenext import InputError
from wherenext.perimetry import GRID_10_2, GRID_24_2, Exam, Observer
from wherenext.perimetry.core.population import BUNDLED, bundled_population
from wherenext.perimetry.simulation.cohort import read_cohort, synthetic_cohort
from wherenext.perimetry.simulation.observers import OBSERVERS
from wherenext.perimetry.simulation.simulate import simulate
from wherenext.perimetry.strategies.registry import find_strategy
from wherenext.perimetry.strategies.rlperi.network import Greedy
from wherenext.perimetry.strategies.rlperi.progress import Progress
from wherenext.perimetry.strategies.rlperi.strategy import RLPeri, at_random
from wherenext.perimetry.training.modules import snapshot
from wherenext.perimetry.training.rlperi_network import q_network
from wherenext.perimetry.training.runs import find_method, start

STEP = Observer(0, 0, sd=1e-9)


def flat_eye(db, **options):
    cohort = replace(synthetic_cohort()[:1], fields=np.full((1, 52), db))
    env = gymnasium.make("wherenext/RLPeri-v0", cohort=cohort, observer=STEP, **options)
    env.reset(seed=0)
    return env


@pytest.mark.parametrize("name", ["wherenext/RLPeri-v0", "wherenext/Perimetry-v0"])
def test_the_environments_are_sound(name):
    env = gymnasium.make(name).unwrapped
    check_env(env)
    with pytest.raises(InputError, match="is not in"):
        env.step([-1, 20])


@given(location=st.integers(0, 51), first=st.integers(1, 39), truth=st.integers(3, 34), stop=st.integers(1, 3))
def test_a_location_goes_as_the_paper_says(location, first, truth, stop):
    levels, posterior, db = np.arange(41), bundled_population(GRID_24_2).prior[location], first
    expected = np.zeros((2, 41))
    while True:
        expected[int(db > truth), db] += 0.1
        posterior = posterior * (norm.cdf if db <= truth else norm.sf)(levels, db, 0.5)
        if np.sqrt(posterior @ (levels - db) ** 2 / posterior.sum()) <= stop:
            break
        db = posterior.argmax()

    state, *_, info = flat_eye(truth + 0.5, stop=stop).step(np.array([location, first]))
    x, y = GRID_24_2.xy[location].astype(int)
    assert state.shape == (2, 41, 8, 9)
    np.testing.assert_allclose(state[..., (21 - y) // 6, (x + 27) // 6], expected, atol=1e-6)
    assert state.sum() == pytest.approx(expected.sum())
    assert np.flatnonzero(info["action_mask"][0] == 0).tolist() == [location]


def test_rewards_are_the_published_ones_and_the_first_step_is_shaped():
    def episode(reward, discount):
        env = flat_eye(29.5, reward=reward, discount=discount)
        steps = [env.step(np.array([0, 28])) for _ in range(52)]  # a finished location passes to the next
        assert [step[2] for step in steps] == [False] * 51 + [True]
        return np.array([step[1] for step in steps]), steps[-1][-1]

    (steps, info), (mse, _), (shaped, _) = (episode(reward, 0.9) for reward in ("steps", "mse", "shaping"))
    assert steps.sum() == pytest.approx((520 - info["presentations"]) / 100)
    assert mse[-1] == pytest.approx((350 - info["mse"]) / 3000)
    potential = (250 - np.array([30.5**2, *(350 - 3000 * mse)])) / 200
    np.testing.assert_allclose(shaped, steps + (0.9 * potential[1:] - potential[:-1]) / 10)


def test_a_flash_earns_the_error_that_it_removes_less_its_price():
    env = gymnasium.make("wherenext/Perimetry-v0", price=2.6)
    env.reset(seed=7)
    before = env.step(np.array([52, 0]))[-1]["mse"]
    env.reset(seed=7)
    rewards = [env.step(np.array([location, 20]))[1] for location in range(40)]
    posterior, reward, terminated, _, info = env.step(np.array([52, 0]))
    assert (reward, terminated, info["presentations"]) == (0, True, 40)
    assert info["mse"] == pytest.approx(np.mean((posterior @ np.arange(41) - synthetic_cohort().fields[7]) ** 2))
    assert sum(rewards) == pytest.approx(before - info["mse"] - 40 * 0.05)


def test_the_published_preset_makes_two_passes_and_decays_by_the_episode(tmp_path):
    layers = [("preset", find_method("rlperi").presets["published"]), ("test", {"replay_size": 10})]
    settings = start("rlperi", {"cohort": BUNDLED / "synthetic-cohort.csv"}, layers).settings
    assert settings.steps == 2 * 170 * 52
    assert settings.epsilon(52 * 1000) == pytest.approx(0.9999**1000, rel=1e-4)


@pytest.mark.parametrize("method", ["rlperi", "policy"])
def test_a_trained_run_is_a_strategy_and_can_be_inspected(wherenext, method):
    command = "perimetry", "train", BUNDLED / "synthetic-cohort.csv", "--method", method, "--preset", "tiny"
    run = wherenext.json(*command, "--steps", 120 if method == "rlperi" else 5, "--set", "validation_fields=2")["run"]
    assert "loss" in np.load(wherenext.json("runs", "report", run)["npy"]).dtype.names
    assert Exam(run).ask() is not None
    assert len(np.load(wherenext.json("runs", "inspect", run)["activations"])) > 3


@pytest.mark.parametrize(("stop", "share", "mse"), [(1, 0.95, 1.0), (2, 0.93, 1.4), (3, 0.9, 2.5)])
def test_the_shipped_agents_beat_starting_at_the_priors_mode(shared, stop, share, mse):
    cohort = read_cohort(shared / "perimetry/uwhvf-validation.csv")[::4]
    population = bundled_population(cohort.grid)

    def at_the_mode(*arguments):
        location, _ = at_random(*arguments)
        return location, population.prior.argmax(axis=1)[location]

    strategies = find_strategy(f"rlperi:{stop}"), RLPeri(stop, population, at_the_mode)
    trained, baseline = (simulate(strategy, cohort, OBSERVERS["ideal"]) for strategy in strategies)
    assert trained.presentations.mean() < share * baseline.presentations.mean()
    assert np.mean((trained.threshold - cohort.fields) ** 2) < mse


@pytest.mark.parametrize(
    ("channels", "blocks", "pooled", "grid"), [((8, 16), 1, False, GRID_24_2), ((32, 12, 16), 2, True, GRID_10_2)]
)
def test_a_network_chooses_without_torch_as_it_does_with_it(channels, blocks, pooled, grid):
    torch.manual_seed(0)
    network = q_network({"grid": asdict(grid), "channels": channels, "blocks": blocks, "pooled": pooled, "dueling": 1})
    progress, rng, exams = Progress(bundled_population(grid), 3, 40), np.random.default_rng(0), np.arange(40)
    progress.counts[:] = rng.poisson(rng.uniform(0, 30, (40, 2, 41, 1, 1)) ** 2 / 30, progress.counts.shape)
    counts = torch.as_tensor(progress.counts)
    with torch.no_grad():
        for _ in range(30):
            network(counts)  # so that the batch norms have statistics of their own
        q = network.eval()(counts).numpy()
    location, db = Greedy(snapshot(network), pooled)(progress, exams, None)
    assert location.tolist() == q[:, 0].argmax(axis=1).tolist()
    assert db.tolist() == q[:, 1, :41].argmax(axis=1).tolist()
    assert len(set(location)) > 3
