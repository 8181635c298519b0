import json
import os
import shutil
from copy import deepcopy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from wherenext import InputError
from wherenext.control import Policy, evaluate, make_env, train
from wherenext.runs.checkpoint import load_checkpoint

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

BRIEF = {"preset": "tiny", "steps": 1, "evaluation_episodes": 1, "hidden": [16]}


def session(policy):
    return onnxruntime.InferenceSession(policy.export("policy.onnx", force=True))


def named_parts(batch, name="observation"):
    if isinstance(batch, dict | tuple):
        parts = batch.items() if isinstance(batch, dict) else enumerate(batch)
        return {key: leaf for inner, part in parts for key, leaf in named_parts(part, f"{name}.{inner}").items()}
    return {name: batch}


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Box(-np.inf, np.inf, (4,)), spaces.Discrete(5, start=-2)),
        (spaces.Box(-5, 5, (), np.float64), spaces.Box(0.1, 0.7, (2,), np.float64)),
        (spaces.Dict(time=spaces.Box(1.7e9, 1.7e9 + 9, (2,), np.float64), state=spaces.Discrete(2)), spaces.Box(-1, 1)),
        (spaces.Box(-9, 9, (2, 3), np.int64), spaces.Box(-2, np.inf, (2, 2))),
        (spaces.Discrete(9, start=3), spaces.MultiDiscrete([[2, 3]], start=[[1, -1]])),
        (spaces.Box(0, 255, (20, 24, 3), np.uint8), spaces.Box(-1, 1, (1,))),
        (spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 255, (20, 24), np.uint8)]), spaces.Box(-1, 1, (1,))),
        (spaces.Box(0, 255, (20, 24), np.uint8), spaces.Box(-1, 1, (1,))),
        (
            spaces.Dict(
                z=spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]),
                a=spaces.Box(50, 90, (2,)),
                m=spaces.MultiDiscrete([[2, 4]], start=[[0, 5]]),
            ),
            spaces.Box(-1, 1, (2,)),
        ),
    ],
    ids=["vector", "scalar", "timestamps", "integers", "state", "colour", "picture and state", "grey", "nested"],
)
def test_alone_in_a_batch_and_exported_it_acts_as_it_did_in_its_test(mine, observations, actions):
    log = []

    def factory():
        return mine.Echo(deepcopy(observations), actions, log)

    run = train(factory, rollout=4, learning_rate=1e-9, **BRIEF)
    evaluate(run, factory, episodes=4)
    shown, taken = zip(*log[-12:], strict=True)
    assert len(np.unique(taken, axis=0)) > 1

    policy = Policy(shutil.move(run, "elsewhere"))
    assert (policy.observation_space, policy.action_space) == (observations, actions)
    singly = [policy.act(observation) for observation in shown]
    assert all(map(actions.contains, singly))
    batch = concatenate(observations, shown, create_empty_array(observations, 12))
    graph, parts = session(policy), named_parts(batch)
    types = {each.name: each.type[7:-1].replace("float", "float32") for each in graph.get_inputs()}
    (exported,) = graph.run(None, {name: part.astype(types[name]) for name, part in parts.items()})
    for found in (singly, policy.act(batch), policy.act(list(shown)), exported):
        np.testing.assert_allclose(found, taken, atol=1e-5)


@pytest.mark.parametrize("learner", ["dqn", "ppo"])
def test_masks_are_obeyed(learner):
    policy = Policy(train("taxi", learner=learner, **BRIEF))
    only = np.eye(6, dtype=np.int8)
    assert [policy.act(7, mask) for mask in only] == policy.act([7] * 6, only).tolist() == list(range(6))
    assert policy.act([1, 2, 3], only[4]).tolist() == [4] * 3
    assert session(policy).run(None, {"observation": np.full(6, 7), "mask": only > 0})[0].tolist() == list(range(6))
    with pytest.warns(UserWarning, match="trained with action masks"):
        assert policy.act(7) == policy.act([7], np.zeros(6))
    with pytest.raises(InputError, match="allows no action"):
        policy.act(7, np.zeros(6))
    with pytest.raises(InputError, match="each of 6 choices"):
        policy.act(7, [1, 0])


def test_a_mask_of_several_branches_may_be_end_to_end_or_in_a_tuple(mine):
    policy = Policy(train(lambda: mine.Echo(spaces.Discrete(2), spaces.MultiDiscrete([2, 3]), []), **BRIEF))
    assert policy.act(0, [0, 1, 0, 0, 1]).tolist() == policy.act(0, ([0, 1], [0, 0, 1])).tolist() == [1, 2]
    assert policy.act([0, 1], (np.eye(2), np.eye(3)[1:])).tolist() == [[0, 1], [1, 2]]


def test_a_recurrent_policy_remembers_until_it_is_reset(mine):
    policy = Policy(
        train(lambda: mine.Echo(spaces.Box(-9, 9, (4,)), spaces.Discrete(20), []), learner="recurrent-dqn", **BRIEF)
    )
    graph, memory = session(policy), np.zeros((200, 128), np.float32)
    steps = np.random.default_rng(0).normal(0, 5, (4, 200, 4)).astype(np.float32)
    for observations in steps:
        exported, memory = graph.run(None, {"observation": observations, "memory": memory})
        assert policy.act(observations).tolist() == exported.tolist()
    remembering = graph.run(None, {"observation": steps[0], "memory": memory})[0]
    fresh = graph.run(None, {"observation": steps[0], "memory": 0 * memory})[0]
    ended = np.arange(200) % 2 == 0
    assert (fresh != remembering)[ended].any() and (fresh != remembering)[~ended].any()
    policy.reset(ended)
    assert policy.act(steps[0]).tolist() == np.where(ended, fresh, remembering).tolist()
    with pytest.raises(InputError, match="call reset"):
        policy.act(steps[0, 0])
    policy.reset()
    assert policy.act(steps[0, 0]) == fresh[0]


@pytest.mark.parametrize(
    ("env", "observation", "message"),
    [
        ("CartPole-v1", np.zeros(3), r"shape is \(3,\), but the policy takes \(4,\)"),
        ("CartPole-v1", [0, 0, np.nan, 0], "not finite"),
        ("CartPole-v1", (np.zeros(4), {}), "is not numbers"),
        ("FrozenLake-v1", -1, "can't hold"),
        ("FrozenLake-v1", 1.5, "can't hold"),
        ("Blackjack-v1", (12, 3), "observation.2: this is missing"),
        ("Blackjack-v1", ([12, 13], 3, 0), "different sizes"),
    ],
)
def test_a_bad_observation_is_refused(env, observation, message):
    with pytest.raises(InputError, match=message):
        Policy(train(env, rollout=1, **BRIEF)).act(observation)


def test_an_export_spares_a_file_that_is_there():
    Path("mine.onnx").write_text("mine")
    with pytest.raises(InputError, match="force=True"):
        Policy(train("CartPole-v1", rollout=1, **BRIEF)).export("mine.onnx")
    assert Path("mine.onnx").read_text() == "mine"


@pytest.mark.parametrize("name", ["ppo", "recurrent", "module"])
def test_a_run_of_the_first_release_acts_and_resumes_as_it_did(wherenext, monkeypatch, name):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "samples/control", "samples"))
    monkeypatch.syspath_prepend(Path.cwd())
    released = json.loads(Path("released.json").read_text())[name]
    task = json.loads(Path(name, "config.json").read_text())["task"]
    named = ["--env", task] if name == "module" else []
    assert wherenext.json("control", "evaluate", name, *named)["score"] == pytest.approx(released["score"], rel=1e-4)

    policy, env = Policy(name, *named[1:]), gymnasium.wrappers.RecordEpisodeStatistics(make_env(task))
    observation, info = env.reset(seed=5)
    while "episode" not in info:
        observation, *_, info = env.step(policy.act(observation))
    assert info["episode"]["r"] == pytest.approx(released["return_from_seed_5"], rel=1e-4)

    wherenext("runs", "resume", name, "--steps=512", *named)
    weights = load_checkpoint(Path(name, "checkpoints/latest.safetensors"))["trainer"]["network"].values()
    assert sum(each.abs().sum() for each in weights) == pytest.approx(released["sum_of_weights_at_512"], rel=1e-5)
    assert wherenext.json("control", "train", task, "--warm-start", name, "--preset=tiny", "--steps=1")["steps"] > 0
