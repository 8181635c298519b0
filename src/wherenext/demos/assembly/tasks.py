"""The scripted tasks: what a person may do, and which action each calls for."""

from __future__ import annotations

from typing import NamedTuple

from wherenext.demos.actions import GREETING, Actions
from wherenext.demos.dataset import NO_RESPONSE


class Response(NamedTuple):
    move: str | None
    """How the names of its films start. With None, it is any film that is no response."""
    spoken: bool
    share: float
    action: str | None


class Task(NamedTuple):
    actions: Actions
    responses: dict[str, Response]
    unanswered: tuple[str, ...]
    """What no response calls for: at first, after one action, and so on."""
    episodes: int
    """How many make about 630 decisions."""

    @property
    def moves(self) -> list[str]:
        return sorted({own.move for own in self.responses.values() if own.move})

    def action(self, response: str, earlier: int) -> str:
        return self.responses[response].action or self.unanswered[min(earlier, len(self.unanswered) - 1)]


TASKS = {
    "greeting": Task(
        GREETING,
        {
            NO_RESPONSE: Response(None, False, 0.4, None),
            "wave": Response("wave", False, 0.24, "reward"),
            "speech": Response(None, True, 0.24, "reward"),
            "both": Response("wave", True, 0.12, "reward"),
        },
        unanswered=("prompt", "end"),
        episodes=450,
    ),
    "play": Task(
        Actions(names=("wave_back", "answer", "cheer", "leave"), ending=("leave",)),
        {
            NO_RESPONSE: Response(None, False, 0.25, None),
            "wave": Response("wave", False, 0.25, "wave_back"),
            "speech": Response(None, True, 0.25, "answer"),
            "jacks": Response("jack", False, 0.25, "cheer"),
        },
        unanswered=("leave",),
        episodes=160,
    ),
}
