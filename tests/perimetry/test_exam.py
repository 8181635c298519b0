"""One contract, which every strategy passes."""

import copy
import io
import pickle
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import ThreadpoolController, threadpool_limits

from wherenext import InputError
from wherenext.perimetry import GRID_10_2, GRID_24_2, Exam, Grid, OutOfOrderError, Presentation, check_strategy

STRATEGIES = ["fast", "standard", "precise", "zest", "full-threshold", "four-two", "rlperi", "rlperi-random:1"]
BLIND_SPOT = [25, 34]
X, Y = np.array(GRID_24_2.points).T
HILL = (33 - 0.25 * np.hypot(X, Y)).round()

every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


def finish(exam, sees):
    while (stimulus := exam.ask()) is not None:
        exam.tell(seen=sees(stimulus))
    return exam.result()


def eye_with(field):
    return lambda stimulus: stimulus.db <= field[stimulus.point]


@every_strategy
def test_the_contract_that_users_can_run(strategy):
    assert check_strategy(strategy) is None


@every_strategy
def test_a_steady_observer_is_measured(strategy):
    truth = np.where((X < 0) & (Y > 0), 12, HILL)
    field = finish(Exam(strategy, age=60, seed=0), eye_with(truth))
    assert np.flatnonzero(np.isnan(field.threshold)).tolist() == BLIND_SPOT
    assert np.nanmean((field.threshold - truth) ** 2) < 5
    assert np.all(np.delete((field.low <= field.threshold) & (field.threshold <= field.high), BLIND_SPOT))
    assert not {flash.point for flash in field.presentations} & set(BLIND_SPOT)
    assert field.complete


@every_strategy
def test_a_left_eye_is_asked_in_its_own_field_and_reported_as_a_right_eye(strategy):
    field = finish(Exam(strategy, eye="OS", seed=0), lambda flash: flash.db <= (5 if flash.x > 0 else 28))
    shown = {(flash.x, flash.y) for flash in field.presentations}
    assert not shown & {(-15, 3), (-15, -3)}
    assert max(x for x, _ in shown) == 27
    assert np.nanmax(field.threshold[X < 0]) < 12 < 22 < np.nanmin(field.threshold[X > 0])


@every_strategy
def test_a_seed_repeats_an_exam_and_another_changes_it(strategy):
    first, again, other = (finish(Exam(strategy, seed=seed, cap=40), eye_with(HILL)) for seed in (1, 1, 2))
    assert first.presentations == again.presentations
    assert (first.presentations == other.presentations) == (strategy == "rlperi")  # which leaves nothing to chance


@every_strategy
def test_an_exam_keeps_to_the_devices_range_and_marks_what_lies_beyond(strategy):
    truth = np.select([(X < 0) & (Y > 0), Y < 0], [2, 34], 19)
    field = finish(Exam(strategy, seed=0, db_range=(9.5, 26.2)), eye_with(truth))
    assert {flash.db for flash in field.presentations} <= set(range(10, 27))
    tested = ~np.isnan(field.threshold)
    assert field.below_range.tolist() == (tested & (truth == 2)).tolist()
    assert field.above_range.tolist() == (tested & (truth == 34)).tolist()


@every_strategy
def test_voided_flashes_are_listed_but_are_not_evidence(strategy):
    exam = Exam(strategy, seed=0, cap=30)
    before = exam.result(partial=True)
    while exam.ask() is not None:
        exam.tell(seen=False, void=True)
    field = exam.result()
    assert [flash.seen for flash in field.presentations] == [None] * 30
    np.testing.assert_array_equal([field.threshold, field.low], [before.threshold, before.low])
    assert not field.complete


@every_strategy
@settings(max_examples=4)
@given(answers=st.lists(st.booleans(), min_size=1, max_size=7), assume=st.sampled_from(["clinic", "ideal"]))
def test_any_answers_give_a_sound_field(strategy, answers, assume):
    script = iter(answers * 400)
    field = finish(Exam(strategy, seed=0, assume=assume, cap=400), lambda _: next(script))
    known = ~np.isnan(field.threshold)
    assert known.sum() == 52 or not field.complete
    assert np.all((field.low[known] >= 0) & (field.low[known] <= field.high[known]) & (field.high[known] <= 40))


def test_hundreds_of_contradictory_answers_do_not_underflow():
    exam = Exam("standard", assume="ideal")
    exam.replay([Presentation(-9, 21, 40, 0, True, None), Presentation(-9, 21, 0, 0, False, None)] * 300)
    field = exam.result(partial=True)
    assert np.isfinite(np.delete([field.threshold, field.low, field.high], BLIND_SPOT, axis=1)).all()


@every_strategy
def test_an_interrupted_exam_goes_on_as_it_would_have(strategy):
    options, blinks = {"seed": 3, "eye": "OS", "fixation_checks": 10, "cap": 60}, {4, 5, 22, 39}
    whole, resumed = Exam(strategy, **options), Exam(strategy, **options)
    for number in range(60):
        whole.tell(eye_with(HILL)(whole.ask()), void=number in blinks, response_ms=400 + number)
    flashes = whole.result(partial=True).presentations
    resumed.replay(flashes[:40])
    for flash in flashes[40:]:
        resumed.ask()
        resumed.tell(flash.seen, response_ms=flash.response_ms)
    assert resumed.result(partial=True).presentations == flashes


@pytest.mark.parametrize(
    ("strategy", "flash", "message"),
    [
        ("zest", (-27, 3, 20), "zest would not show flash 1"),
        ("standard", (27, 3, 20), "flash 1 is not on this exam's grid"),
        ("standard", (-27, 3, 41), "not in this exam's range"),
    ],
)
def test_flashes_that_cannot_be_replayed_are_named(strategy, flash, message):
    with pytest.raises(InputError, match=message):
        Exam(strategy).replay([dict(zip(("x", "y", "db", "seen"), (*flash, True), strict=True))])


@every_strategy
def test_an_exam_can_be_copied_and_pickled(strategy):
    exam = Exam(strategy, seed=0, cap=40)
    exam.tell(eye_with(HILL)(exam.ask()))
    copies = [copy.deepcopy(exam), pickle.loads(pickle.dumps(exam)), exam]
    assert len({finish(each, eye_with(HILL)).presentations for each in copies}) == 1


def test_a_replay_keeps_to_the_cap_and_does_not_use_up_the_catch_trials():
    flashes = [flash for flash in finish(Exam("precise", seed=0), eye_with(HILL)).presentations if flash.db < 40]
    with pytest.raises(InputError, match="cap of 10"):
        Exam(cap=10).replay(flashes)
    (exam := Exam("standard", seed=0)).replay(flashes)
    assert [flash.db for flash in finish(exam, eye_with(HILL)).presentations].count(40) >= 3


def test_a_replay_takes_stored_flashes_once_and_keeps_none_if_it_is_refused():
    first = Exam("zest", eye="OS", seed=1)
    for number in range(30):
        first.tell(eye_with(HILL)(first.ask()), void=number == 3)
    flashes = first.result(partial=True).presentations
    stored = pd.read_csv(io.StringIO(pd.DataFrame(flashes).to_csv()))
    for rows in (stored.itertuples(), stored.to_dict("records")):
        exam = Exam("zest", eye="OS", seed=1)
        with pytest.raises(InputError, match="flash 29 of this exam; it needs the seed"):
            exam.replay([*flashes[:28], replace(flashes[28], db=1)])
        exam.replay(rows)
        assert exam.result(partial=True).presentations == flashes
    with pytest.raises(OutOfOrderError, match="hasn't begun"):
        exam.replay(flashes)
    with pytest.raises(InputError, match="are the eye and the grid the same"):
        Exam(eye="OD").replay(flashes)


def test_numpys_numbers_and_arrays_are_arguments_too():
    given = {"age": np.float32(62), "seed": np.int64(2), "cap": np.uint8(9), "db_range": np.array([2, 38])}
    plain = {"age": 62, "seed": 2, "cap": 9, "db_range": [2, np.float32(38)]}
    one, other = (finish(Exam(**options, previous=HILL), eye_with(HILL)) for options in (given, plain))
    assert one.presentations == other.presentations
    assert Exam(previous=[*map(str, HILL[:25]), -np.inf, None, *HILL[27:]]).ask()
    assert Exam(age=np.nan, db_range=(-np.inf, np.inf), seed=2**80).result(partial=True).db_range == (0, 40)


def test_calls_out_of_order_are_refused_and_do_no_harm():
    exam = Exam("four-two", seed=0, cap=1)
    with pytest.raises(OutOfOrderError, match=r"call ask\(\) first"):
        exam.tell(True)
    stimulus = exam.ask()
    with pytest.raises(OutOfOrderError, match="no answer yet"):
        exam.ask()
    with pytest.raises(OutOfOrderError, match="isn't over"):
        exam.result()
    for bad in ({}, {"seen": "no"}, {"seen": 0.5}, {"seen": True, "void": "no"}, {"seen": True, "response_ms": -1}):
        with pytest.raises(InputError):
            exam.tell(**bad)
    exam.tell(np.True_, response_ms=412)
    assert exam.ask() is exam.ask() is None
    with pytest.raises(OutOfOrderError, match="is over"):
        exam.tell(True)
    (flash,) = exam.result().presentations
    assert (flash.x, flash.y, flash.db, flash.seen, flash.response_ms) == (stimulus.x, stimulus.y, 25, True, 412)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strategy": "standrad"}, "did you mean standard"),
        ({"strategy": ""}, "neither a strategy nor"),
        ({"strategy": "."}, "not a run folder"),
        ({"eye": "both"}, "eye must be"),
        ({"age": 620}, "age must be a number from 0 to 120"),
        ({"age": "62"}, "age must be"),
        ({"age": True}, "age must be"),
        ({"grid": "24-3"}, "did you mean 24-2"),
        ({"grid": 10}, "grid must be a Grid"),
        ({"minutes": 1}, "allow 42 flashes, too few to test all 52 locations; allow at least 1.22 minutes"),
        ({"minutes": 0}, "minutes must be"),
        ({"minutes": 3, "pace": 0}, "pace must be"),
        ({"minutes": 9, "strategy": "zest"}, "zest can't plan for a time budget"),
        ({"seed": np.nan}, "seed must be"),
        ({"seed": -1}, "seed must be"),
        ({"cap": 0}, "cap must be"),
        ({"assume": "idael"}, "did you mean ideal"),
        ({"db_range": (30, 10)}, "db_range must be"),
        ({"db_range": (np.nan, 30)}, "db_range must be"),
        ({"previous": [30] * 52}, "54 thresholds"),
        ({"previous": [99] * 54}, "l1 is 99"),
        ({"strategy": "rlperi", "grid": GRID_10_2}, "for the 24-2 grid, not the 10-2"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Exam(**arguments)


@pytest.mark.parametrize("grid", [GRID_10_2, Grid("line", [(0, 0), (4, 0), (8, 0)])], ids=repr)
@pytest.mark.parametrize("strategy", ["zest", "standard"])
def test_the_grid_is_data(strategy, grid):
    field = finish(Exam(strategy, grid=grid, seed=0), lambda flash: flash.db <= 27)
    assert field.threshold == pytest.approx([27.5] * len(grid.points), abs=2.5)


@pytest.mark.parametrize(
    ("strategy", "network"),
    [("fast", "wholefield.network.Network.prior"), ("rlperi", "rlperi.network._Network.advantages")],
)
def test_a_network_takes_one_thread_so_that_a_busy_core_never_holds_it_up(strategy, network, monkeypatch):
    counts, run = set(), resolve_name(network := f"wherenext.perimetry.strategies.{network}")
    blas = next(pool for pool in ThreadpoolController().lib_controllers if "numpy" in pool.filepath)
    monkeypatch.setattr(network, lambda *arguments: counts.add(blas.num_threads) or run(*arguments))
    with threadpool_limits(3):
        finish(Exam(strategy, seed=0, cap=20), eye_with(HILL))
        assert (counts, blas.num_threads) == ({1}, 3)
