"""A task, a learner and their settings: all that a control run's config holds."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, create_model, field_validator

from wherenext.control import presets
from wherenext.control.interface import Interface
from wherenext.control.multi_input import multi_input_encoder
from wherenext.control.observations import as_box
from wherenext.control.tasks import Source, Task, names_a_module
from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.learn.agent import Agent
from wherenext.learn.dqn import DQN
from wherenext.learn.learner import Learner, Problem
from wherenext.learn.ppo import PPO
from wherenext.learn.recurrent import RecurrentDQN
from wherenext.learn.reinforce import Reinforce
from wherenext.learn.spaces import read_actions
from wherenext.runs.checkpoint import load_best, load_checkpoint
from wherenext.runs.folder import Run
from wherenext.runs.settings import Layer, Settings, merged

KIND = "control"
LEARNERS: dict[str, type[Learner[Any, Any]]] = {
    "dqn": DQN,
    "recurrent-dqn": RecurrentDQN,
    "ppo": PPO,
    "reinforce": Reinforce,
}

_SHAPE_THE_NETWORK = {
    *("convolutions", "hidden", "activation", "layer_norm", "dueling", "memory", "shared_encoder"),
    *("normalise_observations", "scale_rewards"),
}


class TaskSettings(BaseModel):
    """What a control run has beside its learner's settings."""

    env: dict[str, Any] = {}
    """Arguments for the environment, such as `env.size` for the maze."""
    test_episodes: int = Field(100, ge=1, le=100_000)
    """Episodes behind the score that is reported."""

    @field_validator("env")
    @classmethod
    def _refuse_what_json_would_lose(cls, options: dict[str, Any]) -> dict[str, Any]:
        try:
            json.dumps(options, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("should be values that JSON holds (a factory can pass any others)") from None
        return options


@dataclass(frozen=True)
class Plan:
    task: Task
    learner: str
    settings: Any
    """Both the learner's settings and `TaskSettings`."""

    @classmethod
    def new(cls, source: Source, learner: str | None, layers: Sequence[Layer], warm_start: Path | None = None) -> Plan:
        """`layers` override the settings that suit the task. A warm start lends its learner and its network's shape."""
        given = merged(layers)
        options = given.get("env")  # checked with the rest, once the learner is known
        task = Task.new(source, options if isinstance(options, dict) else {})
        earlier = Run.open(warm_start, KIND) if warm_start else None
        chosen = (learner or (earlier.config.learner if earlier else presets.default_learner(task.name))).casefold()
        kind = _settings_of(chosen)
        _refuse_other_learners_settings(given.keys() - kind.model_fields.keys(), chosen)
        with closing(task.make_plain()) as env:
            own = presets.defaults(task.name, chosen, env) | {"env": dict(task.options)}
        if earlier:
            own |= stored_settings(earlier).model_dump(include=_SHAPE_THE_NETWORK & kind.model_fields.keys())
        return cls(task, chosen, kind.layered(("defaults", own), *layers))

    @classmethod
    def stored(cls, run: Run, layers: Sequence[Layer] = (), options: Mapping[str, Any] | None = None) -> Plan:
        """`layers` change the settings, and `options` the environment's arguments."""
        settings = stored_settings(run, layers)
        if run.env is None and names_a_module(run.config.task, settings.env):
            named = run.config.task.replace("__main__:", "SCRIPT_NAME:")  # a script is no module of that name elsewhere
            advice = f"if you trust it, name it yourself with --env {named}, or as env= in Python"
            raise InputError(f"its environment, {run.config.task}, is code outside wherenext; {advice}", run.path)
        task = Task.named(run.config.task if run.env is None else run.env, settings.env | dict(options or {}))
        return cls(task, run.config.learner, settings)

    def trainer(self, interface: Interface) -> Learner[Any, Any]:
        encoder = multi_input_encoder(interface.observations, self.settings)
        with self.task.naming_errors():
            problem = Problem(self.task.make, partial(self.task.make, "validation"), encoder)
            return LEARNERS[self.learner](problem, self.settings)


def open_run(path: Path, env: Source | None = None) -> Run:
    """A control run, with its environment if the user has named it."""
    return replace(Run.open(path, KIND), env=env)


def stored_settings(run: Run, layers: Sequence[Layer] = ()) -> Any:
    return run.settings(_settings_of(run.config.learner), layers)


def best_agent(run: Run) -> tuple[Agent, Interface]:
    """The run's best network, and the spaces that it was trained on."""
    about = load_checkpoint(run.best).get("about")
    interface = Interface.from_state(about) if about else Plan.stored(run).task.interface()  # 0.1.0 stored none
    spaces = as_box(interface.observations)[0], read_actions(interface.actions)
    settings = stored_settings(run)
    encoder = multi_input_encoder(interface.observations, settings)
    agent: Agent = LEARNERS[run.config.learner].build(*spaces, settings, encoder)
    load_best(agent, run.best)
    return agent, interface


def _refuse_other_learners_settings(unknown: set[str], chosen: str) -> None:
    for name, learner in LEARNERS.items():
        if theirs := unknown & learner.settings_type.model_fields.keys():
            advice = f"add --learner {name}, or learner= in Python"
            raise InputError(f"{min(theirs)} is a setting of {name}, and the learner is {chosen}; {advice}", "settings")


def _settings_of(learner: str) -> type[Settings]:
    own = look_up("learner", learner, LEARNERS).settings_type
    bases: Any = own, TaskSettings
    settings: type[Settings] = create_model("ControlSettings", __base__=bases)
    settings.fixed = own.fixed | {"env"}
    return settings
