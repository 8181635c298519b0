"""Learning targets for values, as pure functions.

Names end in a time step: `_t` is when the action was taken, and `_next` is the state that it led to. A discount
is zero where the episode terminated, and only there: a time limit doesn't make the future worthless.
"""

from typing import Literal

import numpy as np
from torch import Tensor

from wherenext.learn.spaces import Array

_FORBIDDEN = -1e30
"""Finite, so that a forbidden choice adds 0, not NaN, to an entropy."""


def forbid(values: Tensor, mask: Tensor) -> Tensor:
    """The values, made so low where the mask is false that neither a softmax nor a maximum picks them."""
    return values.where(mask, _FORBIDDEN)


def best_allowed(values: Tensor, mask: Tensor) -> Tensor:
    """The index of the highest value that the mask allows, [..., choices] -> [...]."""
    return forbid(values, mask).argmax(-1)


def chosen(values: Tensor, choice: Tensor) -> Tensor:
    """The value of each choice, [..., choices] and [...] -> [...]."""
    return values.gather(-1, choice.unsqueeze(-1)).squeeze(-1)


def q_target(
    *,
    reward_t: Tensor,
    discount_t: Tensor,
    q_next: Tensor,
    selector_next: Tensor,
    mask_next: Tensor,
    branches: Literal["mean", "max"] = "mean",
) -> Tensor:
    """The Q-learning target (Watkins, 1989), [...].

    Args:
        reward_t: The reward, or the discounted sum of several, [...].
        discount_t: The discount from the action to the next state, [...].
        q_next: The target network's values of the next state, [..., branches, choices].
        selector_next: The values that pick the next action. The online network's give double Q-learning
            (van Hasselt et al., 2016), and `q_next` itself gives the plain kind.
        mask_next: The choices that the next state allows.
        branches: How the branches' values become one (Tavakoli et al., 2018).
    """
    value_next = chosen(q_next, best_allowed(selector_next, mask_next))
    return reward_t + discount_t * (value_next.mean(-1) if branches == "mean" else value_next.amax(-1))


def n_step_return(*, reward_t: Array, taken_t: Array, discount: float) -> tuple[Array, Array]:
    """The n-step return without its bootstrap (Sutton and Barto, 2018, chapter 7), and how many rewards it sums.

    Args:
        reward_t: Consecutive rewards, [batch, n].
        taken_t: Whether each step was taken. The sum ends at the first that was not.
        discount: The discount for one step.
    """
    counted = np.logical_and.accumulate(taken_t, axis=1)
    return (reward_t * counted) @ discount ** np.arange(reward_t.shape[1], dtype=np.float32), counted.sum(axis=1)


def advantages(
    *, reward_t: Array, discount_t: Array, value_t: Array, value_next: Array, ended_t: Array, trace: float
) -> Array:
    """Generalised advantage estimates (Schulman et al., 2016). All are [time, environments].

    Args:
        reward_t: The reward of each step.
        discount_t: Its discount.
        value_t: The value of the state in which the action was taken.
        value_next: The value of the state that it led to.
        ended_t: Whether the episode ended there, in either way. No estimate crosses that point.
        trace: The paper's lambda. With 1, an estimate is the whole return less the value.
    """
    advantage: Array = reward_t + discount_t * value_next - value_t
    carried = trace * discount_t * ~ended_t
    for t in reversed(range(len(advantage) - 1)):
        advantage[t] += carried[t] * advantage[t + 1]
    return advantage
