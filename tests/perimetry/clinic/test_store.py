"""The server's database: histories, erasing, damage, and the files of the last release."""

import json
import shutil
import sqlite3
import stat
import subprocess
import time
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
def opened():
    with closing(Store(DATABASE)) as store:
        clinic, token = Clinic(store, {name: name for name in BUILT_IN}, most_open=200), Token.of(None)
        app = application(clinic, lambda job, *arguments: job(*arguments), token)
        client = TestClient(app, "http://127.0.0.1/api", headers={"authorization": f"Bearer {token.secret}"})
        client.clinic = clinic
        yield client


@pytest.fixture
def api():
    with opened() as client:
        yield client


def examine(api, answers=1000, threshold=26, **setup):
    exam = api.post("exams", json=setup).json()["id"]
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
    while (progress := api.clinic.progress(last)).flash:
        api.clinic.answer(last, progress.flash.number, progress.flash.db <= 20, None)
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
    change("UPDATE lines SET line = 'junk' WHERE number = 9 AND exam = ?", exams[2])
    found = api.get("progression?patient=ann&eye=OD&series=24-2").json()
    assert (found["tests"], found["notices"][-1]) == (4, "Left out: 1 test (damaged).")
    assert len(earlier(api, examine(api, 0, **QUICK))) == 4


def test_an_erased_exam_leaves_no_trace_though_a_large_file_waits_for_quiet(monkeypatch):
    monkeypatch.setattr("wherenext.perimetry.clinic.server.database._QUICK_TO_REWRITE", 0)
    monkeypatch.setattr("wherenext.perimetry.clinic.server.database._QUIET_SECONDS", 600)
    with opened() as api:
        exams = [examine(api, 5, strategy="zest") for _ in range(2)]
        # In a busy file SQLite leaves stale copies of the rows that it moves between pages. These stand for them.
        with closing(sqlite3.connect(DATABASE)) as other:
            other.executescript("PRAGMA secure_delete = OFF; CREATE TABLE old AS SELECT * FROM lines; DROP TABLE old")
        assert api.delete(f"exams/{exams[0]}").status_code == 202
        assert exams[0].encode() in on_disk()
    assert [exam.encode() in on_disk() for exam in exams] == [False, True]


def test_erasing_beside_a_reader_says_so_and_finishes_later(api):
    exam, other = (examine(api, 5, strategy="zest", patient=name) for name in ("Erasmus", "Other"))
    with closing(sqlite3.connect(DATABASE)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM lines").fetchall()
        for _ in range(2):
            reply = api.delete(f"exams/{exam}")
            assert (reply.status_code, "another program" in reply.json()["notice"]) == (202, True)
        assert b"Erasmus" in on_disk()
        assert [own["id"] for own in api.get("exams").json()] == [other]
        assert api.post(f"exams/{other}/answers", json={"number": 6, "seen": True}).status_code == 200
        reader.rollback()
        deadline = time.monotonic() + 30
        while api.delete(f"exams/{exam}").status_code != 404 and time.monotonic() < deadline:
            time.sleep(0.1)
        assert b"Erasmus" not in on_disk()
        assert exam.encode() not in on_disk()


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE lines SET line = '{\"wherenext_exam\": 1' WHERE number = 0 AND exam = ?",
        "UPDATE lines SET line = CAST(x'ff00fe' AS TEXT) WHERE number = 0 AND exam = ?",
        "UPDATE lines SET line = x'ff' WHERE number = 3 AND exam = ?",
        "UPDATE lines SET line = 'junk' WHERE number > 1000 AND exam = ?",
    ],
)
@pytest.mark.parametrize("entry", ["UPDATE entries SET entry = 'junk'", "DELETE FROM entries"])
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
