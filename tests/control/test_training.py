import json
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from wherenext import InputError
from wherenext.control import Policy, evaluate, make_env, resume, train

BRIEF = {"preset": "tiny", "steps": 1, "evaluation_episodes": 1}
TINY = ("--preset=tiny", "--steps=1")


def settings_of(run):
    return json.loads(Path(run, "config.json").read_text())["settings"]


@pytest.mark.parametrize("learner", ["ppo", "dqn"])
@pytest.mark.parametrize(
    "units",
    [{"scale": 1000, "shift": 50_000}, {"scale": 1e-6, "prize": 1e-4}, {"bound": 1e5, "prize": 1e6}],
    ids=["large", "small", "loose bounds"],
)
def test_a_task_is_learned_in_any_units(mine, learner, units):
    run = train(mine.Aim, learner=learner, env_kwargs=units, steps=2500)
    assert evaluate(run, mine.Aim, episodes=200).score.value > 0.85 * units.get("prize", 1)
    hidden = np.array([[1, 0, 0], [-1, 0, 0]])
    assert Policy(run).act(hidden * units.get("scale", 1) + units.get("shift", 0)).tolist() == [1, 0]


def test_without_normalisation_large_units_defeat_it(mine):
    run = train(partial(mine.Aim, 1000, 50_000), steps=2500, normalise_observations=False)
    assert evaluate(run, partial(mine.Aim, 1000, 50_000), episodes=200).score.value < 0.5


def test_a_callback_hears_of_every_episode_and_can_stop_a_run_that_then_resumes(mine):
    heard = []

    def callback(progress):
        heard.append(progress)
        return progress.step < 384

    run = train(mine.Aim, preset="tiny", evaluate_every=256, callback=callback)
    assert [(each.step, len(each.returns)) for each in heard] == [(128, 128), (256, 128), (384, 128)]
    assert [each.score is None for each in heard] == [True, False, True]
    assert heard[2].best_score == heard[1].score
    assert Policy(run).act([0, 0, 0]) in (0, 1)
    assert resume(run, mine.Aim, steps=640, callback=heard.append) == run
    assert [each.step for each in heard[3:]] == [512, 640]


def test_a_run_stopped_before_any_validation_still_has_a_policy(mine):
    assert Policy(train(mine.Aim, callback=lambda _: False)).act([0, 0, 0]) in (0, 1)


def test_a_target_that_is_reached_by_luck_does_not_end_training(wherenext):
    """Blackjack's returns spread by about 1, so 100 of them leave a mean in doubt by 0.2."""
    command = "control", "train", "Blackjack-v1", "--steps=1", "--set=evaluation_episodes=100"
    mean = wherenext.json(*command)["validation"]["score"]
    doubted = wherenext.json(*command, f"--set=target_score={mean - 0.05}")["validation"]
    assert (doubted["mean"], doubted["score"]) == (mean, pytest.approx(mean - 0.19, abs=0.03))
    assert "reached" in wherenext(*command, f"--set=target_score={mean - 0.25}")


def test_a_registered_threshold_is_the_target_unless_a_wrapper_may_change_rewards():
    pole = partial(gymnasium.make, "CartPole-v1")
    runs = train(pole, **BRIEF), train(lambda: gymnasium.wrappers.TransformReward(pole(), np.negative), **BRIEF)
    assert [settings_of(run)["target_score"] for run in runs] == [475, None]


def test_a_factorys_own_time_limit_stands_and_ours_says_when_it_cuts(mine):
    class Endless(mine.Aim):
        def step(self, action):
            return self.look(), 1, False, False, {}

    def limited():
        return gymnasium.wrappers.TimeLimit(Endless(), 1100)

    run = train(limited, **BRIEF)
    assert evaluate(run, limited, episodes=1).length.value == 1100
    assert evaluate(run, Endless, episodes=1, env_kwargs={"max_episode_steps": 5}).length.value == 5
    with pytest.warns(UserWarning, match="cut off after 1,000 steps"):
        assert evaluate(run, Endless, episodes=1).length.value == 1000


def test_masks_may_come_from_an_action_masks_method(mine):
    class OnlyOne(mine.Aim):
        def action_masks(self):
            return [False, True]

        def step(self, action):
            assert action == 1
            return super().step(action)

    assert evaluate(train(OnlyOne, **BRIEF), OnlyOne, episodes=5).episodes == 5


def test_what_is_not_a_factory_is_refused(mine):
    env = mine.Aim()
    for source, message in [(env, "not a Aim"), (lambda: env, "same environment twice"), (dict, "one gymnasium.Env")]:
        with pytest.raises(InputError, match=message):
            train(source)
    with pytest.raises(InputError, match="values that JSON holds"):
        train(mine.Aim, env_kwargs={"shift": np.zeros(3)})
    assert not Path("runs").exists()


@pytest.mark.parametrize("by", ["id", "factory"])
@pytest.mark.parametrize(
    ("old", "message"),
    [
        ({"reset": lambda self: np.zeros(3)}, "its reset method takes no seed"),
        ({"reset": lambda self, seed=None: (np.zeros(3), {})}, "its reset method takes no seed or no options"),
        ({"reset": lambda self, **_: np.zeros(3)}, "its reset method returns no info"),
        ({"reset": lambda self, **_: np.zeros(2)}, "its reset method returns no info"),
        ({"step": lambda self, action: (np.zeros(3), 0, True, {})}, "its step method returns 4 values"),
    ],
)
def test_the_old_gym_api_gets_one_line(wherenext, mine, monkeypatch, by, old, message):
    kind = type("Old", (mine.Aim,), old)
    monkeypatch.setitem(
        gymnasium.registry, "Old-v0", gymnasium.envs.registration.EnvSpec("Old-v0", kind, None, False, 9)
    )
    if by == "id":
        assert message in wherenext.refusal("control", "train", "Old-v0")
    else:
        with pytest.raises(InputError, match=message):
            train(kind)
    assert not Path("runs").exists()


def test_evaluate_changes_the_environment_and_not_the_run(wherenext):
    run = wherenext.json("control", "train", "Pendulum-v1", *TINY)["run"]
    plain, light = (wherenext.json("control", "evaluate", run, *more) for more in ([], ["--set=env.g=0"]))
    assert (plain["env_kwargs"], light["env_kwargs"], settings_of(run)["env"]) == ({}, {"g": 0}, {})
    assert plain["score"] != light["score"]
    assert wherenext.json("control", "evaluate", run, "--set=env.max_episode_steps=7")["length"] == 7
    for flag, message in {
        "--set=discount=0.5": "only env.KEY=VALUE",
        "--set=env.gravity=1": "gravity",
        "--env=CartPole-v1": "but the agent was trained on",
    }.items():
        assert message in wherenext.refusal("control", "evaluate", run, flag)


@pytest.mark.parametrize("name", ["Theirs-v0", "make"])
def test_a_run_imports_its_module_only_when_the_user_names_it(wherenext, monkeypatch, name):
    Path("theirs.py").write_text(
        "import gymnasium, pathlib\n"
        "pathlib.Path('imported').touch()\n"
        "make = lambda: gymnasium.make('CartPole-v1')\n"
        "if 'Theirs-v0' not in gymnasium.registry: gymnasium.register('Theirs-v0', make, max_episode_steps=9)\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    env = f"theirs:{name}"
    run = wherenext.json("control", "train", env, *TINY, "--seeds=2")["runs"][0]["run"]
    del sys.modules["theirs"]
    Path("imported").unlink()

    commands = [("control", "evaluate", run), ("runs", "inspect", run), ("runs", "resume", run, "--steps=200")]
    for command in commands:
        assert f"{env}, is code outside wherenext" in wherenext.refusal(*command)
    wherenext("runs", "list")
    wherenext("control", "train", "CartPole-v1", *TINY, "--warm-start", run)
    assert Policy(run).act(np.zeros(4)) in (0, 1)
    assert not Path("imported").exists()

    assert wherenext.json(*commands[0], "--env", env)["env"] == env
    assert wherenext.json(*commands[2], "--env", env)["steps"] >= 200
    del sys.modules["theirs"], gymnasium.registry["Theirs-v0"]


def test_a_setting_that_only_dqn_has_chooses_it():
    assert "clip" in settings_of(train("CartPole-v1", **BRIEF))
    assert settings_of(train("CartPole-v1", double=False, **BRIEF))["double"] is False


def test_atari_ids_get_the_usual_preprocessing(wherenext):
    for name, frames in {"PongNoFrameskip-v4": 4, "ALE/Pong-v5": 4}.items():
        env = make_env(name)
        assert env.observation_space == spaces.Box(0, 255, (4, 84, 84), np.uint8)
        before = env.reset(seed=0)[1]["episode_frame_number"]
        assert env.step(0)[4]["episode_frame_number"] == before + frames
    assert make_env("PongNoFrameskip-v4", preprocess=False).observation_space.shape == (210, 160, 3)

    few = [f"--set={each}=1" for each in ("environments", "rollout", "evaluation_episodes", "test_episodes")]
    result = wherenext.json("control", "train", "BreakoutNoFrameskip-v4", *TINY, *few)
    assert result["length"] < 1000  # the ball is served after each life, whatever the agent does
