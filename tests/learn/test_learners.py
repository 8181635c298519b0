import gymnasium
import numpy as np
import pytest
import torch

from wherenext import InputError
from wherenext.learn.agent import evaluate
from wherenext.learn.dqn import DQN
from wherenext.learn.environments import Environments
from wherenext.learn.learner import Problem
from wherenext.learn.ppo import PPO
from wherenext.learn.recurrent import RecurrentDQN
from wherenext.learn.reinforce import Reinforce

every_learner = pytest.mark.parametrize("kind", [DQN, RecurrentDQN, PPO, Reinforce])


def values(learner, *states):
    """What the learner thinks each state of a path is worth, by action 0 where it has action values."""
    path = torch.eye(4)[list(states)]
    with torch.no_grad():
        if isinstance(learner, DQN):
            return learner.network(path)[:, 0, 0].tolist()
        if isinstance(learner, RecurrentDQN):
            return learner.network(path[None])[0][0, :, 0, 0].tolist()
        return learner.network(path)[1].tolist()


@every_learner
@pytest.mark.parametrize(("toy", "best"), [("Echo", 1), ("BranchedEcho", 0)])
def test_it_learns_the_right_action(trained, toys, kind, toy, best):
    assert trained(kind, getattr(toys, toy), 2500).evaluate()["score"] == best


@pytest.mark.parametrize("kind", [PPO, Reinforce])
def test_it_learns_a_continuous_action_in_the_spaces_own_units(trained, toys, kind):
    assert trained(kind, toys.ContinuousEcho, 6000).evaluate()["score"] > 0.93


def test_only_the_recurrent_learner_remembers(trained, toys):
    scores = [
        trained(kind, toys.Recall, 5000, evaluation_episodes=100).evaluate()["score"] for kind in (RecurrentDQN, DQN)
    ]
    assert scores[0] == 1
    assert scores[1] < 0.7


def test_training_makes_shuffled_passes_over_cases(toys):
    seen = []

    class Cases(toys.Echo):
        def first(self):
            seen.append(self.np_random_seed % 7)
            return 0

    learner = DQN(Problem(Cases, cases=7), DQN.settings_type(environments=2))
    while len(seen) < 14:
        learner.advance()
    assert sorted(seen[:7]) == sorted(seen[7:14]) == list(range(7))
    assert seen[:7] != seen[7:14]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"pay": lambda *_: np.nan}, "reward was NaN"),
        ({"look": lambda _: np.full(4, np.inf)}, "observation was NaN or infinite"),
        ({"look": lambda _: np.zeros(1)}, r"shape \(1,\), but its space says \(4,\)"),
        ({"info": lambda _: {"action_mask": np.ones(5)}}, "mask of 5 values for 4 choices"),
    ],
)
def test_an_environments_mistakes_are_named(trained, toys, fault, message):
    with pytest.raises(InputError, match=message):
        trained(DQN, type("Faulty", (toys.Echo,), fault), 16)


# Each test from here on is for a fault that has been reported against a well-known library.


@every_learner
def test_a_time_limit_is_not_terminal_and_nothing_bootstraps_from_the_reset(trained, toys, kind):
    unscaled = {"scale_rewards": False} if kind in (PPO, Reinforce) else {}
    learner = trained(kind, toys.Endless, 12_000 if kind is Reinforce else 4000, discount=0.5, **unscaled)
    assert values(learner, 0, 1) == pytest.approx([1, 2], abs=0.08)


@pytest.mark.parametrize("kind", [DQN, RecurrentDQN])
def test_the_target_obeys_the_next_states_mask(trained, toys, kind):
    learner = trained(kind, toys.Forbidden, 0, discount=0.5, dueling=False, **({"n_step": 1} if kind is DQN else {}))
    learner.network.head.advantage.bias.data[1] = 10  # the forbidden action looks good, and is never corrected
    while learner.step < 2500:
        learner.advance()
    assert values(learner, 0, 1) == pytest.approx([0.5, 1], abs=0.08)


@every_learner
def test_a_masked_action_is_never_taken(trained, toys, kind):
    learner = trained(kind, toys.Forbidden, 600)
    assert learner.evaluate()["score"] == 1
    with pytest.raises(AssertionError):
        trained(kind, toys.Forbidden, 600, masks=False)


@every_learner
def test_a_seed_fixes_the_actions_that_are_sampled(trained, kind):
    def episodes(seed):
        np.random.seed(None)  # noqa: NPY002 (the global generators must not matter)
        torch.seed()
        return trained(kind, lambda: gymnasium.make("CartPole-v1"), 600, seed=seed).rows

    assert episodes(1) == episodes(1) != episodes(2)


@every_learner
def test_every_episodes_return_is_logged(trained, kind):
    recorders = []

    def recorded():
        recorders.append(
            gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1", max_episode_steps=15))
        )
        return recorders[-1]

    logged = [row["reward"] for row in trained(kind, recorded, 1000).rows if "reward" in row]
    assert len(logged) > 50
    assert sorted(logged) == sorted(score for env in recorders for score in env.return_queue)


@pytest.mark.parametrize("width", [1, 4, 16])
def test_batched_evaluation_does_not_favour_short_episodes(trained, toys, width):
    agent = trained(DQN, toys.ShortOrLong, 0).network
    returns, lengths = evaluate(agent, Environments(toys.ShortOrLong, width), range(10))
    assert returns.tolist() == lengths.tolist() == [1, 30] * 5


def test_exploration_does_not_restart_on_resume(trained, toys):
    first, resumed = (trained(DQN, toys.Echo, steps, epsilon_steps=1000, epsilon_end=0.2) for steps in (800, 0))
    resumed.load_state_dict(first.state_dict())
    assert resumed.advance()[-1]["epsilon"] == pytest.approx(1 - 0.8 * 0.8)


def test_the_dueling_mean_is_each_states_own(trained, toys):
    network = trained(DQN, toys.BranchedEcho, 0).network
    states = torch.eye(4)
    q, value = network(states), network.head.value(network.encoder(states))[:, 0]
    torch.testing.assert_close(q[:1], network(states[:1]))
    torch.testing.assert_close(q[:, 0].mean(-1), value)
    torch.testing.assert_close(q[:, 1, :2].mean(-1), value)  # and leaves out the shorter branch's padding
