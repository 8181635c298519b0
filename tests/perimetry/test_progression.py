"""Whether an eye is getting worse, and exams that follow one."""

import csv
import datetime as dt
import re
from pathlib import Path

import numpy as np
import pymupdf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import linregress

from wherenext import InputError
from wherenext.perimetry import (
    GRID_24_2,
    Exam,
    Grid,
    Observer,
    Record,
    compare_series,
    indices,
    progression,
    read_fields,
)

X, Y = np.array(GRID_24_2.points).T
HILL = 33 - 0.25 * np.hypot(X, Y)
STEP = (X <= -15) & (Y == 3)
PATIENT = Observer(0.02, 0.03, spread=0.7)


def series(slope=0.0, years=range(8), seed=0, sd=1.3, **facts):
    """Yearly tests, with noise at each point and in the whole field."""
    rng = np.random.default_rng(seed)
    return [
        Record(
            f"year {year}",
            GRID_24_2,
            HILL + slope * year + sd * (rng.normal(size=54) + rng.normal() / 2),
            "p",
            "OD",
            60 + year,
        )._replace(**facts)
        for year in years
    ]


def write(*eyes):
    rows = [test.row() | {"id": f"p{number}"} for number, tests in enumerate(eyes) for test in tests]
    with Path("tests.csv").open("w", newline="") as file:
        writer = csv.DictWriter(
            file, ["id", "eye", "age", "false_positive", *(f"l{n}" for n in range(1, 55))], extrasaction="ignore"
        )
        writer.writeheader()
        writer.writerows(rows)
    return "tests.csv"


def examine(truth, strategy="monitor", seed=0, **options):
    exam, rng = Exam(strategy, seed=seed, **options), np.random.default_rng(seed)
    while flash := exam.ask():
        exam.tell(rng.random() < PATIENT.p_seen(truth[flash.point], flash.db))
    return exam.result()


def test_pointwise_regression_and_poplr_are_those_of_visualfields(shared):
    references = list(csv.DictReader((shared / "perimetry/progression-reference.csv").read_text().splitlines()))
    files = {name: read_fields(shared / "perimetry" / name) for name in {row["file"] for row in references}}
    for row in references:
        own = sorted(
            (test for test in files[row["file"]] if (test.id, test.eye) == (row["id"], row["eye"])),
            key=lambda test: test.date,
        )
        found = progression(own[:7], keep_unreliable=True)
        np.testing.assert_allclose(found.slope, [float(row[f"slope_l{n}"] or "nan") for n in range(1, 55)], atol=1e-4)
        assert found.poplr_s == pytest.approx(float(row["poplr_s"]), abs=0.01)
        assert found.poplr_p == pytest.approx(float(row["poplr_p"]), abs=3 / 5040)


@given(
    st.lists(st.floats(0, 12).map(lambda year: round(year, 2)), min_size=3, max_size=6, unique=True), st.integers(0, 99)
)
def test_rates_are_least_squares_in_any_order(years, seed):
    tests = series(-0.5, years, seed)
    found, line = progression(tests), linregress(years, [test.threshold[GRID_24_2.tested].mean() for test in tests])
    assert found.mean_slope == pytest.approx(line.slope, abs=1e-6)
    assert found.slope[0] == pytest.approx(linregress(years, [test.threshold[0] for test in tests]).slope, abs=1e-6)
    assert found.md_rate.value == pytest.approx(linregress(years, [indices(test).md for test in tests]).slope, abs=1e-6)


def test_a_local_decline_is_found_where_it_is():
    found = progression(series(-1.5 * STEP))
    assert (found.worsening, found.places[0].points) == (True, tuple(np.flatnonzero(STEP)))
    assert found.places[0].rate.low < -1.5 < found.places[0].rate.high
    assert "3 upper nasal points" in found.verdict
    assert "confirmed twice" in str(found.change)


@pytest.mark.parametrize("years", [range(5), [0, 0.1, 0.2, 3, 3.5, 9]], ids=["short", "uneven"])
def test_eyes_that_only_age_are_called_worse_one_time_in_twenty(years):
    p = np.array([progression(series(-0.06, years, seed)).p_value for seed in range(120)])
    assert 0.01 <= np.mean(p < 0.05) <= 0.09
    assert p.mean() == pytest.approx(0.5, abs=0.08)


def test_an_improving_eye_and_ageing_are_not_worsening():
    assert progression(series(0.5)).p_value > 0.3
    ageing = progression(series(-0.06, range(0, 40, 4), sd=0.3))
    assert (ageing.poplr_p < 0.01, ageing.worsening) == (True, False)


def test_an_unreliable_test_is_left_out_and_named():
    tests = series(-0.5, sd=0.7)
    tests[-1] = tests[-1]._replace(threshold=HILL + 5, false_positive=0.35)
    found, counted = progression(tests), progression(tests, keep_unreliable=True)
    assert (found.tests, found.left_out, found.worsening) == (7, {7: "low reliability"}, True)
    assert found.notices[0] == "Left out: 1 test (low reliability)."
    assert (counted.mean_slope > 0 > found.mean_slope, "low reliability is counted" in counted.notices[0]) == (
        True,
        True,
    )


def test_a_change_of_strategy_is_not_a_change_in_the_eye():
    later = [test._replace(threshold=test.threshold - 3) for test in series(years=range(6, 12), seed=1)]
    assert progression(series(years=range(6)) + later).worsening
    found = progression(series(years=range(6), strategy="SITA") + [test._replace(strategy="TOP") for test in later])
    assert (found.worsening, "(SITA, TOP)" in found.notices[0]) == (False, True)


def test_the_verdicts_rate_compares_like_with_like():
    later = [test._replace(threshold=test.threshold + 12) for test in series(-1, range(4, 8), sd=0, strategy="TOP")]
    found = progression(series(-1, range(4), sd=0, strategy="SITA") + later)
    assert (found.mean_slope > 0, "as a whole, by -1.00" in found.verdict) == (True, True)


def test_one_strategy_in_two_spellings_is_one():
    assert not progression(
        series(years=range(4), strategy="SITA Fast") + series(0, range(4, 8), 1, strategy="sita-fast")
    ).notices


def test_tests_of_one_day_share_its_shift_and_count_as_one_visit():
    def visits(seed):
        rng = np.random.default_rng(seed)
        days = series(-0.06, range(5), seed)
        return [day._replace(threshold=day.threshold + rng.normal(0, 0.3, 54)) for day in days for _ in range(2)]

    assert np.mean([progression(visits(seed)).worsening for seed in range(80)]) <= 0.1


def test_a_copy_counts_once():
    tests = series(-0.2, range(5))
    once, twice = progression(tests), progression(tests + tests)
    assert (twice.tests, twice.p_value, twice.poplr_p) == (5, once.p_value, once.poplr_p)
    assert "5 tests (a copy of another test)" in twice.notices[0]


def test_points_that_lag_behind_an_improving_field_are_not_getting_worse():
    assert progression(series(np.where(STEP, 0.2, 1.5), sd=0.3)).worsening is False


def test_change_from_baseline_says_when_it_cannot_tell():
    blind = [test._replace(threshold=test.threshold - 22) for test in series()]
    said = [str(progression(tests).change) for tests in (series(sd=0.5), series(years=range(3)), blind)]
    assert said == ["no confirmed change", "needs a fourth test", "too damaged to judge"]


@pytest.mark.parametrize("years", [[0], [0, 1], [0, 1, 2], [0, 0, 1, 1, 2, 2], [0] * 5])
def test_too_few_tests_is_said_plainly(years):
    found = progression(series(-3, years))
    assert (found.worsening, found.as_json()["p_value"]) == (None, None)
    assert found.verdict.startswith("Too few tests")


def test_time_is_the_date_unless_all_are_the_same():
    tests = series(-1, sd=0)
    assert progression([test._replace(date=dt.date(2020, 1, 1)) for test in tests]).mean_slope == pytest.approx(-1)
    dated = [test._replace(date=dt.date(2000 + 2 * year, 1, 1)) for year, test in enumerate(tests)]
    assert progression(dated).mean_slope == pytest.approx(-0.5, abs=0.001)


def test_any_grid_with_gaps_and_a_floor_needs_no_norms():
    grid, rng = Grid("mine", [(x, y) for x in (-5, 0, 5) for y in (-4, 4)]), np.random.default_rng(0)
    tests = [
        Record(
            "",
            grid,
            np.array([-2, 30, 30, 30, 28 - 2 * year, 30.0]) + rng.normal(size=6) * [0, 1, 1, 1, 1, 1],
            age=60 + year,
        )
        for year in range(7)
    ]
    tests[2].threshold[1] = np.nan
    found = progression(tests)
    assert (found.worsening, found.as_json()["md_slope"], found.slope[0]) == (True, None, 0)


def test_two_eyes_are_not_one_series():
    with pytest.raises(InputError, match="2 eyes"):
        progression(series() + series(eye="OS"))
    with pytest.raises(InputError, match="no history for OD"):
        Exam("monitor", history=series(eye="OS"))


def test_a_cohort_is_ranked_and_its_worst_eye_is_drawn(wherenext):
    worse = series(-1.5 * STEP)
    worse[3] = worse[3]._replace(false_positive=0.4)
    found = wherenext.json("perimetry", "progression", write(series(), series(years=[0]), worse), "--reports=1")
    assert [(eye["id"], eye["tests"], "pdf" in eye) for eye in found["eyes"]] == [
        ("p2", 7, True),
        ("p0", 8, False),
        ("p1", 1, False),
    ]
    assert [row["id"] for row in csv.DictReader(Path(found["csv"]).read_text().splitlines())] == ["p2", "p0", "p1"]
    (page,) = pymupdf.open(found["eyes"][0]["pdf"])
    for words in ("getting worse", "Left out: low", "PoPLR", "not a medical device"):
        assert words in page.get_text()
        assert words.removesuffix(": low") in Path(found["eyes"][0]["report"]).read_text()


def test_monitor_gives_a_field_and_spends_more_where_change_is_suspected():
    history = series(-2 * STEP, range(4))
    first, later = examine(HILL, history=[], age=64), examine(HILL - 8 * STEP, history=history, age=64)
    flashes = np.bincount([flash.point for flash in later.presentations])
    assert flashes[STEP].mean() > 2 * flashes[~STEP].mean()
    assert (first.complete, len(first.presentations) < 200, indices(first).hemifield) == (
        True,
        True,
        "Within normal limits",
    )
    assert np.mean((HILL - later.threshold)[STEP]) == pytest.approx(8, abs=3)


def test_our_exams_are_judged_by_their_answers():
    results, cluster = [], (X <= -9) & (Y > 0) & (Y < 10)
    for year in range(7):
        results.append(examine(HILL - 2 * year * cluster, seed=year, history=results, age=60 + year))
    # Each reported field hides the loss, but for a trace that makes it a fall.
    blurred = [Record.of(field)._replace(threshold=HILL - 0.01 * year) for year, field in enumerate(results)]
    place = progression(blurred).places[0]
    assert cluster[list(place.points)].mean() > 0.7
    assert place.rate.low < -2 < place.rate.high < -1
    assert not progression([test._replace(exam=None) for test in blurred]).worsening


@pytest.mark.parametrize("strategy", ["standard", "monitor"])
def test_a_follow_ups_thresholds_rest_on_its_own_answers(strategy):
    follow_up, alone = examine(HILL - 7 * STEP, strategy, previous=HILL + 3), Exam(strategy, seed=0)
    alone.replay(follow_up.presentations)
    assert np.nanmean(abs(follow_up.threshold - alone.result(partial=True).threshold)) < 0.2


def test_a_history_of_one_test_is_previous():
    (test,) = series(years=[0])
    exams = [
        examine(HILL, "fast", **given)
        for given in ({"previous": test.threshold}, {"history": [test]}, {"previous": test})
    ]
    assert exams[0].presentations == exams[1].presentations == exams[2].presentations


def test_strategies_are_compared_on_simulated_series():
    found = compare_series([HILL], ["zest"], eyes=6, visits=6, observer=PATIENT)
    (row,) = found.table()
    assert (row["stable"] < 0.35, row["3 points at -2"] > 0.6, 200 < row["presentations"] < 330) == (True, True, True)
    assert "zest" in str(found)


def without_the_upper_half(tests, latest):
    return tests[:-latest] + [test._replace(threshold=test.threshold * (Y < 0)) for test in tests[-latest:]]


@pytest.mark.parametrize(("visits", "latest"), [(2, 1), (3, 1), (4, 2), (5, 1), (5, 2), (8, 1)])
def test_a_sudden_loss_is_never_met_with_reassurance(visits, latest):
    found = progression(without_the_upper_half(series(years=range(visits)), latest))
    assert len(found.deep_loss) == 26
    assert found.worsening or re.match("The latest test has lost (28|29) dB at 26 points", found.verdict)
    assert progression(series(years=range(visits))).deep_loss == ()


def test_a_cohort_ranks_a_sudden_loss_among_the_eyes_to_act_on(wherenext):
    path = write(series(-0.1), without_the_upper_half(series(years=range(3)), 1))
    assert "new loss" in wherenext("perimetry", "progression", path, "--reports=0", "--out=ranked")
    first, _ = csv.DictReader(Path("ranked/progression.csv").read_text().splitlines())
    assert (first["id"], first["deep_loss_points"]) == ("p1", "26")


def test_a_verdict_says_if_it_leaves_out_the_latest_tests():
    late = series(years=range(5)) + series(years=range(5, 8), fixation_losses=0.3)
    assert "The verdict is out of date: it leaves out the latest 3 tests." in progression(late).notices
    early = series(years=range(3), fixation_losses=0.3) + series(years=range(3, 9))
    assert "out of date" not in repr(progression(early + early[-1:]))


def test_a_date_that_the_ages_contradict_is_left_out_and_hides_no_decline():
    tests = [test._replace(date=dt.date(2015 + year, 3, 15)) for year, test in enumerate(series(-1))]
    found = progression([tests[0]._replace(date=dt.date(2025, 3, 15)), *tests[1:]])
    assert found.worsening
    assert list(found.left_out.values()) == ["its date, 2025-03-15, doesn't fit its age"]
    two_people = [test._replace(age=test.age + 20 * (year % 2)) for year, test in enumerate(tests)]
    assert "as if of two people" in repr(progression(two_people))
    for ages in ([60] * 8, [min(86 + year, 90) for year in range(8)]):
        assert not progression([test._replace(age=age) for test, age in zip(tests, ages, strict=True)]).left_out


def test_a_column_that_names_the_device_keeps_a_move_to_another_from_looking_like_a_decline(wherenext):
    rows = [
        f"p,OD,{test.age},{'Headset' if year > 3 else 'HFA3'}," + ",".join(map(str, test.threshold - 3 * (year > 3)))
        for year, test in enumerate(series())
    ]
    Path("moved.csv").write_text("\n".join(["id,eye,age,Perimeter," + ",".join(f"l{n + 1}" for n in range(54)), *rows]))
    wherenext("perimetry", "convert", "moved.csv", "--out=converted.csv")
    for path in ("moved.csv", "converted.csv"):
        found = progression(read_fields(path))
        assert not found.worsening
        assert "(HFA3, Headset)" in repr(found)


def test_an_end_stage_eye_is_given_the_rate_of_the_points_that_see():
    island = np.hypot(X, Y) < 5
    tests = [test._replace(threshold=island * (28.0 - 3 * year)) for year, test in enumerate(series())]
    assert "at the 4 points that could see, by -3.0" in progression(tests).verdict
