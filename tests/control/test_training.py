import json
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from safetensors.numpy import load_file

from wherenext import InputError
from wherenext.control import Policy, evaluate, make_env, resume, train
from wherenext.control.plan import open_run
from wherenext.control.training import network_and_sample
from wherenext.runs.inspection import write_inspection

BRIEF = {"preset": "tiny", "steps": 1, "evaluation_episodes": 1}
TINY = ("--preset=tiny", "--steps=1")


def settings_of(run):
    return json.loads(Path(run, "config.json").read_text())["settings"]


@pytest.mark.parametrize("learner", ["ppo", "dqn"])
@pytest.mark.parametrize(
    "units",
    [
        {"scale": 1000, "shift": 50_000},
        {"scale": 1e-6, "prize": 1e-4},
        {"bounds": [-1e5, 1e5], "prize": 1e6},
        {"bounds": [0, 1], "scale": 1e-3, "shift": 0.5},
        {"shift": 1.7e9, "dtype": "float64"},
    ],
    ids=["large", "small", "loose bounds", "narrow within 0 to 1", "timestamps"],
)
def test_a_task_is_learned_in_any_units(mine, learner, units):
    run = train(mine.Aim, learner=learner, env_kwargs=units, steps=2500)
    assert evaluate(run, mine.Aim, episodes=200).score.value > 0.85 * units.get("prize", 1)
    hidden = np.array([[1, 0, 0], [-1, 0, 0]])
    assert Policy(run).act(hidden * units.get("scale", 1) + units.get("shift", 0)).tolist() == [1, 0]


def test_without_normalisation_large_units_defeat_it(mine):
    """Beside this shift, the hidden number is lost in the network's rounding."""
    run = train(aim := partial(mine.Aim, 1, 1e6), steps=1000, normalise_observations=False)
    assert evaluate(run, aim, episodes=200).score.value < 0.5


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


def test_only_false_stops_training(mine):
    verdicts = iter([0, [], "", 0.0, np.False_, None])
    train(mine.Aim, preset="tiny", callback=lambda _: next(verdicts))
    assert list(verdicts) == [None]
    with pytest.raises(InputError, match="one function"):
        train(mine.Aim, callback=[print])


def test_settings_may_have_their_names_in_stable_baselines3(mine):
    found = settings_of(train(mine.Aim, total_timesteps=1, n_steps=5, gamma=0.5))
    assert (found["steps"], found["rollout"], found["discount"]) == (1, 5, 0.5)


def test_the_defaults_find_the_goal_of_the_continuous_mountain_car():
    assert evaluate(train("MountainCarContinuous-v0", steps=50_000), episodes=20).score.value > 90


def test_chance_neither_reaches_a_target_nor_hides_that_it_is_reached(wherenext):
    """Blackjack's returns spread by about 1, so 100 of them leave a mean in doubt by 0.2."""
    command = "control", "train", "Blackjack-v1", "--steps=1"
    many = wherenext.json(*command, "--set=evaluation_episodes=100")["validation"]
    assert many["lower_bound"] == pytest.approx(many["score"] - 0.19, abs=0.03)
    for below, verdict in {0.05: "did not reach", 0.25: "reached"}.items():
        printed = wherenext(*command, f"--set=target_score={many['score'] - below}", f"--out=runs/{below}")
        assert f"and {verdict} target_score" in printed
        assert f"score {many['score']:.4g}," in printed
    few = wherenext.json(*command)["validation"]
    assert wherenext.json(*command, f"--set=target_score={few['score'] + 0.01}")["validation"] != few


@pytest.mark.parametrize(
    ("make", "target"),
    [
        (partial(gymnasium.make, "CartPole-v1", render_mode="rgb_array"), 475),
        (partial(gymnasium.make, "CartPole-v1", max_episode_steps=1000), None),
        (partial(gymnasium.make, "CartPole-v1", sutton_barto_reward=True), None),
        (lambda: gymnasium.wrappers.TimeLimit(gymnasium.make("MountainCar-v0"), 100), None),
        (lambda: gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), np.negative), None),
    ],
)
def test_a_registered_threshold_is_the_target_only_of_the_registered_task(make, target):
    assert settings_of(train(make, **BRIEF))["target_score"] == target


def test_an_environments_own_time_limit_stands_and_a_score_says_when_ours_cuts(mine):
    class Counting(mine.Aim):
        def __init__(self, limit=np.inf):
            super().__init__()
            self.limit = limit

        def reset(self, **arguments):
            self.clock = 0
            return super().reset(**arguments)

        def step(self, action):
            self.clock += 1
            return self.look(), 1, False, self.clock >= self.limit, {}

    run = train(partial(Counting, 3), **BRIEF)
    for limit, length in (({"limit": 1100}, 1100), ({"max_episode_steps": 5}, 5)):
        whole = evaluate(run, Counting, episodes=1, env_kwargs=limit)
        assert (whole.length.value, whole.cut_off, "cut off" in str(whole)) == (length, 0, False)
    with pytest.warns(UserWarning, match="cut off after 10,000 steps"):
        cut = evaluate(run, Counting, episodes=1)
    assert (cut.length.value, cut.as_json()["cut_off"], "cut off" in str(cut)) == (10_000, 1, True)


def test_a_run_resumes_only_on_its_own_environment(wherenext):
    run = wherenext.json("control", "train", "CartPole-v1", *TINY)["run"]
    assert "trained on CartPole-v1, not CartPole-v0" in wherenext.refusal("runs", "resume", run, "--env=CartPole-v0")
    assert "takes no --data" in wherenext.refusal("runs", "resume", run, "--data=.")


def test_a_class_is_not_taken_for_the_id_that_its_module_registers(mine, monkeypatch):
    monkeypatch.setitem(sys.modules, "shop", mine)
    spec = gymnasium.envs.registration.EnvSpec("Aim-v1", mine.Aim, kwargs={"prize": 100})
    monkeypatch.setitem(gymnasium.registry, "Aim-v1", spec)
    assert [make_env(name).unwrapped.prize for name in ("shop:Aim", "shop:Aim-v1")] == [1, 100]


def test_gymnasiums_warning_is_printed_once_and_plainly(wherenext):
    (line,) = (
        line for line in wherenext.warnings("control", "train", "CartPole", *TINY).splitlines() if "latest" in line
    )
    assert line.startswith("warning: Using the latest")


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
        "--set=env.g=9,81": "its first step fails with g='9,81'",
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


def test_another_learners_setting_is_refused_with_that_learners_name():
    with pytest.raises(InputError, match="double is a setting of dqn, and the learner is ppo; add --learner dqn"):
        train("CartPole-v1", double=False, **BRIEF)
    assert settings_of(train("CartPole-v1", learner="dqn", double=False, **BRIEF))["double"] is False


class Camera(gymnasium.Env):
    """It pays for saying whether the picture is redder than it is green, or the opposite if the dial is high."""

    observation_space = spaces.Dict(dial=spaces.Box(0, 1e6), picture=spaces.Box(0, 255, (20, 24, 3), np.uint8))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (colour, high), picture = self.np_random.integers(2, size=2), np.zeros((20, 24, 3), np.uint8)
        top, left = self.np_random.integers(12, size=2)
        picture[top : top + 6, left : left + 6, colour] = 255
        self.answer, self.seen = colour ^ high, {"dial": np.float32([50_000 + high]), "picture": picture}
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.answer), True, False, {}


def test_a_picture_among_other_values_gets_convolutions():
    run = train(Camera, steps=6000, rollout=16)
    assert evaluate(run, Camera, episodes=100).score.value > 0.9
    weights = load_file(run / "checkpoints/best.safetensors")
    assert [each.shape for name, each in weights.items() if name.endswith("conv1.weight")] == [(16, 3, 4, 4)]
    assert write_inspection("", *network_and_sample(open_run(run, Camera)), Path("inside.html"))["report"].exists()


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
