from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from wherenext.control.maze import Maze
from wherenext.control.pong import simplify
from wherenext.control.tasks import Task

TINY = ("--preset", "tiny", "--steps", 100)


def test_pongs_frames_are_simplified_as_published_and_not_in_place():
    screen = np.full((210, 160, 3), (144, 72, 17), dtype=np.uint8)
    screen[:34], screen[100:120, :40, 0], screen[194:] = 236, 109, 236
    screen[35, 0], screen[193, 158], screen[36, 2], screen[37, 3] = 213, 92, 236, 236
    before = screen.copy()
    frame = simplify(screen)
    assert (frame.shape, frame.dtype, frame.max()) == ((80, 80), np.uint8, 1)
    assert np.argwhere(frame).tolist() == [[0, 0], [79, 79]]
    assert np.array_equal(screen, before)


def test_pongs_two_frames_show_the_paddle_moving():
    env = Task("pong").make()
    env.reset(seed=0)
    for action in [0] * 20 + [2] * 12 + [1] * 4:
        frames = env.step(action)[0]
    before, after = (np.flatnonzero(frame[:, 70]).mean() for frame in frames)
    assert after < before
    assert 0 < frames.mean() < 0.01


def test_taxi_is_one_hot_or_scaled():
    state = gymnasium.make("Taxi-v4").reset(seed=0)[0]
    assert np.flatnonzero(Task("taxi").make().reset(seed=0)[0]).tolist() == [state]
    assert Task("taxi", {"encoding": "scaled"}).make().reset(seed=0)[0] == pytest.approx([state / 500])


def test_the_maze_is_a_sound_gymnasium_environment():
    check_env(gymnasium.make("wherenext/Maze-v0").unwrapped)


@given(size=st.integers(3, 8), seed=st.integers(0))
def test_a_maze_is_a_tree_so_a_hand_on_the_wall_solves_it_in_time(size, seed):
    maze, heading, reward = Maze(size), 0, 0
    view, info = maze.reset(seed=seed)
    assert view[:4].sum() == 2 * (size**2 - 1)
    while not reward:
        heading = next(way % 4 for way in range(heading + 1, heading - 3, -1) if info["action_mask"][way % 4])
        view, reward, terminated, truncated, info = maze.step(heading)
        assert maze.observation_space.contains(view)
        assert (terminated, truncated) == (reward == 1, False)
    assert view[4, size - 1, size - 1] == 1


def test_no_layout_is_in_two_splits_even_where_there_are_few():
    def layouts(split):
        maze = Maze(3, split)
        return {(maze.reset(seed=seed), maze.render()[::16, ::16, 0] == 28)[1].tobytes() for seed in range(300)}

    splits = [layouts(split) for split in ("train", "validation", "test")]
    assert min(map(len, splits)) > 10
    assert sum(map(len, splits)) == len(set.union(*splits)) <= 192  # the spanning trees of a 3 x 3 grid


@pytest.mark.parametrize("learner", ["dqn", "ppo"])
def test_the_defaults_balance_the_pole(wherenext, learner):
    result = wherenext.json("control", "train", "CartPole-v1", "--learner", learner, "--set", "test_episodes=20")
    assert result["validation"]["score"] >= 475
    assert result["score"] > 400
    assert wherenext.json("control", "evaluate", result["run"])["score_interval"] == result["score_interval"]


@pytest.mark.parametrize("env", ["maze", "CartPole-v1"])
def test_evaluate_films_an_episode(wherenext, env):
    run = wherenext.json("control", "train", env, *TINY)["run"]
    assert "GIF: film.gif" in wherenext("control", "evaluate", run, "--gif", "film.gif")
    with Image.open("film.gif") as film:
        assert film.n_frames > 1


@pytest.fixture
def custom():
    """Registers an environment with the given spaces."""

    def register(observations, actions):
        class Custom(gymnasium.Env):
            observation_space, action_space = observations, actions

            def reset(self, *, seed=None, options=None):
                return observations.sample(), {}

            def step(self, action):
                assert actions.contains(action)
                return observations.sample(), 0, False, False, {}

        gymnasium.register("Custom-v0", Custom, max_episode_steps=20)
        return "Custom-v0"

    yield register
    del gymnasium.registry["Custom-v0"]


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Dict(a=spaces.Discrete(3), b=spaces.MultiBinary(2)), spaces.MultiDiscrete([[2, 3]], start=[[1, -1]])),
        (spaces.Box(0, 255, (20, 24, 3), np.uint8), spaces.Box(-2, np.inf, (2, 2))),
        (spaces.Box(0, 255, (20, 24), np.uint8), spaces.Discrete(2)),
        (spaces.Box(-5, 5, (), np.float64), spaces.Discrete(1, start=-3)),
    ],
)
def test_any_suitable_spaces_train(wherenext, custom, observations, actions):
    run = wherenext.json(
        "control",
        "train",
        custom(observations, actions),
        *TINY,
        "--set",
        "evaluation_episodes=1",
        "--set",
        "test_episodes=1",
    )
    assert run["length"] == 20
    assert "can't draw itself" in wherenext.refusal("control", "evaluate", run["run"], "--gif", "film.gif")


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (spaces.Text(5), spaces.Discrete(2), "Custom-v0: its observations are Text"),
        (spaces.Sequence(spaces.Discrete(2)), spaces.Discrete(2), "its observations are Sequence"),
        (spaces.Discrete(10**9), spaces.Discrete(2), "over the limit"),
        (spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2)), "Custom-v0: its actions are Dict"),
    ],
)
def test_unsupported_spaces_are_refused(wherenext, custom, observations, actions, message):
    assert message in wherenext.refusal("control", "train", custom(observations, actions))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cartpole-v1"], "did you mean CartPole-v1?"),
        (["Taxi-v3"], "Taxi-v4"),
        (["Pendulum-v1", "--learner", "dqn"], "so use ppo"),
        (["taxi", "--learner", "pop"], "did you mean ppo?"),
        (["maze", "--set", "env.size=1"], "3 to 30 rooms"),
        (["maze", "--set", "env.sise=4"], "did you mean size?"),
        (["taxi", "--set", "convolutions=[[4,3,1]]"], "doesn't fit"),
    ],
)
def test_bad_requests_are_refused(wherenext, arguments, message):
    assert message in wherenext.refusal("control", "train", *arguments)
    assert not Path("runs").exists()
