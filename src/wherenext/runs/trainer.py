"""What a learner offers, so that one loop can log, save and resume them all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import torch

from wherenext.runs.checkpoint import State
from wherenext.runs.metrics import Row
from wherenext.study.device import current_device


class Trainer(Protocol):
    @property
    def network(self) -> torch.nn.Module:
        """What is being trained: the best checkpoint holds its weights."""

    @property
    def step(self) -> int:
        """How far training has come."""

    def advance(self) -> list[Row]:
        """Do the smallest piece of training after which the state can be saved, and return what it measured.

        A row that doesn't give its own `step` gets the trainer's.
        """

    def evaluate(self) -> Row:
        """Measure the network without changing how training goes on. A higher `score` is better."""

    def sample(self) -> tuple[torch.Tensor, ...]:
        """A small, typical batch of the network's arguments, again without changing how training goes on."""

    def state_dict(self) -> State:
        """All that the next `advance` depends on, random generators included."""

    def load_state_dict(self, state: State) -> None: ...


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed what torch draws in this block, such as new weights or dropout, and leave the caller's draws alone."""
    on_gpu = current_device() == "cuda"
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield


@contextmanager
def thread_count(count: int) -> Iterator[None]:
    """Let torch use this many threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Use this many threads, and take subnormal numbers as zero: Adam's moments decay into them, and they are slow."""
    torch.set_flush_denormal(True)
    try:
        with thread_count(count):
            yield
    finally:
        torch.set_flush_denormal(False)
