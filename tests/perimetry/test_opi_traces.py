"""The single-location procedures against the R package OPI's own output."""

import json

import numpy as np
import pytest

from wherenext.perimetry import Exam, Grid, Likelihood, Zest
from wherenext.perimetry.strategies.classic.staircase import FourTwo, FullThreshold

CELL = np.array([0])
ONE_LOCATION = Grid("one", [(9, 9), (15, -3)], blind_spot=(1,))


def run(algorithm, params, sees):
    """The stimuli and the final estimate."""
    limits, shown = (params.get("min_stimulus", 0), params.get("max_stimulus", 40)), []
    if algorithm != "ZEST":
        staircase = {"FT": FullThreshold, "fourTwo": FourTwo}[algorithm](1, *limits)
        staircase.begin(CELL, params["est"])
        while not staircase.finished[0]:
            shown.append(staircase.stimulus[0])
            staircase.update(CELL, staircase.stimulus.copy(), np.array([sees(shown[-1])]))
        return shown, staircase.threshold[0]
    zest = Zest(
        prior=params["prior"],
        likelihood=Likelihood(params["fp"], params["fn"], params["sd"]),
        domain=(params["domain_min"], params["domain_max"]),
        choice=params["stim_choice"],
        stop={"S": "sd", "H": "entropy", "N": "count"}[params["stop_type"]],
        stop_value=params["stop_value"],
        max_presentations=params["max_presentations"],
    )
    exam = Exam(zest, grid=ONE_LOCATION, db_range=limits)
    while (stimulus := exam.ask()) is not None:
        shown.append(stimulus.db)
        exam.tell(sees(stimulus.db))
    return shown, exam.result().threshold[0]


def test_all_unambiguous_traces_are_reproduced(shared):
    traces = json.loads((shared / "perimetry/opi/traces.json").read_text())["traces"]
    traces = [trace for trace in traces if not trace.get("near_tie")]
    assert len(traces) == 219
    for trace in traces:
        answers = iter(trace["responses"])
        shown, final = run(trace["algorithm"], trace["params"], lambda _, answers=answers: next(answers))
        assert shown == trace["stimuli"], trace["id"]
        assert final == pytest.approx(trace["final"], abs=1e-9), trace["id"]


@pytest.mark.parametrize(
    ("algorithm", "threshold", "stimuli", "final"),
    [
        ("fourTwo", 30, [25, 29, 33, 31, 29], 30),
        ("FT", 26, [25, 29, 27, 25], 25),
        ("FT", 16, [25, 21, 17, 13, 15, 17, 15, 19, 17, 15], 15),
        ("fourTwo", -5, [25, 21, 17, 13, 9, 5, 1, 0, 0], 0),
    ],
)
def test_staircases_worked_by_hand(algorithm, threshold, stimuli, final):
    assert run(algorithm, {"est": 25}, lambda db: db <= threshold) == (stimuli, final)
