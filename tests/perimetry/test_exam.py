"""One contract, which every strategy passes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wherenext import InputError
from wherenext.perimetry import GRID_10_2, GRID_24_2, Exam, Grid, OutOfOrderError
from wherenext.perimetry.catalogue import find_strategy
from wherenext.perimetry.observer import OBSERVERS
from wherenext.perimetry.strategy import Briefing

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
def test_looking_at_the_field_does_not_change_the_exam(strategy):
    watched = Exam(strategy, seed=0, cap=50)
    field = finish(watched, lambda flash: watched.result(partial=True) and flash.db <= 22)
    assert field.presentations == finish(Exam(strategy, seed=0, cap=50), lambda flash: flash.db <= 22).presentations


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
    one = np.array([0])
    examiner = find_strategy("standard").start(Briefing(one.astype(np.uint64), np.array([60.0]), OBSERVERS["ideal"]))
    examiner.ask(one, 0)
    for _ in range(300):
        examiner.tell(one, one, np.array([40]), np.array([True]))
        examiner.tell(one, one, np.array([0]), np.array([False]))
    assert np.isfinite(examiner.estimate(one)[:3]).all()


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
        ({"grid": "10-2"}, "grid must be a Grid"),
        ({"seed": -1}, "seed must be"),
        ({"cap": 0}, "cap must be"),
        ({"assume": "idael"}, "did you mean ideal"),
        ({"db_range": (30, 10)}, "db_range must be"),
        ({"db_range": (np.nan, 30)}, "db_range must be"),
        ({"previous": [30] * 52}, "54 thresholds"),
        ({"previous": [99] * 54}, "l1 is 99"),
        ({"grid": GRID_10_2}, "for the 24-2 grid, not the 10-2"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Exam(**arguments)


@pytest.mark.parametrize("grid", [GRID_10_2, Grid("line", [(0, 0), (4, 0), (8, 0)])], ids=repr)
def test_the_grid_is_data(grid):
    field = finish(Exam("zest", grid=grid, seed=0), lambda flash: flash.db <= 27)
    assert field.threshold == pytest.approx([27.5] * len(grid.points), abs=2)


@pytest.mark.parametrize("strategy", ["fast", "rlperi"])
def test_an_exam_takes_one_thread_so_that_a_busy_core_never_holds_it_up(strategy, threads_used):
    finish(Exam(strategy, seed=0, cap=20), eye_with(HILL))
    assert threads_used == {1}
