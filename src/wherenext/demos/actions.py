"""What a robot can do. The published greeting is the default, and a dataset may name its own."""

from __future__ import annotations

import re
from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

WAIT = "wait"
MAX_ACTIONS = 32
_NAME = re.compile(r"[^\W_][\w -]{0,39}")


class Actions(BaseModel):
    model_config = ConfigDict(frozen=True)

    names: tuple[str, ...]
    ending: tuple[str, ...]
    """Those that end an episode."""
    needs_response: tuple[str, ...] = ()
    """Those that are never taken when there is no response."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not 2 <= len({name.casefold() for name in self.names}) == len(self.names) <= MAX_ACTIONS:
            raise ValueError(f"name from 2 to {MAX_ACTIONS} actions, each once")
        for name in self.names:
            if name.casefold() == WAIT or not _NAME.fullmatch(name):
                raise ValueError(f"an action's name is up to 40 letters, digits, _ or -, and not {name!r:.50}")
        if not self.ending:
            raise ValueError("say which actions end an episode, with --ending")
        if unknown := {*self.ending, *self.needs_response} - set(self.names):
            raise ValueError(f"{min(unknown)!r:.50} is none of the actions {', '.join(self.names)}")
        if not self.for_no_response:
            raise ValueError("one action, at least, must be left for when there is no response")
        return self

    @property
    def for_no_response(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name not in self.needs_response)

    def ends(self, action: str) -> bool:
        return action in self.ending


GREETING = Actions(names=("prompt", "reward", "end"), ending=("reward", "end"), needs_response=("reward",))
