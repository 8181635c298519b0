"""The real command, on loopback."""

import html
import json
import signal
import sqlite3
import stat
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from wherenext.perimetry import Exam
from wherenext.perimetry.clinic.server.refusal import Refusal
from wherenext.perimetry.clinic.server.store import Store
from wherenext.perimetry.clinic.server.worker import MOST_WAITING, Worker

TOKEN = "a-token-of-enough-letters"


@pytest.fixture(scope="module")
def server(serve, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("server")) as own:
        yield own


@pytest.fixture
def api(server):
    return server.api


@pytest.fixture
def anyone(server):
    """Another program on the same computer, which has no token."""
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        yield client


def answer(api, state, **changes):
    reply = {"number": state["stimulus"]["number"], "seen": state["stimulus"]["db"] <= 26} | changes
    return api.post(f"/api/exams/{state['id']}/answers", json=reply)


def test_an_exam_over_http_is_the_exam_in_python(api, wherenext):
    assert api.base_url.host == "127.0.0.1"
    setup = {"strategy": "fast", "eye": "OS", "age": 62, "seed": 5}
    exam, state = Exam(**setup), api.post("/api/exams", json=setup | {"patient": "<i>7"}).json()
    path = f"/api/exams/{state['id']}"
    assert [api.get(path + part).status_code for part in ("/result", "/printout", "/result?partial=true")] == [
        409,
        409,
        200,
    ]
    while stimulus := exam.ask():
        assert [state["stimulus"][key] for key in ("x", "y", "db")] == [stimulus.x, stimulus.y, stimulus.db]
        exam.tell(stimulus.db <= 26)
        last, state = state, answer(api, state).json()
    assert state["stimulus"] is None
    assert answer(api, last).json() == state
    assert api.get(f"{path}/result").json()["threshold"][:25] == exam.result().threshold[:25].round(2).tolist()
    assert "&lt;i&gt;7" in api.get(f"{path}/printout").text
    Path("exam.jsonl").write_bytes(api.get(f"{path}/exam.jsonl").content)
    assert wherenext.json("perimetry", "convert", "exam.jsonl", "--out=fields.csv")["fields"] == 1
    assert {own["id"]: own["finished"] for own in api.get("/api/exams").json()}[state["id"]]
    assert (api.delete(path).status_code, api.get(path).status_code) == (204, 404)


def test_the_manuals_client(api):
    page = (Path(__file__).parents[3] / "docs/server.md").read_text()
    code, names = page.split("```python\n")[1].split("```")[0], {}
    exec(code.replace("http://127.0.0.1:8000", str(api.base_url)), names)
    assert 26 < names["field"]["threshold"][0] < 33


def test_an_exam_with_no_evidence_gets_no_verdict(api):
    state = api.post("/api/exams", json={"age": 60, "cap": 5}).json()
    while state["stimulus"]:
        state = answer(api, state, seen=None).json()
    page = api.get(f"/api/exams/{state['id']}/printout").text
    assert "52 of the points, marked ?, have no value" in page
    assert "Hemifields" not in page


def test_a_repeated_answer_counts_once(api):
    state = api.post("/api/exams", json={"strategy": "zest"}).json()
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: answer(api, state, seen=True).json(), range(16)))
    assert all(reply == replies[0] and reply["answered"] == 1 for reply in replies)
    assert answer(api, state, seen=False).status_code == answer(api, state, number=3).status_code == 409
    assert answer(api, replies[0], seen=None).json()["answered"] == 2


JSON = {"content-type": "application/json"}


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"json": {}, "headers": {"origin": "http://other.example"}}, 403, "another site"),
        ({"json": {}, "headers": {"origin": "null"}}, 403, "another site"),
        ({"json": {}, "headers": {"sec-fetch-site": "same-site"}}, 403, "another site"),
        ({"json": {}, "headers": {"host": "other.example", "origin": "http://other.example"}}, 403, "localhost"),
        ({"content": "{}", "headers": {"content-type": "text/plain"}}, 415, "JSON"),
        ({"json": {"patient": "x" * 17_000}}, 413, "16,384"),
        ({"content": [b" " * 9000] * 2, "headers": JSON}, 413, "16,384"),
        ({"content": "[" * 16_000, "headers": JSON}, 400, "body"),
        ({"content": '{"age": NaN}', "headers": JSON}, 422, "age"),
        ({"content": '{"patient": "\\ud800"}', "headers": JSON}, 422, "patient"),
        ({"content": '{"history": ["\\ud800"]}', "headers": JSON}, 422, "history"),
        ({"json": {"strategy": "."}}, 422, "no strategy is called"),
        ({"json": {"previous": [1, 2]}}, 422, "54 thresholds"),
        ({"json": {"db_range": [30, 10]}}, 422, "db_range"),
        ({"json": {"eyes": "OS"}}, 422, "eyes"),
    ],
)
def test_bad_requests_start_nothing_and_say_why(api, request_, status, cause):
    before = len(api.get("/api/exams").json())
    reply = api.post("/api/exams", **request_)
    assert (reply.status_code, cause in reply.json()["error"]) == (status, True)
    assert len(api.get("/api/exams").json()) == before


def test_a_budget_a_grid_the_status_and_response_times_over_http(api):
    setup = {"minutes": 3, "pace": 2, "grid": "10-2", "seed": 1}
    exam, untimed, state = Exam(**setup), Exam(**setup), api.post("/api/exams", json=setup).json()
    while stimulus := exam.ask():
        assert [state["stimulus"][key] for key in ("x", "y", "db")] == [stimulus.x, stimulus.y, stimulus.db]
        ms = 300 + 20 * stimulus.db if stimulus.db <= 26 else None
        exam.tell(stimulus.db <= 26, response_ms=ms)
        state = answer(api, state, response_ms=ms).json()
    result = api.get(f"/api/exams/{state['id']}/result").json()
    assert (state["stimulus"], state["status"], len(result["points"])) == (None, "ok", 68)
    assert 68 <= result["presentations"] <= 3 * 60 / 2
    assert result["threshold"] == exam.result().threshold.round(2).tolist()
    untimed.replay(vars(flash) | {"response_ms": None} for flash in exam.result().presentations)
    assert result["threshold"] != untimed.result(partial=True).threshold.round(2).tolist()

    state = api.post("/api/exams", json={"seed": 1}).json()
    while state["status"] == "ok":
        state = answer(api, state, seen=False).json()
    assert state["status"] == "no answers"
    (listed,) = (own for own in api.get("/api/exams?open=true").json() if own["id"] == state["id"])
    assert (listed["status"], listed["answered"]) == ("no answers", state["answered"])


def test_without_the_token_a_program_reaches_only_its_own_exam(api, anyone):
    state = anyone.post("/api/exams", json={"patient": "Private"}).json()
    assert answer(anyone, state).json()["answered"] == 1
    for path in ("exams", "exams?patient=Private", "exams?open=true", "patients"):
        for headers in ({}, {"authorization": f"Bearer {TOKEN}"}):
            reply = anyone.get(f"/api/{path}", headers=headers)
            assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
        assert "Private" in api.get(f"/api/{path}").text
    assert anyone.delete(f"/api/exams/{state['id']}").status_code == 204


def test_lists_heed_their_filters_and_refuse_any_other(api):
    for patient, eye in (("Ann/1", "OD"), (" ann/1", "OS"), ("Ann/12", "OD")):
        api.post("/api/exams", json={"patient": patient, "eye": eye, "strategy": "zest"})
    assert [own["eye"] for own in api.get("/api/exams?patient=ANN/1").json()] == ["OS", "OD"]
    assert len(api.get("/api/exams?patient=ann/1&eye=OS").json()) == 1
    found = api.get("/api/patients?search=nn/").json()
    assert [(own["patient"], own["exams"]) for own in found] == [("Ann/12", 1), ("ann/1", 2)]
    for path in ("exams?name=Ann", "exams?patient=a&patient=b", "patients?patient=Ann", "exams/0/result?partail=1"):
        assert api.get(f"/api/{path}").status_code == 422


def test_a_start_that_is_sent_again_starts_one_exam(api):
    key = {"idempotency-key": str(uuid.uuid4())}
    first, again, other = (api.post("/api/exams", json={"patient": who}, headers=key).json() for who in "AAB")
    assert first == again
    assert other["id"] != first["id"]
    for guessable in ("1", str(uuid.UUID(int=0))):
        assert api.post("/api/exams", json={}, headers={"idempotency-key": guessable}).status_code == 422


def test_a_download_is_named_by_patient_eye_and_date(api):
    exam = api.post("/api/exams", json={"patient": 'Zoë "7"\r\n/..', "eye": "OS", "size": "V", "age": 50}).json()["id"]
    assert [api.get(f"/api/exams/{exam}").json()[key] for key in ("eye", "size")] == ["OS", "V"]
    day = api.get(f"/api/exams/{exam}/details").json()["started"][:10]
    for path, suffix in (("exam.jsonl", "jsonl"), ("printout.pdf?partial=true", "pdf")):
        disposition = api.get(f"/api/exams/{exam}/{path}").headers["content-disposition"]
        assert disposition == f"inline; filename*=UTF-8''Zo%C3%AB-7-OS-{day}.{suffix}"
    printout = api.get(f"/api/exams/{exam}/printout?partial=true").text
    assert all(words in printout for words in ("size V", "made for size III", "no norms for this stimulus", " UTC"))


def test_the_api_describes_itself_with_no_outside_assets(api):
    page = api.get("/docs").text
    assert all(path in page for path in api.get("/openapi.json").json()["paths"])
    assert all(words in page for words in ("response_ms", "required", "at most 64 characters", "16,384", "429"))
    assert "It needs the token" in page.split("<h2>GET /api/patients")[1].split("<h2>")[0]
    assert "It needs the token" not in page.split("<h2>POST /api/exams<")[1].split("<h2>")[0]
    assert "http" not in page + api.get("/").text

    start, reply = (json.loads(own) for own in html.unescape(page).splitlines() if own.startswith("{"))
    state = api.post("/api/exams", json=start).json()
    assert api.post(f"/api/exams/{state['id']}/answers", json=reply).json()["answered"] == 1


def test_a_chosen_token_a_limit_a_kill_and_a_sigterm(serve, tmp_path):
    with serve(tmp_path, "--max-open=1", token=TOKEN) as server:
        api = server.api
        assert server.printed["token"] is None
        for wrong in ("", f"Bearer {TOKEN}x"):
            assert api.post("/api/exams", json={}, headers={"authorization": wrong}).status_code == 401
        state = api.post("/api/exams", json={}).json()
        assert api.post("/api/exams", json={}).status_code == 429
        for _ in range(30):
            last, state = state, answer(api, state).json()
        files = [tmp_path / "exams", *(tmp_path / "exams").glob("exams.sqlite*")]
        assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o700, 0o600, 0o600, 0o600]
        server.process.kill()
    with serve(tmp_path, "--max-open=1") as server:
        api = server.api
        assert answer(api, last).json() == api.get(f"/api/exams/{state['id']}").json() == state
        assert api.post("/api/exams", json={}).status_code == 201  # reading the first took no place
        assert answer(api, state).json()["answered"] == 31
        with closing(sqlite3.connect("exams/exams.sqlite")) as reader:
            reader.execute("VACUUM INTO 'backup.sqlite'")  # the manual's backup
            server.process.terminate()
            assert server.process.wait(30) == 0
            alone = Path("exams/exams.sqlite").read_bytes()
    Path("copy.sqlite").write_bytes(alone)
    for name in ("copy.sqlite", "backup.sqlite"):
        with closing(Store(Path(name))) as store:
            assert [answered for _, answered in store.entries()] == [0, 31]


def test_closing_the_terminal_leaves_one_whole_file(serve, tmp_path):
    with serve(tmp_path) as server:
        answer(server.api, server.api.post("/api/exams", json={"strategy": "zest"}).json())
        server.process.send_signal(signal.SIGHUP)
        assert server.process.wait(30) == 0
    Path("exams/exams.sqlite").rename("copy.sqlite")
    with closing(Store(Path("copy.sqlite"))) as store:
        assert [answered for _, answered in store.entries()] == [1]


def test_a_job_that_hangs_is_cut_off_and_only_so_many_may_wait(monkeypatch):
    def status(job, *arguments):
        try:
            worker(job, *arguments)
        except Refusal as refusal:
            return refusal.status
        return 200

    with closing(Worker()) as worker, ThreadPoolExecutor(MOST_WAITING + 1) as pool:
        with monkeypatch.context() as patch:
            patch.setattr("wherenext.perimetry.clinic.server.worker.LONGEST_JOB_SECONDS", 0.1)
            assert status(time.sleep, 600) == 503
        statuses = pool.map(lambda _: status(time.sleep, 0.05), range(MOST_WAITING + 1))
        assert sorted(statuses) == [200] * MOST_WAITING + [429]


def test_what_the_server_will_not_start_with(wherenext, monkeypatch):
    monkeypatch.delenv("WHERENEXT_TOKEN", raising=False)
    assert "needs a token" in wherenext.refusal("perimetry", "serve", "--host=0.0.0.0")
    with closing(sqlite3.connect("other.db")) as database:
        database.execute("CREATE TABLE theirs (x)")
    assert "another program" in wherenext.refusal("perimetry", "serve", "--port=0", "--database=other.db")
    monkeypatch.setenv("WHERENEXT_TOKEN", "short")
    assert "at least 16" in wherenext.refusal("perimetry", "serve", "--port=0")
