"""What our strategy does for patients who are not the usual one."""

from itertools import pairwise

import numpy as np
import pytest

from wherenext import InputError
from wherenext.perimetry import GRID_10_2, GRID_24_2, Exam, Observer

X, Y = np.array(GRID_24_2.points).T
HILL = (33 - 0.25 * np.hypot(X, Y)).round()
GLAUCOMA = np.where((Y > 0) & (X < 10), 0, HILL)
CLINIC = Observer()


def examine(truth, observer=CLINIC, strategy="standard", seed=0, blinks=0, **options):
    exam, rng = Exam(strategy, seed=seed, age=60, **options), np.random.default_rng(seed)
    while (stimulus := exam.ask()) is not None:
        exam.tell(rng.random() < observer.p_seen(truth[stimulus.point], stimulus.db), void=rng.random() < blinks)
    return exam.result()


@pytest.mark.parametrize(("false_positive", "false_negative"), [(0.03, 0.01), (0.22, 0.01), (0.04, 0.3)])
def test_lapse_rates_are_inferred_and_flagged(false_positive, false_negative):
    fields = [examine(GLAUCOMA, Observer(false_positive, false_negative), seed=seed) for seed in range(5)]
    assert np.median([field.false_positive_rate for field in fields]) == pytest.approx(false_positive, abs=0.1)
    assert np.median([field.false_negative_rate for field in fields]) == pytest.approx(false_negative, abs=0.1)
    assert np.median([field.reliable is not False for field in fields]) == (false_positive + false_negative < 0.1)


def test_a_general_worsening_since_the_last_exam_is_not_taken_for_lapses():
    fields = [examine(HILL - 3, previous=HILL, seed=seed) for seed in range(3)]
    assert np.nanmean([field.threshold - HILL for field in fields]) == pytest.approx(-3, abs=0.8)
    assert all(field.reliable is not False for field in fields)


def test_a_patient_who_always_presses_is_not_reliable():
    assert examine(HILL + 100).reliable is False


@pytest.mark.parametrize(
    ("truth", "options"),
    [(HILL, {"assume": "ideal"}), (HILL - 100, {}), (HILL, {"blinks": 1, "cap": 5})],
    ids=["ideal", "dead button", "no answers"],
)
def test_nothing_is_claimed_about_reliability_where_nothing_is_inferred(truth, options):
    field = examine(truth, Observer(0, 0), **options)
    assert (field.reliable, field.false_positive_rate, field.fixation_checks) == (None, None, 0)


@pytest.mark.parametrize("strategy", ["fast", "precise", "standard:learned"])
@pytest.mark.parametrize("truth", [np.where((X == 9) & (Y == 9), 12, HILL), 0 * HILL], ids=["one defect", "blind"])
def test_every_point_is_tested_and_none_twice_running(strategy, truth):
    flashes = examine(truth, strategy=strategy, blinks=0.2).presentations
    assert all(first.point != second.point for first, second in pairwise(flashes))
    assert len({flash.point for flash in flashes if flash.seen is not None}) == 52


@pytest.mark.parametrize("strategy", ["standard", "zest"])
def test_a_previous_exam_saves_flashes(strategy):
    fresh, follow_up = (examine(GLAUCOMA, strategy=strategy, previous=last) for last in (None, GLAUCOMA))
    assert len(follow_up.presentations) < len(fresh.presentations)


@pytest.mark.parametrize("strategy", ["fast", "standard", "zest"])
@pytest.mark.parametrize(
    ("previous", "truth"),
    [
        (HILL, 0 * HILL),
        (0 * HILL, HILL),
        (HILL * (X > 0), HILL),
        (HILL, np.where((Y == 9) & (abs(X - 3) < 7), 8, HILL)),
    ],
    ids=["gone blind", "dead button last time", "recovered", "new defect"],
)
def test_a_previous_exam_does_not_hide_change(strategy, previous, truth):
    field = examine(truth, Observer(0, 0), strategy, previous=previous)
    assert np.nanmean(abs(field.threshold - truth)[previous != truth]) < 5


@pytest.mark.parametrize("strategy", ["fast", "four-two"])
@pytest.mark.parametrize(("blind_spot", "losses"), [(-50, 0), (30, 6)])
def test_fixation_checks_count_losses_and_are_not_evidence(strategy, blind_spot, losses):
    truth = np.where((X == 15) & (abs(Y) == 3), blind_spot, HILL)
    field = examine(truth, Observer(0, 0), strategy, eye="OS", fixation_checks=20, cap=60)
    assert [(flash.x, flash.y) for flash in field.presentations if flash.point == 34] == [(-15, -3)] * 6
    assert (field.fixation_checks, field.fixation_losses, field.reliable is False) == (6, losses, bool(losses))
    assert (field.status == "poor fixation") == bool(losses)
    assert np.isnan(field.threshold[34])


def test_a_learned_policy_refuses_what_it_was_not_taught():
    with pytest.raises(InputError, match="use the greedy one"):
        Exam("standard:learned", assume="ideal")


def test_fixation_checks_keep_to_the_cap_and_need_a_blind_spot():
    assert len(examine(HILL, fixation_checks=99, cap=25).presentations) == 25
    with pytest.raises(InputError, match="10-2 has none"):
        Exam("zest", grid=GRID_10_2, fixation_checks=1)
