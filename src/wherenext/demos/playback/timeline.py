"""The page of what an agent saw, heard, thought and did, beside what the demonstrator did."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from wherenext.demos.actions import WAIT, Actions
from wherenext.demos.agent import Decision
from wherenext.demos.playback.player import Played
from wherenext.demos.streams import BANDS, TICK
from wherenext.study.charts import chart, colour
from wherenext.study.pages import Page, Table

MOST_DRAWN = 30
_FRAMES = 16
_QUIET = -25.0
"""Decibels. The top of the spectrograms' scale is no lower, so that a faint hiss stays dark."""


def _described(decision: Decision) -> str:
    return decision.action or f"no action: {decision.reason}"


def decisions_table(episodes: Sequence[Played]) -> Table:
    return ["action", "seconds", "episode", "streams"], [
        [_described(own), f"{own.seconds:.1f}", str(played.number), ", ".join(own.streams) or "none"]
        for played in episodes
        for own in played.decisions
    ]


def page(name: str, episodes: Sequence[Played], notices: Sequence[str], actions: Actions, voice: float) -> Page:
    page = Page(f"Decisions on {name}")
    for notice in notices:
        page.notice(notice)
    if (table := decisions_table(episodes))[1]:
        page.table(*table)
    page.text("Each frame is the square that moves most. A missing camera is black, and missing sound is blank.")
    loudest = max(float(tick["audio"].max()) for played in episodes[:MOST_DRAWN] for tick in played.ticks)
    for played in episodes[:MOST_DRAWN]:
        page.heading(f"Episode {played.number}")
        figure = timeline(played, actions, voice, max(loudest, _QUIET))
        page.figure(figure, "Frames, the spectrogram, and the value of each choice over time")
    if len(episodes) > MOST_DRAWN:
        page.text(f"Only the first {MOST_DRAWN} episodes are drawn. Choose another with --episode.")
    return page


def timeline(played: Played, actions: Actions, voice: float, loudest: float) -> Figure:
    ticks, span = np.concatenate(played.ticks), (played.start, played.end)
    colours = {name: colour(number) for number, name in enumerate(actions.names)}
    figure, (film, sound, chances) = chart(10, 5.4, rows=3)
    shown = ticks[((np.arange(_FRAMES) + 0.5) / _FRAMES * len(ticks)).astype(int)]
    film.imshow(np.hstack(list(shown["rgb"])), extent=(*span, 0, len(ticks) * TICK / _FRAMES))
    spectrum = ticks["audio"].astype(np.float32)
    spectrum[~ticks["heard"]] = np.nan
    limits = Normalize(loudest - 60, loudest)
    sound.imshow(spectrum.reshape(-1, BANDS).T, "magma", limits, origin="lower", aspect="auto", extent=(*span, 0, 1))
    for panel, label in ((film, "camera"), (sound, "sound")):
        panel.set(xticks=[], yticks=[], ylabel=label)

    spoke = [played.start, *(own.seconds for own in played.decisions if own.action and not actions.ends(own.action))]
    for number, start in enumerate(spoke if voice else ()):
        chances.axvspan(start, start + voice, color="grey", alpha=0.15, label=None if number else "robot speaking")
    times = played.start + TICK * np.arange(1, len(played.values) + 1)
    for name in played.values[0]:
        chances.plot(times, [own[name] for own in played.values], color=colours.get(name, "grey"), label=name)
    rows = {
        "agent": (1.03, [(own.seconds, own.action or "no action") for own in played.decisions], "--"),
        "demonstrator": (1.17, [own for own in played.shown if own[0] <= played.end + TICK], ":"),
    }
    for who, (height, taken, dashes) in rows.items():
        if taken:
            chances.text(-0.01, height, who, transform=chances.transAxes, ha="right")
        for time, action in taken:
            style = {"color": colours.get(action, "black"), "clip_on": False}
            chances.axvline(time, 0, height + 0.08, ls=dashes, **style)
            chances.text(
                time, height, f"{action:.40} ", transform=chances.get_xaxis_transform(), ha="right", parse_math=False
            )
    chances.set(xlim=span, xlabel="seconds", ylabel="chance" if WAIT in played.values[0] else "value")
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    return figure
