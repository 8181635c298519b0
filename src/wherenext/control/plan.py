"""A task, a learner and their settings: all that a control run's config holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel, Field, create_model

from wherenext.control import presets
from wherenext.control.tasks import Task
from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.learn.agent import Agent
from wherenext.learn.dqn import DQN
from wherenext.learn.environments import Environments
from wherenext.learn.learner import Learner, Problem
from wherenext.learn.ppo import PPO
from wherenext.learn.recurrent import RecurrentDQN
from wherenext.learn.reinforce import Reinforce
from wherenext.runs.checkpoint import load_best
from wherenext.runs.folder import Run
from wherenext.runs.settings import Layer, Settings, merged

LEARNERS: dict[str, type[Learner[Any, Any]]] = {
    "dqn": DQN,
    "recurrent-dqn": RecurrentDQN,
    "ppo": PPO,
    "reinforce": Reinforce,
}


class TaskSettings(BaseModel):
    """What a control run has beside its learner's settings."""

    env: dict[str, Any] = {}
    """Arguments for the environment, such as `env.size` for the maze."""
    test_episodes: int = Field(100, ge=1, le=100_000)
    """Episodes behind the score that is reported."""


@dataclass(frozen=True)
class Plan:
    task: Task
    learner: str
    settings: Any
    """Both the learner's settings and `TaskSettings`."""

    @classmethod
    def new(cls, name: str, learner: str | None, layers: Sequence[Layer]) -> Plan:
        """`layers` override the settings that suit the task."""
        options = merged(layers).get("env")  # checked with the rest, once the learner is known
        task = Task.named(name, options if isinstance(options, dict) else {})
        with task.make() as env:
            chosen = learner.casefold() if learner else presets.default_learner(task.name, env)
            kind, own = _settings_of(chosen), presets.defaults(task.name, chosen, env)
        return cls(task, chosen, kind.layered(("defaults", own), *layers))

    @classmethod
    def stored(cls, run: Run, layers: Sequence[Layer] = ()) -> Plan:
        settings: Any = run.settings(_settings_of(run.config.learner), layers)
        return cls(Task(run.config.task, settings.env), run.config.learner, settings)

    def trainer(self) -> Learner[Any, Any]:
        try:
            return LEARNERS[self.learner](self._problem, self.settings)
        except InputError as error:
            raise InputError(error.cause, self.task.name) from None

    def on_test(self, run: Run, count: int = 1, render_mode: str | None = None) -> tuple[Agent, Environments]:
        """The run's best agent, and test environments for it."""
        environments = Environments(partial(self.task.make, "test", render_mode), count, self.settings.masks)
        agent: Agent = LEARNERS[self.learner].build(environments.observations, environments.actions, self.settings)
        load_best(agent, run.best)
        return agent, environments

    @property
    def _problem(self) -> Problem:
        return Problem(self.task.make, partial(self.task.make, "validation"))


def _settings_of(learner: str) -> type[Settings]:
    own = look_up("learner", learner, LEARNERS).settings_type
    bases: Any = own, TaskSettings
    settings: type[Settings] = create_model("ControlSettings", __base__=bases)
    settings.fixed = own.fixed | {"env"}
    return settings
