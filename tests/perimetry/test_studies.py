"""A study's own strategy, observer and data, through the public names alone."""

import io
import math
import random
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from wherenext import InputError
from wherenext.perimetry import (
    GRID_10_2,
    GRID_24_2,
    STOP,
    Exam,
    Grid,
    Likelihood,
    Observer,
    Strategy,
    Zest,
    check_strategy,
    compare,
    indices,
    read_fields,
)

SAMPLES = Path(__file__).parents[1] / "samples"
EYES = SAMPLES / "perimetry/eyes.csv"
PAIR = Grid("pair", [(-3, 3), (3, 3)])


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("wherenext.study.intervals.RESAMPLES", 20)


class Bisection:
    """Its state is made in `__init__` on purpose: exams must not share it."""

    def __init__(self):
        self.ends = []

    def start(self, settings):
        self.ends += [[settings.brightest - 1, settings.dimmest + 1] for _ in range(settings.grid.size)]

    def select(self):
        return next(((at, (low + high) // 2) for at, (low, high) in enumerate(self.ends) if high - low > 1), None)

    def update(self, location, db, seen):
        self.ends[location][not seen] = db

    def estimate(self):
        return [max(low, 0) for low, _ in self.ends]


def finish(exam, sees):
    while (stimulus := exam.ask()) is not None:
        exam.tell(sees(stimulus))
    return exam.result()


def flawless(trial):
    return trial.db <= trial.threshold


@given(truth=st.lists(st.integers(0, 40), min_size=2, max_size=2))
def test_a_plain_object_gives_an_exam(truth):
    field = finish(Exam(Bisection(), grid=PAIR), lambda flash: flash.db <= truth[flash.point])
    assert (field.threshold.tolist(), field.strategy, field.complete) == (truth, "Bisection", True)
    assert np.isnan([field.low, field.high]).all()


def test_a_plain_object_and_a_function_go_into_a_comparison():
    tests = read_fields(EYES)
    comparison = compare(tests, ["four-two", Bisection()], observer=flawless)
    table = pd.DataFrame(comparison.table()).set_index("strategy")
    assert table.loc["Bisection", ["mse", "mse_high", "small_defects", "wrongly_found"]].tolist() == [0, 0, 1, 0]
    assert 52 * 5 <= table.presentations["Bisection"] <= 52 * 6
    assert np.isnan(table.coverage["Bisection"])
    assert table.mse["four-two"] > 0
    assert "Observer: flawless." in str(comparison)
    assert "Bisection" in comparison.html()

    exams, points = pd.DataFrame(comparison.exams()), pd.DataFrame(comparison.points())
    assert exams.groupby("strategy").mse.mean().to_dict() == pytest.approx(table.mse.to_dict())
    third = points.query("strategy == 'Bisection' and id == 'synthetic-3'")
    assert third.threshold.tolist() == tests[2].threshold[third.point].tolist()
    assert list(zip(third.x, third.y, strict=True)) == [GRID_24_2.points[point] for point in third.point]


def test_a_function_that_is_an_observers_curve_gives_that_observers_figures(wherenext):
    def curve(trial):
        sd = min(6, np.exp(3.27 - 0.081 * trial.threshold))
        return 0.03 + 0.96 * (1 + math.erf((trial.threshold - trial.db) / sd / 2**0.5)) / 2

    (command,) = wherenext.json("perimetry", "compare", EYES, "--strategy=zest", "--seed=3")["results"]
    for observer in ("clinic", Observer(), curve):
        (row,) = compare(EYES, ["zest"], observer=observer, seed=3).table()
        assert (row["mse"], row["presentations"]) == pytest.approx((command["mse"], command["presentations"]))


def test_an_observer_knows_where_and_when_each_flash_falls():
    trials = []
    compare([[10, 30]], [Bisection()], observer=lambda trial: trials.append(trial) or flawless(trial), grid=PAIR)
    first = trials[:10]
    assert [trial.number for trial in first] == list(range(1, 11))
    assert {(trial.x, trial.y, trial.threshold, trial.field) for trial in first} == {(-3, 3, 10, 0), (3, 3, 30, 0)}


def test_every_exam_has_a_number_of_its_own_and_the_devices_range():
    trials = []
    compare(EYES, ["four-two"], observer=lambda trial: trials.append(trial) or flawless(trial), db_range=(10, 35))
    ages = {(trial.field, trial.id, trial.age) for trial in trials}
    assert len(ages) == len({trial.field for trial in trials}) > 12
    assert {trial.db for trial in trials} == set(range(10, 36))
    trials.clear()
    (row,) = compare(EYES, ["four-two"], observer=lambda trial: trials.append(trial) or 0.5, defects=0).table()
    assert {(trial.field, trial.id) for trial in trials} == {(n, f"synthetic-{n + 1}") for n in range(12)}
    assert np.isnan(row["small_defects"])


def test_a_strategy_that_asks_for_response_times_gets_them():
    times = set()

    def update(self, location, db, seen, response_ms):
        times.add((seen, response_ms))
        Bisection.update(self, location, db, seen)

    compare([[10, 30]], [with_fault(update=update)], observer=lambda trial: (flawless(trial), 412), grid=PAIR)
    assert times == {(True, 412), (False, None)}


class Sweep:
    """A batch strategy that keeps its state on itself, and gives no interval."""

    def start_batch(self, settings):
        self.size, self.seen = settings.grid.size, np.zeros((len(settings.keys), settings.grid.size))
        return self

    def select(self, exams, flashes):
        return np.full(len(exams), flashes if flashes < self.size else STOP), np.full(len(exams), 20.0)

    def update(self, exams, location, db, seen, response_ms):
        self.seen[exams, location] = seen

    def skip(self, exams, location, db):
        pass

    def estimate(self, exams):
        return 10 + 20 * self.seen[exams]


def test_exams_never_share_a_batch_strategys_state():
    sweep = Sweep()
    one, other = Exam(sweep, grid=PAIR), Exam(sweep, grid=PAIR)
    assert finish(one, lambda flash: True).threshold.tolist() == [30, 30]
    assert other.result(partial=True).threshold.tolist() == [10, 10]
    assert compare([[10, 30]], [sweep], observer=flawless, grid=PAIR).table()[0]["mse"] == 0


def test_the_patient_and_the_assumed_likelihood_are_set_apart():
    def presentations(**options):
        return compare(EYES, ["zest"], observer=Observer(0, 0, sd=3), **options).table()[0]["presentations"]

    assert presentations(assume="ideal") < 0.6 * presentations() < 0.6 * presentations(assume=Likelihood(0.1, 0.1, 4))


@pytest.mark.parametrize("likelihood", [Likelihood(0.1, 0.2, 2), lambda t, db: 0.1 + 0.7 * norm.sf(db, t, 2)])
def test_zest_takes_a_prior_a_likelihood_and_a_stopping_rule(likelihood):
    levels = np.arange(-5, 46)
    priors = norm.pdf(levels, [[12], [31]], 6)
    zest = Zest(prior=priors, likelihood=likelihood, domain=(-5, 45), stop="count", stop_value=1)
    field = finish(Exam(zest, grid=PAIR), lambda flash: True)
    assert sorted((flash.point, flash.db) for flash in field.presentations) == [(0, 12), (1, 31)]
    posterior = priors * (0.1 + 0.7 * norm.sf([[12], [31]], levels, 2))
    assert field.threshold == pytest.approx(posterior @ levels / posterior.sum(axis=1))
    shares = posterior.cumsum(axis=1) / posterior.sum(axis=1, keepdims=True)
    assert field.high == pytest.approx([np.interp(0.95, own, levels + 0.5) for own in shares])
    assert (
        len(finish(Exam(Zest(stop="count", stop_value=15), grid=PAIR), lambda flash: flash.db < 20).presentations) == 30
    )


def test_zest_with_no_arguments_is_the_one_called_zest():
    one, other = compare(EYES, {"mine": Zest(), "zest": "zest"}).table()
    assert (one["strategy"], one["mse"]) == ("mine", other["mse"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"choice": "average"}, "one of mean, median, mode"),
        ({"stop": "S"}, "one of sd, entropy"),
        ({"stop_value": -1}, "stop_value must be"),
        ({"max_presentations": 0}, "max_presentations must be"),
        ({"domain": (-5, 45)}, "give a prior"),
        ({"domain": (40, 0)}, "domain must be"),
        ({"stop": "count"}, "a whole stop_value"),
        ({"min_presentations": 12, "max_presentations": 11}, "min_presentations <= max"),
        ({"likelihood": lambda db, threshold: 1 / (1 + np.exp(db - threshold))}, r"are \(threshold, stimulus\)"),
        ({"prior": [1] * 40}, "41 weights"),
        ({"prior": [0] * 41}, "can't all be 0"),
        ({"likelihood": "clinic"}, "a Likelihood or a function"),
        ({"likelihood": lambda threshold, db: threshold - db}, "a chance from 0 to 1"),
    ],
)
def test_a_bad_zest_is_named(options, message):
    with pytest.raises(InputError, match=message):
        Exam(Zest(**options))


def with_fault(**methods):
    return type("Faulty", (Bisection,), methods)()


def test_a_sound_strategy_passes_the_contract_on_any_grid():
    assert isinstance(Bisection(), Strategy)
    assert check_strategy(Bisection()) is check_strategy(Bisection(), grid=GRID_10_2) is None


def moves_on_in_select(self):
    self.shown = getattr(self, "shown", 0) + 1
    return Bisection.select(self) if self.shown < 350 else None


def starts_with_shared_state(self, settings, shared=[]):  # noqa: B006
    shared[:] = [[settings.brightest - 1, settings.dimmest + 1] for _ in range(settings.grid.size)]
    self.ends = shared


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"select": lambda self: (0, 20)}, "still going after 1,000"),
        ({"estimate": lambda self: [25] * 52}, "RMS error"),
        ({"estimate": lambda self: [Bisection.estimate(self), [0] * 52, [1] * 52]}, "outside their own intervals"),
        ({"estimate": lambda self: [59] * 52}, "from -10 to 50"),
        ({"start": lambda self, _: self.ends.extend([-1, 41] for _ in range(52))}, "a whole dB from 15 to 26"),
        ({"select": lambda self, rng=random.Random(0): (rng.randrange(52), 20)}, "settings.rng"),  # noqa: B008
        ({"select": moves_on_in_select}, "every flash was spoilt"),
        ({"start": starts_with_shared_state}, "alone as among others"),
    ],
)
def test_the_contract_names_what_is_broken(methods, message):
    with pytest.raises(AssertionError, match=message):
        check_strategy(with_fault(**methods))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strategies": [Bisection]}, r"write Bisection\(\)"),
        ({"strategies": [object()]}, "lacks start, select, update, estimate"),
        ({"strategies": [Zest(), Zest()]}, "two strategies are called Zest"),
        ({"strategies": []}, "no strategies"),
        ({"strategies": ["rlperi"], "tests": [[30, 30]], "grid": PAIR}, "for the 24-2 grid, not the pair"),
        ({"strategies": [with_fault(select=lambda self: (52, 20))]}, "a location from 0 to 51"),
        ({"strategies": [with_fault(select=lambda self: (-1, 20))]}, "a location from 0 to 51"),
        ({"strategies": [with_fault(select=lambda self: (0, 20.5))]}, "a whole dB"),
        ({"strategies": [with_fault(estimate=lambda self: [30] * 54)]}, "must give 52"),
        ({"strategies": [with_fault(__init__=lambda self: setattr(self, "lock", threading.Lock()))]}, "own copy"),
        ({"observer": lambda threshold, db: True}, "one argument, a Trial"),
        ({"observer": lambda trial: None}, "it gave None"),
        ({"observer": lambda trial: 95}, "a chance from 0 to 1"),
        ({"observer": Likelihood()}, "an Observer"),
        ({"tests": []}, "there are no fields"),
        ({"tests": [[30] * 52]}, "rows of 54 thresholds"),
        ({"tests": [[300] * 54]}, "from -10 to 50"),
        ({"defects": -1}, "defects must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_a_bad_comparison_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        compare(**{"tests": [[30] * 54], "strategies": ["zest"]} | arguments)


def test_a_strategy_that_never_stops_or_leaves_gaps_is_not_scored_in_silence():
    idle = with_fault(select=lambda self: (0, 20), estimate=lambda self: [30, np.nan])
    comparison = compare([[30, 30]], [idle], grid=PAIR)
    assert "did not finish 1 of its exams" in comparison.table()[0]["notices"]
    assert "no threshold for 1 points" in str(comparison)
    assert comparison.exams()[0]["complete"] is False


def test_tests_from_files_have_their_facts_and_all_their_points():
    columns = ",".join(f"l{number}" for number in range(1, 77))
    Path("clinic.csv").write_text(f"id,name,eye,date,age,{columns}\nP1,Zoe Quill,L,02/03/2024,61.5{',29' * 76}\n")
    (test,) = read_fields("clinic.csv", dates="dmy")
    assert (test.id, test.eye, str(test.date), test.age, test.name) == ("P1", "OS", "2024-03-02", 61.5, "")
    assert (test.grid.name, test.threshold.tolist()) == ("30-2", [29] * 76)
    assert pd.DataFrame([test.row()]).loc[0, ["id", "l76"]].tolist() == ["P1", 29]
    assert "the other 22 points have no norms" in indices(test).notices[-1]
    assert read_fields(Path("clinic.csv"), dates="dmy", keep_names=True)[0].name == "Zoe Quill"
    with pytest.raises(InputError, match=r"read_fields\(\*paths\)"):
        read_fields(["clinic.csv"])


def test_indices_are_those_of_the_report(wherenext):
    path = wherenext.json("perimetry", "exam", "--eye=OS", "--age=62", "--seed=1", "--db-range", 10, 40)["exam"]
    (printed,), (test,) = wherenext.json("perimetry", "report", path)["results"], read_fields(path)
    exam = Exam(eye="OS", age=62, seed=1, db_range=(10, 40), fixation_checks=10)
    exam.replay(
        pd.read_json(io.StringIO("".join(Path(path).read_text().splitlines(True)[1:-1])), lines=True).itertuples()
    )
    assert exam.ask() is None
    for summary, tolerance in ((indices(test), 0), (indices(exam.result()), 0.01)):
        found = [summary.md, summary.psd, summary.vfi, summary.hemifield]
        assert found == pytest.approx([printed[key] for key in ("md", "psd", "vfi", "hemifield")], abs=tolerance)
        assert "past the device's 10 to 40 dB" in summary.notices[0]
    assert list(indices(test).notices) == printed["notices"]


def test_indices_say_why_they_are_missing_and_take_an_age_and_norms():
    field = finish(Exam("four-two", seed=0), lambda flash: flash.db <= 24)
    assert (indices(field).md, indices(field).notices) == (None, ("No deviations: the age is not stated.",))
    assert indices(field, age=30).md < indices(field, age=80).md < 0
    rng, (template, *_) = np.random.default_rng(0), read_fields(EYES)
    healthy = [template._replace(id=str(age), age=age, threshold=rng.normal(20, 1, 54)) for age in range(30, 90)]
    assert indices(field, age=60, norms=healthy).md == pytest.approx(np.nanmean(field.threshold) - 20, abs=0.1)
    with pytest.raises(InputError, match="an exam's result or a test"):
        indices(field.threshold)


def test_a_field_is_a_table():
    field = finish(Exam("four-two", seed=0, eye="OS"), lambda flash: flash.db <= 24)
    points, flashes = pd.DataFrame(field.table()), pd.DataFrame(field.presentations)
    np.testing.assert_array_equal(points.threshold, field.threshold)
    assert points.query("presentations > 0").presentations.tolist() == flashes.groupby("point").size().tolist()
