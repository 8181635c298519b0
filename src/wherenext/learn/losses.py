"""Losses, as pure functions. Each returns a value for every step, which the caller averages."""

from torch import Tensor
from torch.nn.functional import huber_loss


def q_loss(*, q_t: Tensor, target_t: Tensor, huber: float) -> Tensor:
    """The error of each branch's chosen value, [..., branches], against their shared target, [...].

    It is half the square up to `huber`, and grows in a line from there (Mnih et al., 2015).
    """
    return huber_loss(q_t, target_t.detach().unsqueeze(-1).expand_as(q_t), "none", huber).mean(-1)


def value_loss(*, value_t: Tensor, return_t: Tensor) -> Tensor:
    """Half the squared error of a state's value, `value_t`, against the return that followed it, `return_t`."""
    return 0.5 * (value_t - return_t.detach()).square()


def reinforce_loss(*, log_p_t: Tensor, advantage_t: Tensor) -> Tensor:
    """The loss whose gradient is the policy gradient (Williams, 1992).

    Args:
        log_p_t: The log probability of the action that was taken.
        advantage_t: The return that followed it, less a baseline.
    """
    return -log_p_t * advantage_t.detach()


def clipped_loss(*, log_p_t: Tensor, old_log_p_t: Tensor, advantage_t: Tensor, clip: float) -> Tensor:
    """PPO's clipped surrogate objective (Schulman et al., 2017), negated.

    Args:
        log_p_t: The log probability that the policy now gives the action that was taken.
        old_log_p_t: The same, when the action was taken.
        advantage_t: The action's estimated advantage.
        clip: How far from 1 the ratio of the two probabilities may move and still lower the loss.
    """
    ratio = (log_p_t - old_log_p_t).exp()
    return -(ratio * advantage_t).minimum(ratio.clamp(1 - clip, 1 + clip) * advantage_t)
