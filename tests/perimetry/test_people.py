"""Real people's answers, response times, attention, and whether an exam can be trusted."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wherenext import InputError
from wherenext.perimetry import GRID_24_2, Exam, Grid, Observer, Replay, Status, Zest, compare, indices, read_fields

X, Y = np.array(GRID_24_2.points).T
HILL = (33 - 0.25 * np.hypot(X, Y)).round()
CLINIC, STEEP = Observer(), Observer(0.02, 0.03, spread=0.6)


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("wherenext.study.intervals.RESAMPLES", 20)


def examine(exam, respond):
    """`respond` takes the stimulus and its number from 0, and gives the arguments of `tell`."""
    for number, stimulus in enumerate(iter(exam.ask, None)):
        exam.tell(**respond(stimulus, number))
    return exam.result()


def patient(away=(), seed=0, observer=CLINIC):
    rng, truth = np.random.default_rng(seed), np.where((X == 15) & (abs(Y) == 3), -99, HILL)
    return lambda flash, number: {
        "seen": rng.random() < observer.p_seen(truth[flash.point], flash.db) and number not in away
    }


def on_healthy_eyes(observer, count=24):
    truth = HILL + np.random.default_rng(0).normal(0, 1.3, (count, 54)).round()
    return compare(truth, ["standard"], observer=observer, defects=0).table()[0]


def timed(clock):
    """A steep patient whose press takes `clock(usual time, rng)`."""
    rng = np.random.default_rng(0)

    def observer(trial):
        usual = 560 * np.exp(0.05 * max(trial.db - trial.threshold, -5) + rng.normal(0, 0.12))
        return STEEP.p_seen(trial.threshold, trial.db), clock(usual, rng)

    return observer


def price(row):
    return row["mse"] + 0.7 * row["presentations"] / 52


@pytest.fixture(scope="module")
def untimed():
    return price(on_healthy_eyes(STEEP))


@pytest.mark.parametrize("clock", [lambda ms, _: ms, lambda ms, _: ms + 300], ids=["true", "delayed"])
def test_response_times_help_whatever_the_patients_baseline(untimed, clock):
    assert price(on_healthy_eyes(timed(clock))) < 0.95 * untimed


@pytest.mark.parametrize(
    "clock",
    [lambda *_: 450, lambda *_: 0, lambda ms, _: ms / 1000, lambda _, rng: rng.uniform(100, 1500)],
    ids=["constant", "zero", "in seconds", "unrelated"],
)
def test_times_that_mean_nothing_do_no_harm(untimed, clock):
    row = on_healthy_eyes(timed(clock))
    assert price(row) < 1.1 * untimed
    assert row["flagged"] < 0.1


def test_a_press_that_is_too_early_is_a_false_positive():
    def early_in_a_blind_quadrant(flash, number):
        blind = X[flash.point] < 0 < Y[flash.point]
        seen = rng.random() < 0.3 if blind else flash.db <= HILL[flash.point]
        return {"seen": seen, "response_ms": 90 if blind else 450}

    rng = np.random.default_rng(0)
    field = examine(Exam(seed=0), early_in_a_blind_quadrant)
    assert field.threshold[(X < 0) & (Y > 0)].mean() < 5
    assert (field.reliable, field.false_positive_rate > 0.15) == (False, True)


@pytest.mark.parametrize("age", [None, 30, 75])
@pytest.mark.parametrize("seed", range(3))
def test_a_script_with_one_threshold_reads_within_a_db_of_it(age, seed):
    field = examine(Exam(seed=seed, age=age), lambda flash, _: {"seen": flash.db <= 28})
    assert np.nanmean(field.threshold) == pytest.approx(28, abs=1)


@pytest.mark.parametrize("start", [0, 10, 45, 80])
def test_a_spell_of_inattention_is_noticed_and_retested(start):
    exam, respond, statuses = Exam(seed=1, age=55), patient(range(start, start + 20), observer=STEEP), set()
    field = examine(exam, lambda *flash: statuses.add(exam.status) or respond(*flash))
    assert np.nanmax(abs(field.threshold - HILL)) < 6
    assert (field.complete, field.status) == (True, Status.OK)
    assert Status.NO_ANSWERS in statuses or not start


@pytest.mark.parametrize("strategy", ["fast", "standard", "zest", "full-threshold", "rlperi"])
@pytest.mark.parametrize("works_for", [0, 2, 8, 40])
def test_a_button_that_fails_never_passes(strategy, works_for):
    exam = Exam(strategy, seed=0, age=60, fixation_checks=10)
    field = examine(exam, patient(range(works_for, 1000), observer=Observer(0, 0)))
    notices = " ".join(indices(field).notices)
    assert (field.reliable is True, field.status) == (False, Status.NO_ANSWERS)
    assert {0: "Nothing was seen", 2: "Next to nothing was seen"}.get(works_for, "stopped answering") in notices
    assert (field.false_positive_rate or 0) < 0.12
    assert "Severe loss" not in notices


def test_a_patient_who_stops_answering_ends_the_exam_and_gets_no_indices():
    field = examine(Exam(seed=0, age=60), patient(range(30, 1000)))
    assert (field.reliable, field.complete, len(field.presentations) < 80) == (False, False, True)
    assert indices(field).md is None
    assert indices(field).notices[0].startswith("The patient stopped answering")


@pytest.mark.parametrize("strategy", ["standard", "zest"])
def test_a_blind_eye_gets_its_field_and_tunnel_vision_is_not_taken_for_stopping(strategy):
    blind = examine(Exam(strategy, seed=0), lambda *_: {"seen": False})
    assert (np.nanmax(blind.threshold) < 2, blind.complete, blind.reliable) == (True, True, None)
    tunnel = examine(
        Exam(strategy, seed=0), lambda flash, _: {"seen": flash.db < 28 and np.hypot(flash.x, flash.y) < 13}
    )
    assert (tunnel.complete, tunnel.reliable is False) == (True, False)
    assert np.nanmax(tunnel.threshold[np.hypot(X, Y) > 13]) < 5


@pytest.mark.parametrize("strategy", ["standard", "zest"])
def test_an_exam_whose_catch_trials_were_all_spoilt_never_passes(strategy):
    def spoiling(spoilt):
        respond = patient(observer=Observer(0, 0))
        exam = Exam(strategy, seed=0, fixation_checks=10)
        return examine(exam, lambda flash, number: respond(flash, number) | {"void": spoilt(flash)}).reliable

    assert spoiling(lambda flash: flash.point == 34) is None
    if strategy == "standard":
        assert (spoiling(lambda flash: flash.db == 40), spoiling(lambda flash: False)) == (None, True)


@pytest.mark.parametrize(
    ("observer", "least", "most"), [(CLINIC, 0.85, 1), (Observer(0.2, 0.01), 0, 0.15), (Observer(0.03, 0.3), 0, 0.15)]
)
def test_only_good_patients_are_confirmed_reliable(observer, least, most):
    assert least <= on_healthy_eyes(observer, count=60)["reliable"] <= most


@pytest.mark.parametrize(("strategy", "share"), [("standard", 0.5), ("zest", 0.7)])
def test_pressing_at_random_shows_while_the_exam_goes_on(strategy, share):
    exam, rng, statuses = Exam(strategy, seed=1, cap=400), np.random.default_rng(1), set()
    field = examine(
        exam, lambda _, number: (number % 20 or statuses.add(exam.status), {"seen": rng.random() < share})[1]
    )
    assert (field.reliable, Status.PRESSING_AT_RANDOM in statuses) == (False, True)


@pytest.mark.parametrize("strategy", ["zest", "full-threshold", "four-two"])
def test_a_good_patient_is_not_flagged_under_a_reference_procedure(strategy):
    fields = [examine(Exam(strategy, seed=seed), patient(seed=seed)) for seed in range(8)]
    assert not any(field.reliable is False or field.status != Status.OK for field in fields)


def test_a_patient_who_stops_under_zest_gets_no_diagnosis():
    field = examine(Exam("zest", seed=0, age=60), patient(range(150, 1000)))
    assert (field.complete, field.reliable, indices(field).hemifield) == (False, False, None)


def test_an_object_cannot_pass_for_a_shipped_strategy():
    assert Exam(Zest(stop_value=4)).result(partial=True).strategy == "Zest (custom)"


@settings(max_examples=12)
@given(
    flashes=st.integers(62, 130),
    checks=st.sampled_from([0, 10]),
    depth=st.sampled_from([0, 14, 40]),
    spoilt=st.sampled_from([0, 0.1]),
    strategy=st.sampled_from(["fast", "precise"]),
)
def test_a_time_budget_tests_every_point_and_never_overruns(flashes, checks, depth, spoilt, strategy):
    truth, rng = (HILL - depth * (Y > 0)).clip(min=0), np.random.default_rng(0)
    exam = Exam(strategy, seed=0, minutes=flashes * 1.5 / 60, pace=1.5, fixation_checks=checks)

    def respond(flash, _):
        return {"seen": rng.random() < CLINIC.p_seen(truth[flash.point], flash.db), "void": rng.random() < spoilt}

    field = examine(exam, respond)
    assert len(field.presentations) <= flashes
    answered = {flash.point for flash in field.presentations if flash.seen is not None}
    assert field.complete == (answered >= set(GRID_24_2.tested))
    assert field.complete or (spoilt and flashes < 75)


@pytest.mark.parametrize(("name", "points"), [("10-2", 68), ("30-2", 76), ("24-2C", 64), ("g", 59)])
def test_a_named_grid_needs_no_training(name, points):
    def truth(x, y):
        return np.where((x < 0) & (y > 0), 8, 32 - 0.22 * np.hypot(x, y))

    field = examine(Exam(grid=name, seed=0), lambda flash, _: {"seen": flash.db < truth(flash.x, flash.y)})
    assert len(field.threshold) == points
    assert np.nanmean((field.threshold - truth(*np.array(field.grid.points).T)) ** 2) < 4


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(-80, 80), st.integers(-60, 60)), min_size=2, max_size=12, unique=True))
def test_any_points_are_measured(points):
    field = examine(Exam(grid=Grid("mine", points), seed=0), lambda flash, _: {"seen": flash.db <= 24})
    assert field.threshold == pytest.approx([24.5] * len(points), abs=4.5)


def test_the_named_grids_are_visualfields(shared):
    table = np.genfromtxt(shared / "perimetry/grids.csv", delimiter=",", names=True, dtype=None, encoding="utf-8")
    for name in ("24-2", "10-2", "30-2", "24-2C", "G1"):
        rows, grid = table[table["grid"] == name], Exam(grid=name).result(partial=True).grid
        assert list(grid.points) == list(zip(rows["x"], rows["y"], strict=True))
        assert list(grid.blind_spot) == np.flatnonzero(rows["blind_spot"]).tolist()


def write_trials(path="trials.csv"):
    """Person A sees 3 in 4 at -2 dB in 400 ms, and 1 in 4 at +2 dB in 600 ms. Person B sees nothing."""
    rows = [
        f"A,1,{db},{int(seen)},{ms if seen else ''}"
        for db, ms, n in ((-2, 400, 3), (2, 600, 1))
        for seen in np.arange(4) < n
    ]
    Path(path).write_text("\n".join(["person,location,distance_db,seen,response_ms", *rows, *["B,1,0,0,"] * 2]))
    return path


@pytest.mark.parametrize(
    ("threshold", "db", "share", "times"),
    [
        (32, 30, 0.75, {400}),
        (32, 33, 0.375, {600}),
        (32, 20, 0.98, {400}),
        (32, 35, 0.135, None),
        (10, 15, 0.26, {600}),
    ],
)
def test_a_replay_follows_the_persons_own_answers(threshold, db, share, times):
    """At 10 dB Henson's SD is 6, which is 2.59 times that at 30 dB, so 5 dB there is as 1.93 dB."""
    answers = []

    class Repeat:
        def start(self, settings):
            pass

        def select(self):
            return 0, db

        def update(self, location, db, seen, response_ms):
            answers.append(response_ms)

        def estimate(self):
            return [0, 0]

    pair = Grid("pair", [(3, 3), (9, 9)])
    compare([[threshold] * 2] * 3, [Repeat()], observer=Replay(write_trials(), ["A"]), grid=pair, defects=0)
    pressed = [ms for ms in answers if ms is not None]
    assert len(pressed) / 3000 == pytest.approx(share, abs=0.025)
    assert set(pressed) == times if times else 100 <= min(pressed) < 200 < 1400 < max(pressed) <= 1500


def test_the_command_replays_trials_and_names_what_is_wrong_with_them(wherenext):
    command = "perimetry", "compare", "--limit=2", "--defects=0", "--strategy=zest", "--trials", write_trials()
    assert wherenext.json(*command, "--person=A")["observer"] == "person A of trials.csv, replayed"
    assert "no person is called 'C'" in wherenext.refusal(*command, "--person=C")
    assert "either --observer" in wherenext.refusal(*command, "--observer=people")
    assert "can't be replaced" in wherenext.refusal(*command, "--false-positive=0.1")
    Path("trials.csv").write_text("person,location,distance_db,seen\nA,1,0,1\nA,1,1,maybe\n")
    with pytest.raises(InputError, match="row 3, column seen"):
        Replay("trials.csv")


def test_the_retest_sd_is_that_of_one_exams_md():
    class Noisy:
        def start(self, settings):
            self.shift = settings.rng.normal(0, 0.5)

        select = update = lambda *_: None

        def estimate(self):
            return np.full(52, 29 + self.shift)

    assert compare([HILL], [Noisy()], defects=600).table()[0]["retest_sd"] == pytest.approx(0.5, abs=0.07)


def test_a_shipped_strategy_is_judged_by_its_own_limits(wherenext):
    command = "perimetry", "exam", "--observer=people", "--age=60", "--seed=1", "--minutes=3"
    path = wherenext.json(*command)["exam"]
    assert '"response_ms":4' in Path(path).read_text()
    assert (
        "in simulated standard exams"
        in Path(wherenext.json("perimetry", "report", path)["results"][0]["report"]).read_text()
    )
    (test,) = read_fields(path)
    other_weights, unnamed = test._replace(weights_sha256="0"), test._replace(strategy="")
    assert indices(test).psd != indices(other_weights).psd == indices(unnamed).psd


def test_standard_holds_up_on_a_person_that_it_was_not_fitted_to(shared):
    eyes = read_fields(shared / "perimetry/uwhvf-validation.csv")[::5]
    person = Replay(shared / "perimetry/human-trials.csv", [8])
    ours, zest = compare(eyes, ["standard", "zest"], observer=person, defects=0).table()
    assert ours["presentations"] < 0.55 * zest["presentations"]
    assert ours["mse"] < 1.25 * zest["mse"]
    assert 0.88 < ours["coverage"] < 0.96
