"""Environments from a name or a factory, made ready for a learner."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Env, spaces
from gymnasium.wrappers import TimeLimit, TransformObservation

from wherenext.control import atari
from wherenext.control.interface import Interface
from wherenext.control.maze import Maze, Split
from wherenext.control.observations import as_box, is_picture
from wherenext.control.pong import make_pong
from wherenext.control.wrappers import DefaultTimeLimit, MasksInInfo, wrappers_of
from wherenext.files.errors import InputError
from wherenext.files.suggest import suggest

Factory = Callable[..., Env[Any, Any]]
Source = str | Factory
"""An environment as a user names it: a task, a Gymnasium id, `module:Name-v0`, `module:factory`, or a factory."""

OPTIONS = {"pong": ("sticky_actions",), "taxi": ("encoding", "is_rainy", "fickle_passenger"), "maze": ("size",)}
"""The tasks that have names, with their options."""
_ALIASES = {name: name for name in OPTIONS} | {"wherenext/maze-v0": "maze"}


@dataclass(frozen=True)
class Task:
    """An environment's name and arguments.

    A name such as `module:factory` imports that module, so check a stored run's with `names_a_module` first.
    """

    name: str
    """One of `OPTIONS`, a Gymnasium id, or `module:factory`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Arguments for the environment."""
    factory: Factory | None = None

    @classmethod
    def named(cls, source: Source, options: Mapping[str, Any]) -> Task:
        if callable(source):
            function = getattr(source, "func", source)  # a partial has no name of its own
            return cls(f"{function.__module__}:{getattr(function, '__name__', 'factory')}", options, source)
        if not isinstance(source, str):
            advice = "training needs several, so pass an id or a function that makes one"
            raise InputError(f"expected an id or a factory, not a {type(source).__name__}; {advice}", "env")
        task = cls(_ALIASES.get(source.casefold(), source), options)
        for key in options:
            if task.name in OPTIONS and key not in OPTIONS[task.name]:
                raise InputError(f"no option is called {key}; {suggest(key, OPTIONS[task.name])}", task.name)
        with task._explained():
            return replace(task, factory=_factory_named(task.name))

    @classmethod
    def new(cls, source: Source, options: Mapping[str, Any]) -> Task:
        """As `named`, with the options that a new run gets unless the user says otherwise."""
        task = cls.named(source, options)
        if task.factory or task.name in OPTIONS or "preprocess" in options:
            return task
        with closing(task.make_plain()) as env:
            screens = _is_game(env) and is_picture(env.observation_space)
        return replace(task, options={**options, "preprocess": True}) if screens else task

    def make_plain(self, split: Split = "train", render_mode: str | None = None) -> Env[Any, Any]:
        """The environment with its own observations."""
        options = {**self.options, **({"render_mode": render_mode} if render_mode else {})}
        with self._explained():
            match self.name:
                case "pong":
                    return make_pong(**options)
                case "taxi":
                    return _taxi(**options)
                case "maze":
                    return Maze(split=split, **options)
            env = _from_factory(self.factory, **options) if self.factory else _from_id(self.name, **options)
        if env.has_wrapper_attr("action_masks"):
            env = MasksInInfo(env)
        limited = _is_game(env) or any(isinstance(wrapper, TimeLimit) for wrapper in wrappers_of(env))
        return env if limited else DefaultTimeLimit(env)

    def make(self, split: Split = "train", render_mode: str | None = None) -> Env[Any, Any]:
        """The environment with the observations that a network takes."""
        env = self.make_plain(split, render_mode)
        with self.naming_errors():
            box, convert = as_box(env.observation_space)
        return TransformObservation(env, convert, box) if convert else env

    def interface(self) -> Interface:
        """Try the environment out, so that its faults are named before there is a run."""
        with closing(self.make_plain()) as env, self.naming_errors():
            as_box(env.observation_space)
            if self.factory:
                with closing(self.make_plain()) as other:
                    if other.unwrapped is env.unwrapped:
                        raise InputError("it gave the same environment twice; it must make a new one at each call")
            try:
                return Interface.of(env)
            except (TypeError, ValueError) as error:
                if isinstance(error, InputError) or not self.options:
                    raise  # a fault in the user's own code needs its traceback
                raise InputError(f"its first step fails{self._given}: {error}") from error

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Put the task's name on any refusal."""
        try:
            yield
        except InputError as error:
            raise InputError(error.cause, error.path or self.name, error.place) from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with self.naming_errors():
                yield
        except InputError:
            raise
        except gymnasium.error.NameNotFound as error:
            if self.factory:
                raise InputError(f"can't make this environment: {error}", self.name) from error
            known = [*OPTIONS, *gymnasium.registry]
            raise InputError(f"no environment is called {self.name!r}; {suggest(self.name, known)}") from None
        except ModuleNotFoundError as error:
            raise InputError(f"can't import it; is its folder on PYTHONPATH? {error}", self.name) from error
        except (gymnasium.error.Error, ImportError, TypeError, ValueError, KeyError) as error:
            cause = str(error).split(" was raised from")[0]
            raise InputError(f"can't make this environment{self._given}: {cause}", self.name) from error

    @property
    def _given(self) -> str:
        """The options, for an error message. They may come from a stored run, where the user doesn't see them."""
        return " with " * bool(self.options) + ", ".join(f"{key}={value!r:.60}" for key, value in self.options.items())


def names_a_module(name: str, options: Mapping[str, Any]) -> bool:
    """Whether making this would import a module of its choosing. Shimmy's ids take a second id as `env_id`."""
    return ":" in name or ":" in str(options.get("env_id"))


def _factory_named(name: str) -> Factory | None:
    """The function or class that `module:name` stands for, unless the module registers exactly that id."""
    module, _, inner = name.rpartition(":")
    if not module:
        return None
    found = getattr(import_module(module), inner, None)
    return found if callable(found) and inner not in gymnasium.registry else None


def _from_factory(factory: Factory, /, max_episode_steps: int | None = None, **options: Any) -> Env[Any, Any]:
    env: object = factory(**options)
    if not isinstance(env, Env):
        kind = f"{type(env).__module__}.{type(env).__name__}"
        raise InputError(f"it gave a {kind}; it must give one gymnasium.Env, with Gymnasium's reset and step")
    return env if max_episode_steps is None else TimeLimit(env, max_episode_steps)


def _from_id(name: str, /, preprocess: bool = False, **options: Any) -> Env[Any, Any]:
    unknown = ":" not in name and name not in gymnasium.registry
    if atari.looks_like_a_game(name) or (unknown and find_spec("ale_py")):
        atari.register_games()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # once for each of a batch
        env = gymnasium.make(name, **{"disable_env_checker": True} | options)
    if preprocess and not _is_game(env):
        raise InputError("preprocess is an option of Atari games only")
    return atari.preprocess(env) if preprocess else env


def _is_game(env: Env[Any, Any]) -> bool:
    return hasattr(env.unwrapped, "ale")


def _taxi(encoding: str = "one-hot", **options: Any) -> Env[Any, Any]:
    """`scaled` is the published state / 500. It makes unrelated states neighbours, and learns far worse."""
    env = gymnasium.make("Taxi-v4", disable_env_checker=True, **options)
    if encoding == "scaled":
        return TransformObservation(env, lambda state: np.array([state / 500], np.float32), spaces.Box(0, 1, (1,)))
    if encoding != "one-hot":
        raise InputError(f"no encoding is called {encoding!r}; {suggest(str(encoding), ['one-hot', 'scaled'])}")
    return env
