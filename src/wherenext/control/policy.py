"""A trained agent, outside its run."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike

from wherenext.control.actor import Actor, input_type
from wherenext.control.export import export_actor
from wherenext.control.observations import leaves
from wherenext.control.plan import best_agent, open_run, stored_settings
from wherenext.control.tasks import Source
from wherenext.files.errors import InputError
from wherenext.learn.spaces import Array, DiscreteActions
from wherenext.runs.trainer import thread_count


class Policy:
    """The best checkpoint of a control run. It takes the environment's own observations and gives its own actions.

    It needs no environment, and imports nothing that the run names. The exception is a run that 0.1.0 trained on a
    `module:Name-v0` id, which must be given again as `env`.
    """

    def __init__(self, run: str | os.PathLike[str], env: Source | None = None) -> None:
        opened = open_run(Path(run), env)
        agent, interface = best_agent(opened)
        settings = stored_settings(opened)
        self.observation_space, self.action_space = interface.observations, interface.actions
        self._actor = Actor(agent, interface.observations, interface.actions).eval()
        self._masked, self._threads = interface.masked and settings.masks, settings.threads
        self._memory: torch.Tensor | None = None

    def act(self, observation: Any, mask: ArrayLike | None = None) -> Any:
        """The best action for one observation, or an array of them for a batch.

        A batch is a list of observations, or what a Gymnasium vector environment gives. `mask` says which choices are
        allowed, as `info["action_mask"]` does: one for the whole batch, or one for each of its rows. Only a row of a
        batch may allow nothing, as a vector environment's does at the end of an episode. Its action means nothing.
        """
        inputs, batch = self._read(observation)
        count = len(inputs[0])
        if self._memory is None or not self._actor.agent.memory_size:
            self._memory = torch.zeros(count, self._actor.agent.memory_size)
        if len(self._memory) != count:
            raise InputError(f"the policy remembers {len(self._memory)} episodes, not {count}; call reset() first")
        allowed = torch.tensor(self._read_mask(mask, count))
        branches = self._actor.actions.unmasked.sum(-1).tolist()
        if mask is not None and not batch and not all(branch.any() for branch in allowed[0].split(branches)):
            raise InputError("it allows no action", "mask")
        with torch.no_grad(), thread_count(self._threads):
            action, self._memory = self._actor([torch.tensor(part) for part in inputs], allowed, self._memory)
        actions = action.numpy(force=True).astype(self.action_space.dtype)
        return actions if batch else int(actions[0]) if isinstance(self.action_space, spaces.Discrete) else actions[0]

    def reset(self, ended: ArrayLike | None = None) -> None:
        """Make a recurrent policy forget its episodes, or those rows of its batch where `ended` is true."""
        if ended is None or self._memory is None:
            self._memory = None
        elif (rows := np.ravel(ended)).dtype == np.bool_ and len(rows) == len(self._memory):
            self._memory[torch.tensor(rows)] = 0
        else:
            raise InputError(f"should be true or false for each of {len(self._memory)} rows", "ended")

    def export(self, path: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Write the policy as one ONNX file, normalisation included. Only `force` replaces an existing file.

        Every input and output is a batch. The inputs are `observation`, or `observation.KEY` for each part of a `Dict`
        or `Tuple`; `mask`, if it was trained with masks; and `memory`, zeros at first, if it is recurrent. The outputs
        are `action` and, with a memory, `next_memory`. The file states each shape and type: a mask is bool, a
        discrete value is int64, and bytes stay bytes. Real numbers are float32, unless the observations lay so far
        from zero in training that only float64 tells them apart.
        """
        export_actor(self._actor, self._masked, Path(path), force)
        return Path(path)

    def _read(self, observation: Any) -> tuple[list[Array], bool]:
        """Each of the observation's arrays as a batch, and whether it came as one."""
        space = self.observation_space
        listed = isinstance(observation, list) and isinstance(space, spaces.Dict | spaces.Tuple)
        listed = listed and all(isinstance(each, Mapping | tuple) for each in observation)
        arrays, batches = [], set()
        for name, keys, leaf in leaves(space):
            try:
                value = [_part(each, keys) for each in observation] if listed else _part(observation, keys)
                array, shape = np.asarray(value, dtype=np.float64), leaf.shape or ()
            except (KeyError, IndexError, TypeError, ValueError):
                raise InputError(f"this is missing, or is not numbers that fit {_brief(leaf)}", name) from None
            if shape not in (array.shape, array.shape[1:]):
                raise InputError(f"its shape is {array.shape}, but the policy takes {shape} or a batch of those", name)
            if not _valid(array, leaf):
                raise InputError(f"it has values that are not finite, or that {_brief(leaf)} can't hold", name)
            batches.add(array.shape[: array.ndim - len(shape)])
            arrays.append(array.reshape(-1, *shape).astype(input_type(leaf, self._actor.real)))
        if len(batches) > 1:
            raise InputError("its parts are batches of different sizes", "observation")
        return arrays, batches != {()}

    def _read_mask(self, mask: Any, count: int) -> Array:
        """[count, choices], with the branches end to end."""
        actions = self._actor.actions
        choices = int(actions.unmasked.sum())
        if mask is None:
            if self._masked:
                advice = 'pass mask=info["action_mask"], or it may choose an action that is not allowed'
                warnings.warn(f"this policy was trained with action masks; {advice}", stacklevel=3)
            return np.ones((count, choices), dtype=np.bool_)
        if not isinstance(actions, DiscreteActions):
            raise InputError("continuous actions take no mask", "mask")
        try:
            in_branches = isinstance(mask, tuple) and np.ndim(mask[0]) > 0
            allowed = np.concatenate(mask, axis=-1) if in_branches else np.asarray(mask)
            if allowed.shape == actions.unmasked.shape and allowed.size == choices:
                allowed = allowed.ravel()
            fits = allowed.shape in ((choices,), (count, choices)) and np.isin(allowed, (0, 1)).all()
        except (ValueError, IndexError):
            fits = False
        if not fits:
            raise InputError(f"should be 0 or 1 for each of {choices} choices, once or for each observation", "mask")
        return np.broadcast_to(allowed.astype(np.bool_), (count, choices))


def _part(observation: Any, keys: tuple[str | int, ...]) -> Any:
    for key in keys:
        observation = observation[key]
    return observation


def _valid(array: Array, space: spaces.Space[Any]) -> bool:
    """Values that are used as integers must be whole and in range. A `Box` of floats may stray past its bounds."""
    match space:
        case spaces.Discrete() | spaces.MultiDiscrete():
            low, size = space.start, space.n if isinstance(space, spaces.Discrete) else space.nvec
        case _ if space.dtype == np.uint8:
            low, size = 0, 256
        case _:
            return bool((abs(array) <= np.finfo(np.float32).max).all())
    return bool(((array >= low) & (array - low < size) & (array == array.round())).all())


def _brief(space: spaces.Space[Any]) -> str:
    return f"a Box of {space.shape} {space.dtype}" if isinstance(space, spaces.Box) else str(space)
