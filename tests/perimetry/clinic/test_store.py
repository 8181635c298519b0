"""The server's database: histories, erasing, damage, and the files of the last release."""

import json
import resource
import shutil
import sqlite3
import stat
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from wherenext.perimetry import Exam
from wherenext.perimetry.clinic.server.app import application
from wherenext.perimetry.clinic.server.clinic import Clinic
from wherenext.perimetry.clinic.server.guard import Token
from wherenext.perimetry.clinic.server.store import Store
from wherenext.perimetry.strategies.registry import BUILT_IN

SAMPLES = Path(__file__).parents[2] / "samples"
DATABASE = Path("exams.sqlite")
NO_TOKEN = {"authorization": ""}


@contextmanager
def opened(most_open=200):
    with closing(Store(DATABASE)) as store:
        clinic, token = Clinic(store, {name: name for name in BUILT_IN}, most_open), Token.of(None)
        app = application(clinic, lambda job, *arguments: job(*arguments), token)
        client = TestClient(app, "http://127.0.0.1/api", headers={"authorization": f"Bearer {token.secret}"})
        client.clinic = clinic
        yield client


@pytest.fixture
def api():
    with opened() as client:
        yield client


def examine(api, answers=1000, threshold=26, **setup):
    return go_on(api, api.post("exams", json=setup).json()["id"], answers, threshold)


def go_on(api, exam, answers=1000, threshold=26):
    progress = api.clinic.progress(exam)
    while progress.flash and progress.answered < answers:
        progress = api.clinic.answer(exam, progress.flash.number, progress.flash.db <= threshold, None)
    return exam


def on_disk():
    """Through another process, as closing a file of the database would drop this one's locks on it."""
    return subprocess.run(["cat", *Path().glob("exams.sqlite*")], capture_output=True, check=True).stdout


def change(statement, *values):
    with closing(sqlite3.connect(DATABASE)) as database, database:
        database.execute(statement, values)


def earlier(api, exam):
    return json.loads(api.get(f"exams/{exam}/exam.jsonl").text.partition("\n")[0])["setup"]["earlier"]


def thresholds(api, exam):
    return api.get(f"exams/{exam}/result").json()["threshold"]


QUICK = {"strategy": "fast", "minutes": 1.5, "patient": "Ann"}


def test_a_follow_up_gets_its_own_eyes_history_and_only_with_the_token_or_the_ids(api):
    first = examine(api, **QUICK)
    others = {
        "another patient": examine(api, **QUICK | {"patient": "Bob"}),
        "other eye": examine(api, **QUICK, eye="OS"),
        "another size": examine(api, **QUICK, size="V"),
        "a demonstration": examine(api, **QUICK, demonstration=True),
        "isn't over": examine(api, 3, **QUICK),
        "no such exam": "0" * 32,
    }

    def start(headers=None, **more):
        return api.post("exams", json={"patient": " ANN", "strategy": "monitor", "seed": 1} | more, headers=headers)

    followed, named = start().json(), start(NO_TOKEN, history=[first, first]).json()
    assert [own["threshold"] for own in earlier(api, followed["id"])] == [thresholds(api, first)]
    assert earlier(api, named["id"]) == earlier(api, followed["id"])
    history = api.clinic.transcript(first).record("")
    assert followed["stimulus"]["db"] == Exam("monitor", seed=1, history=[history]).ask().db
    for reply in (start(NO_TOKEN), start(history=[]), start(grid="10-2"), start(previous=thresholds(api, first))):
        assert earlier(api, reply.json()["id"]) == []
    files = [api.get(f"exams/{exam}/exam.jsonl", headers=NO_TOKEN) for exam in (followed["id"], named["id"], first)]
    assert [reply.status_code for reply in files] == [401, 200, 200]
    assert start({"authorization": "Bearer stale"}).status_code == 401
    for cause, exam in others.items():
        reply = start(history=[first, exam])
        assert (reply.status_code, reply.json()["error"][:9], cause in reply.json()["error"]) == (
            422,
            "history.1",
            True,
        )


def test_erasing_an_exam_erases_the_copies_of_it(api):
    first, second, third = (examine(api, threshold=db, **QUICK) for db in (28, 24, 20))
    last, traces = examine(api, 5, **QUICK), {exam: thresholds(api, exam) for exam in (first, second, third)}
    refused = api.delete(f"exams/{second}")
    assert (refused.status_code, last in refused.text, thresholds(api, second)) == (409, False, traces[second])
    assert not any(map(str.isdigit, refused.text))  # the later visit's time is not for whoever has this id
    go_on(api, last, threshold=20)
    result, left = thresholds(api, last), [first, second, third]
    for exam in (first, third):
        trace = json.dumps(traces[exam], separators=(",", ":")).encode()
        assert trace in on_disk()
        assert api.delete(f"exams/{exam}").status_code == 204
        left.remove(exam)
        assert [own["threshold"] for own in earlier(api, last)] == [traces[own] for own in left]
        assert trace not in on_disk()
    assert thresholds(api, last) == result


def test_an_eyes_progression_is_that_of_its_stored_exams(api):
    exams = [examine(api, threshold=30 - 2 * year, age=60 + year, seed=year, **QUICK) for year in range(5)]
    examine(api, 3, **QUICK)
    found = api.get("progression?patient=ann&eye=OD").json()
    assert (found["tests"], found["p_value"] < 0.05, -2.5 < found["mean_slope"] < -1.3) == (5, True, True)
    assert api.get("progression?patient=ann&eye=OD", headers=NO_TOKEN).status_code == 401
    assert api.get("progression?patient=ann&eye=OS").status_code == 404
    assert api.get("progression?patient=&eye=OD").status_code == 422

    examine(api, **QUICK, demonstration=True)
    assert "'24-2, demonstration' or '24-2'" in api.get("progression?patient=ann&eye=OD").json()["error"]
    change("UPDATE entries SET entry = 'junk' WHERE exam = ?", exams[0])
    for count, number in enumerate((9, 2**31, 0), start=1):
        change("UPDATE lines SET line = 'junk' WHERE number = ? AND exam = ?", number, exams[count])
        assert api.get(f"exams/{exams[count]}/details").json()["damaged"] is True
    found = api.get("progression?patient=ann&eye=OD&series=24-2").json()
    assert (found["tests"], found["notices"][-1]) == (2, "Left out: 3 tests (damaged).")
    assert history_counts(api, examine(api, 0, **QUICK)) == (2, 3)


def history_counts(api, exam):
    details = api.get(f"exams/{exam}/details").json()
    assert len(earlier(api, exam)) == details["history_used"]
    return details["history_used"], details["history_left_out"]


def test_an_unsound_exam_is_counted_but_takes_no_place_in_a_history(api, monkeypatch):
    monkeypatch.setattr("wherenext.perimetry.clinic.history.MOST_EARLIER", 1)
    sound = [examine(api, threshold=db, **QUICK) for db in (28, 24)]
    cut_short = examine(api, patient="Ann", cap=5)
    follow_up = examine(api, 0, **QUICK)
    assert [entry["complete"] for entry in api.get("exams").json()] == [None, False, True, True]
    assert history_counts(api, follow_up) == (1, 1)
    assert earlier(api, follow_up)[0]["threshold"] == thresholds(api, sound[-1])
    assert history_counts(api, examine(api, 0, **QUICK, history=[cut_short])) == (0, 1)
    assert api.delete(f"exams/{cut_short}").status_code == 204


def test_a_start_without_the_token_is_never_taken_for_one_with_it(api):
    examine(api, **QUICK)
    key = {"idempotency-key": "6f1c1d0e-52b7-4c1e-9a55-0d5a1c2b3e4f"}
    stranger, operator, again = (
        api.post("exams", json=QUICK, headers=key | more).json() for more in (NO_TOKEN, {}, {})
    )
    assert operator == again
    assert [history_counts(api, state["id"]) for state in (stranger, operator)] == [(0, 0), (1, 0)]


def test_an_answer_that_cannot_be_written_is_not_acknowledged_and_counts_once_when_it_can(api):
    whole, exam = (examine(api, answers, strategy="zest", cap=5, seed=1) for answers in (5, 4))
    answer = api.clinic.transcript(whole).answers[-1].model_dump(include={"number", "seen"})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path("exams.sqlite-wal").stat().st_size, limits[1]))
    try:
        full = api.post(f"exams/{exam}/answers", json=answer)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (full.status_code, api.get(f"exams/{exam}").json()["answered"]) == (503, 4)
    change("CREATE TRIGGER t BEFORE INSERT ON lines WHEN new.number > 5 BEGIN SELECT raise(FAIL, 'no room'); END")
    assert api.post(f"exams/{exam}/answers", json=answer).status_code == 503  # now only the result is refused
    change("DROP TRIGGER t")
    assert api.post(f"exams/{exam}/answers", json=answer).json()["answered"] == 5
    assert thresholds(api, exam) == thresholds(api, whole)


def test_an_idle_exam_gives_up_its_place_and_can_go_on(monkeypatch):
    monkeypatch.setattr("wherenext.perimetry.clinic.server.places._MOST_READ", 1)
    with opened(most_open=2) as api:
        idle = [examine(api, 3, strategy="zest") for _ in range(2)]
        assert api.post("exams", json={}).status_code == 429
        monkeypatch.setattr("wherenext.perimetry.clinic.server.places.IDLE_SECONDS", 0)
        assert [entry["id"] for entry in api.get("exams?open=true").json()] == idle[::-1]  # as after a restart
        monkeypatch.setattr("wherenext.perimetry.clinic.server.clinic.IN_PROGRESS_HOURS", 0)
        assert (api.get("exams?open=true").json(), api.post("exams", json={}).status_code) == ([], 201)
        assert [api.get(f"exams/{exam}").json()["answered"] for exam in idle] == [3, 3]
        assert [bool(api.clinic.places.get(exam)) for exam in idle] == [False, True]
        assert api.post(f"exams/{idle[0]}/answers", json={"number": 4, "seen": True}).json()["answered"] == 4


def test_an_erased_exam_leaves_no_trace_though_a_large_file_waits_until_no_exam_is_open(monkeypatch):
    monkeypatch.setattr("wherenext.perimetry.clinic.server.erasures.QUICK_TO_REWRITE", 0)

    def traces():
        return [exam.encode() in on_disk() for exam in exams]

    with opened() as api:
        exams = [examine(api, 5, strategy="zest", cap=6) for _ in range(3)]
        # In a busy file SQLite leaves stale copies of the rows that it moves between pages. These stand for them.
        with closing(sqlite3.connect(DATABASE)) as other:
            other.executescript("PRAGMA secure_delete = OFF; CREATE TABLE old AS SELECT * FROM lines; DROP TABLE old")
        assert api.delete(f"exams/{exams[0]}").status_code == 202
        api.clinic.finish_erasing()
        assert traces() == [True, True, True]
        for exam in exams[1:]:
            go_on(api, exam)
        api.clinic.finish_erasing()
        assert (traces(), api.delete(f"exams/{exams[0]}").status_code) == ([False, True, True], 404)
        assert api.delete(f"exams/{exams[1]}").status_code == 202
    assert traces() == [False, False, True]


def test_erasing_beside_a_reader_says_so_until_it_is_done_even_after_a_restart(monkeypatch):
    monkeypatch.setattr("wherenext.perimetry.clinic.server.database._PATIENCE_MS", 0)
    with opened() as api:
        exam, other = (examine(api, 5, strategy="zest", patient=name) for name in ("Erasmus", "Other"))
    with closing(sqlite3.connect(DATABASE)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM lines").fetchall()
        with pytest.warns(UserWarning, match="not whole without its -wal"), opened() as api:
            assert "another program" in api.delete(f"exams/{exam}").json()["notice"]
        with opened() as api:
            api.clinic.finish_erasing()
            assert (api.delete(f"exams/{exam}").status_code, b"Erasmus" in on_disk()) == (202, True)
            assert [entry["id"] for entry in api.get("exams").json()] == [other]
            assert api.post(f"exams/{other}/answers", json={"number": 6, "seen": True}).status_code == 200
            reader.rollback()
            api.clinic.finish_erasing()
            assert api.delete(f"exams/{exam}").status_code == 404
            assert (b"Erasmus" in on_disk(), exam.encode() in on_disk()) == (False, False)


@pytest.mark.parametrize("damage", ["UPDATE entries SET entry = 'junk'", "DELETE FROM entries"])
def test_a_damaged_entry_is_made_again_from_its_exam(damage):
    with opened() as api:
        examine(api, strategy="zest", cap=5, patient="Ann")
        before = [api.get(path).json() for path in ("exams", "patients")]
    change(damage)
    with opened() as api:
        assert [api.get(path).json() for path in ("exams", "patients")] == before


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE lines SET line = '{\"wherenext_exam\": 1' WHERE number = 0 AND exam = ?",
        "UPDATE lines SET line = CAST(x'ff00fe' AS TEXT) WHERE number = 0 AND exam = ?",
        "UPDATE lines SET line = x'ff' WHERE number = 3 AND exam = ?",
        "UPDATE lines SET line = 'junk' WHERE number > 1000 AND exam = ?",
    ],
)
@pytest.mark.parametrize("entry", ["UPDATE entries SET entry = entry", "DELETE FROM entries"])
def test_a_damaged_exam_stops_no_list_and_can_be_erased(damage, entry):
    with opened() as api:
        sound, damaged = (examine(api, strategy="zest", cap=5, patient=name) for name in "AB")
    change(damage, damaged)
    change(f"{entry} WHERE exam = ?", damaged)
    with opened() as api:
        assert {own["id"] for own in api.get("exams").json()} == {sound, damaged}
        assert "A" in [own["patient"] for own in api.get("patients").json()]
        reply = api.get(f"exams/{damaged}/result")
        assert (reply.status_code, "damaged" in reply.json()["error"]) == (409, True)
        assert {entry["id"]: entry["damaged"] for entry in api.get("exams").json()} == {sound: False, damaged: True}
        assert api.delete(f"exams/{damaged}").status_code == 204
        assert [own["id"] for own in api.get("exams").json()] == [sound]


@pytest.mark.parametrize("sample", ["exams.sqlite", "perimetry/unfinished.sqlite"])
def test_a_version_1_database_is_migrated_whole_and_made_private(sample):
    def contents():
        with closing(sqlite3.connect(DATABASE)) as database:
            return database.execute("PRAGMA user_version").fetchone()[0], database.execute(
                "SELECT * FROM lines"
            ).fetchall()

    shutil.copyfile(SAMPLES / sample, DATABASE)
    DATABASE.chmod(0o644)
    version, lines = contents()
    headings = {exam: json.loads(line) for exam, number, line in lines if number == 0}
    for _ in range(2):
        with opened() as api:
            listed = api.get("exams").json()
            assert {stat.S_IMODE(file.stat().st_mode) for file in Path().glob("exams.sqlite*")} == {0o600}
        assert len(listed) == len(headings) > 1
        for own in listed:
            numbers = [number for exam, number, _ in lines if exam == own["id"]]
            assert own["patient"] == headings[own["id"]]["setup"]["patient"]
            assert (own["finished"], own["damaged"]) == (max(numbers) > 1000, False)
            assert own["answered"] == len(numbers) - 1 - own["finished"]
    assert (version, contents()) == (1, (2, lines))


@pytest.mark.parametrize(("stored", "read"), [(True, None), (False, False)])
def test_a_version_1_exam_stays_flagged_or_else_serves_as_history(stored, read):
    shutil.copyfile(SAMPLES / "exams.sqlite", DATABASE)
    verdict = "json_set(line, '$.result.reliable', json(?), '$.result.complete', json('true'))"
    change(f"UPDATE lines SET line = {verdict} WHERE number > 1000", json.dumps(stored))
    change("UPDATE lines SET line = json_set(line, '$.setup.patient', 'Ann') WHERE number = 0")
    with opened() as api:
        (old,) = (entry for entry in api.get("exams").json() if entry["finished"])
        assert (old["reliable"], old["series"]) == (read, "24-2")
        assert api.get(f"exams/{old['id']}/result").json()["reliable"] is read
        follow_up = examine(api, 0, patient=old["patient"], eye=old["eye"])
        assert history_counts(api, follow_up) == ((1, 0) if stored else (0, 1))


@pytest.mark.parametrize(
    ("patient", "asks_again", "kept"), [("standard", False, None), ("standard", True, True), ("zest", False, True)]
)
def test_an_answer_that_crosses_an_upgrade_is_never_kept_against_another_flash(patient, asks_again, kept):
    shutil.copyfile(SAMPLES / "perimetry/unfinished.sqlite", DATABASE)
    with opened() as api:
        (exam,) = (entry["id"] for entry in api.get("exams", params={"patient": patient}).json())
        if asks_again:
            api.get(f"exams/{exam}")
        for number in (31, 31, 32):
            assert api.post(f"exams/{exam}/answers", json={"number": number, "seen": True}).json()["answered"] == number
        assert [answer.seen for answer in api.clinic.transcript(exam).answers[30:]] == [kept, True]
