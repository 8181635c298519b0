"""Pure functions, against values worked by hand or by torch's own classes."""

from copy import deepcopy
from itertools import islice

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore
from torch import tensor

from wherenext import InputError
from wherenext.learn import losses, schedules, targets
from wherenext.learn.heads import CategoricalHead, GaussianHead
from wherenext.learn.normalisation import ObservationNormaliser
from wherenext.learn.optimiser import Optimiser, OptimiserSettings
from wherenext.learn.spaces import read_actions
from wherenext.runs.trainer import seeded

Q_NEXT = tensor([[[1.0, 5, 3], [8, 2, 4]]])
ALL = torch.ones(1, 2, 3, dtype=torch.bool)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 1 + 0.5 * (5 + 8) / 2),
        ({"branches": "max"}, 1 + 0.5 * 8),
        ({"discount_t": tensor([0.0])}, 1),
        ({"selector_next": -Q_NEXT}, 1 + 0.5 * (1 + 2) / 2),
        ({"mask_next": Q_NEXT < 5}, 1 + 0.5 * (3 + 4) / 2),
    ],
)
def test_q_target(changes, expected):
    given = {"reward_t": tensor([1.0]), "discount_t": tensor([0.5]), "q_next": Q_NEXT, "selector_next": Q_NEXT}
    assert targets.q_target(**given | {"mask_next": ALL} | changes).item() == expected


def test_n_step_return_stops_at_the_first_gap():
    rewards, taken = np.float32([[1, 2, 4]] * 2), np.array([[True, True, True], [True, False, True]])
    total, steps = targets.n_step_return(reward_t=rewards, taken_t=taken, discount=0.5)
    assert (total.tolist(), steps.tolist()) == ([3, 1], [3, 1])


def test_advantages_bootstrap_at_a_time_limit_but_do_not_cross_it():
    given = {"reward_t": [1, 2, 3], "discount_t": [0.5, 0.5, 0], "value_t": [1, 1, 1], "value_next": [1, 4, 9]}
    given = {key: np.float32(column)[:, None] for key, column in given.items()}
    estimates = targets.advantages(**given, ended_t=np.array([[False], [True], [True]]), trace=0.5)
    assert estimates[:, 0].tolist() == [0.5 + 0.25 * 3, 3, 2]


def test_losses():
    assert losses.q_loss(q_t=tensor([[0.5, 3.0]]), target_t=tensor([0.0]), huber=1).item() == (0.125 + 2.5) / 2
    assert losses.reinforce_loss(log_p_t=tensor(-2.0), advantage_t=tensor(3.0)).item() == 6
    ratios, advantages = tensor([2, 2, 0.5, 0.5]), tensor([1.0, -1, 1, -1])
    clipped = losses.clipped_loss(log_p_t=ratios.log(), old_log_p_t=tensor(0.0), advantage_t=advantages, clip=0.2)
    assert clipped.tolist() == pytest.approx([-1.2, 2, -0.5, 0.8])


def test_schedules():
    assert [schedules.linear(step, 1, 0.5, 10) for step in (0, 4, 99)] == [1, 0.8, 0.5]
    assert [schedules.exponential(step, 1, 0.01, 10) for step in (0, 5, 99)] == pytest.approx([1, 0.1, 0.01])


def test_a_masked_categorical_is_drawn_and_judged_as_the_same_distribution():
    head = CategoricalHead(1, read_actions(MultiDiscrete([3])))
    logits, mask = tensor([[[1.0, 3, 100]]]).log(), tensor([[[True, True, False]]])
    draws = head.sample(logits.numpy(), mask.numpy(), next(head.noises(4000, 0, np.random.default_rng(0))))
    assert np.bincount(draws[:, 0]) / 4000 == pytest.approx([0.25, 0.75], abs=0.02)
    log_p, entropy = head.log_prob_and_entropy(logits, mask, tensor([[1]]))
    assert (log_p.exp().item(), entropy.item()) == pytest.approx((0.75, 0.5623), abs=1e-4)


def test_the_gaussian_head_agrees_with_torch():
    head, mean, action = GaussianHead(1, read_actions(Box(-1, 1, (2,)))), tensor([[0.1, -0.4]]), tensor([[1.5, 0.0]])
    normal = torch.distributions.Normal(mean, head.log_sd.exp())
    torch.testing.assert_close(
        head.log_prob_and_entropy(mean, None, action), (normal.log_prob(action).sum(1), normal.entropy().sum(1))
    )


def test_correlated_noise_keeps_its_spread():
    head = GaussianHead(1, read_actions(Box(-1, 1, (2,))))
    noise = np.array(list(islice(head.noises(5000, 0.9, np.random.default_rng(0)), 20))).reshape(20, -1)
    assert noise.std(axis=1) == pytest.approx(1, abs=0.03)
    assert np.corrcoef(noise[10], noise[12])[0, 1] == pytest.approx(0.81, abs=0.02)


@given(sizes=st.lists(st.integers(1, 9), min_size=1, max_size=6), seed=st.integers(0))
def test_running_statistics_are_those_of_all_the_batches_together(sizes, seed):
    rng = np.random.default_rng(seed)
    seen = np.float32(rng.normal([5e4, 0, 3, 0.5], [1e3, 1e-5, 0, 0.1], (sum(sizes) + 1, 4)))
    seen = np.column_stack([seen, np.float32(rng.integers(2, size=len(seen)))])
    normaliser = ObservationNormaliser(Box(np.float32([-np.inf, -1, 0, 0, 0]), np.float32([np.inf, 1, 9, 1, 1])))
    for batch in np.split(seen, np.cumsum(sizes)):
        normaliser.update(batch)
    found = normaliser(tensor(seen)).numpy()
    assert found[:, [0, 1, 3]] == pytest.approx(zscore(seen[:, [0, 1, 3]].astype(float)), abs=2e-3)
    assert (found[:, 2].tolist(), found[:, 4].tolist()) == ([0] * len(seen), seen[:, 4].tolist())  # constant; a flag


def test_the_optimiser_agrees_with_torchs_adamw():
    with seeded(0):
        ours, inputs = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 1)), torch.randn(20, 8, 3)
    theirs = deepcopy(ours)
    optimiser = Optimiser(ours, OptimiserSettings(learning_rate=0.02, weight_decay=0.1, max_gradient_norm=0.3))
    reference = torch.optim.AdamW(theirs.parameters(), lr=0.02, weight_decay=0.1, eps=1e-6)
    for step, batch in enumerate(inputs):
        optimiser.descend(ours(batch).square().mean(), step)
        reference.zero_grad()
        theirs(batch).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.3)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    with pytest.raises(InputError, match="diverged"):
        optimiser.descend(ours(inputs * torch.inf).sum(), 20)
