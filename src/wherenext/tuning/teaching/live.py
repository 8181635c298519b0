"""Searches of the live environment, kept as a table to learn from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from wherenext.files.tables import read_table, write_table
from wherenext.study.tracking import Track
from wherenext.tuning.networks.environment import BOUNDS, LAYERS, CNNTrainingEnv
from wherenext.tuning.search import Search

_SPACE: dict[str, BaseDistribution] = {
    **{name: FloatDistribution(*ends) for name, ends in BOUNDS.items() if name.startswith("log")},
    **{f"{layer}_switch": IntDistribution(0, 1) for layer in LAYERS},
    **{f"{layer}_size": FloatDistribution(0, 1) for layer in LAYERS},
}
_WHEN = {f"{layer}_size": {f"{layer}_switch": 1} for layer in LAYERS}
_COLUMNS = ["task", *_SPACE, "score"]


def play(env: CNNTrainingEnv, episodes: int, seed: int, table: Path, track: Track) -> None:
    """Each episode is a task, which the agent searches with the earlier ones as its history.

    The table is saved after every episode, and one that is already there is added to until it has this many.
    """
    rows: list[Sequence[object]] = []
    if table.exists():
        earlier = read_table(table, ("task", "score").__contains__, "the columns of an earlier `tuning train --live`")
        if earlier.columns != _COLUMNS:
            raise earlier.header_error("this table was not written by --live, which would replace its columns")
        numbers = (earlier.numbers(column).tolist() for column in _COLUMNS[1:])
        rows += zip(earlier.text("task"), *numbers, strict=True)
    for number in track(range(len({row[0] for row in rows}), episodes), "Playing episodes"):
        rows += _episode(env, number, seed, table if rows else None)
        write_table(table, _COLUMNS, rows)


def _episode(env: CNNTrainingEnv, number: int, seed: int, history: Path | None) -> Iterator[list[object]]:
    own_seed = int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
    (size, _), info = env.reset(seed=own_seed)
    search, over = Search(_SPACE, when=_WHEN, history=history, seed=own_seed), False
    while not over and (params := search.ask()):
        (_, accuracy), _, over, _, outcome = env.step(np.array([params.get(name, 0) for name in BOUNDS], np.float32))
        search.tell(None if outcome["diverged"] else accuracy)
        yield [
            f"{number + 1}: {size:.0f} of {info['dataset']}",
            *(params.get(name, "") for name in _SPACE),
            float(accuracy),
        ]
