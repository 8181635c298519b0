"""Why `learn/optimiser.py` is not `torch.optim.AdamW`: the CPU time that each takes to start, and for a step."""

import time
from collections.abc import Callable
from copy import deepcopy
from statistics import median

import torch
from common import print_markdown
from gymnasium.spaces import Box, Discrete

from wherenext.learn.optimiser import Optimiser
from wherenext.learn.ppo import PPO, PPOSettings
from wherenext.learn.spaces import DiscreteActions

ROUNDS, STEPS = 9, 50
SETTINGS = PPOSettings()
Update = Callable[[torch.Tensor], None]


def ours(network: torch.nn.Module) -> Update:
    optimiser = Optimiser(network, SETTINGS)
    return lambda loss: optimiser.descend(loss, 0)


def theirs(network: torch.nn.Module) -> Update:
    """Fused, which is its quickest form."""
    optimiser = torch.optim.AdamW(weights := list(network.parameters()), SETTINGS.learning_rate, fused=True)

    def update(loss: torch.Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, SETTINGS.max_gradient_norm, foreach=True)
        optimiser.step()

    return update


def main() -> None:
    torch.set_num_threads(1)
    first, batch = (
        PPO.build(Box(-1, 1, (4,)), DiscreteActions(Discrete(2)), SETTINGS),
        torch.randn(SETTINGS.batch_size, 4),
    )
    networks = {side: deepcopy(first) for side in (ours, theirs)}
    updates, starts, steps = {}, {}, {side: [] for side in networks}

    def loss(network: torch.nn.Module) -> torch.Tensor:
        return sum((output - 1).square().mean() for output in network(batch))

    for side, network in networks.items():
        began = time.process_time()
        updates[side] = side(network)
        updates[side](loss(network))
        starts[side] = time.process_time() - began
    for _ in range(ROUNDS):
        for side, network in networks.items():
            began = time.process_time()
            for _ in range(STEPS):
                updates[side](loss(network))
            steps[side].append((time.process_time() - began) / STEPS)
    names = {ours: "ours", theirs: "`torch.optim`"}
    rows = [[name, f"{starts[side]:.2f}", f"{1000 * median(steps[side]):.2f}"] for side, name in names.items()]
    print_markdown(["AdamW", "first update, s", "later updates of PPO's network, ms"], rows)


if __name__ == "__main__":
    main()
