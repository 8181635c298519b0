"""The real command, on loopback, with a real browser."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest

from wherenext.perimetry import Exam

TOKEN = "a-token-of-enough-letters"


@contextmanager
def served(folder, *flags, token=""):
    command = [sys.executable, "-m", "wherenext", "perimetry", "serve", "--port=0", "--json", *flags]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, env=os.environ | {"WHERENEXT_TOKEN": token}
    ) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            process.kill()


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with served(tmp_path_factory.mktemp("server")) as client:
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
        ({"json": {"strategy": "."}}, 422, "no strategy is called"),
        ({"json": {"previous": [1, 2]}}, 422, "54 thresholds"),
        ({"json": {"db_range": [30, 10]}}, 422, "db_range"),
        ({"json": {"eyes": "OS"}}, 422, "eyes"),
    ],
)
def test_bad_requests_start_nothing_and_say_why(api, request_, status, cause):
    before = api.get("/api/exams").json()
    reply = api.post("/api/exams", **request_)
    assert (reply.status_code, cause in reply.json()["error"]) == (status, True)
    assert api.get("/api/exams").json() == before


def test_the_api_describes_itself_with_no_outside_assets(api):
    page = api.get("/docs").text
    assert all(path in page for path in api.get("/openapi.json").json()["paths"])
    assert "response_ms" in page
    assert "http" not in page + api.get("/").text


def test_a_token_a_limit_and_a_kill(tmp_path):
    with served(tmp_path, "--max-open=1", token=TOKEN) as api:
        assert api.post("/api/exams", json={}).status_code == api.get("/api/exams").status_code == 401
        assert api.get("/api/exams", headers={"authorization": f"Bearer {TOKEN}x"}).status_code == 401
        api.headers["authorization"] = f"Bearer {TOKEN}"
        state = api.post("/api/exams", json={}).json()
        assert api.post("/api/exams", json={}).status_code == 429
        for _ in range(30):
            last, state = state, answer(api, state).json()
    with served(tmp_path, "--max-open=1") as api:
        assert api.post("/api/exams", json={}).status_code == 201
        assert answer(api, last).json() == api.get(f"/api/exams/{state['id']}").json() == state
        assert answer(api, state).json()["answered"] == 31


def test_what_the_server_will_not_start_with(wherenext, monkeypatch):
    monkeypatch.delenv("WHERENEXT_TOKEN", raising=False)
    assert "needs a token" in wherenext.refusal("perimetry", "serve", "--host=0.0.0.0")
    with closing(sqlite3.connect("other.db")) as database:
        database.execute("CREATE TABLE theirs (x)")
    assert "another program" in wherenext.refusal("perimetry", "serve", "--port=0", "--database=other.db")
    monkeypatch.setenv("WHERENEXT_TOKEN", "short")
    assert "at least 16" in wherenext.refusal("perimetry", "serve", "--port=0")


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=quiet)) as own,
    ):
        yield own


VISITOR = """
// Time runs fast, and the visitor's left eye sees every flash but those in its blind spot and its upper right.
const later = setTimeout;
window.setTimeout = (action, ms) => later(action, ms / 100);
window.tooFar = true;
window.prompts = [];
const press = () => document.getElementById("stage").dispatchEvent(new KeyboardEvent("keydown", { key: " " }));
addEventListener("DOMContentLoaded", () => {
  const [spot, prompt] = ["spot", "prompt"].map((id) => document.getElementById(id));
  new MutationObserver(() => {
    if (!prompt.textContent) return;
    prompts.push(prompt.textContent);
    if (prompt.textContent.includes("not in your blind spot")) tooFar = false;
    later(press, 5);
  }).observe(prompt, { childList: true });
  new MutationObserver(() => {
    if (spot.hidden || prompt.textContent) return;
    const box = spot.getBoundingClientRect(), distance = innerHeight / 2 / Math.tan(22 * Math.PI / 180);
    const [x, y] = [box.x + box.width / 2 - innerWidth / 2, innerHeight / 2 - box.y - box.height / 2]
      .map((pixels) => Math.atan(pixels / distance) * 180 / Math.PI);
    const blind = !tooFar && Math.hypot(x + 15, y + 2) < 2.5, bright = +spot.style.background.match(/\\d+/)[0] > 78;
    if (!blind && bright && !(x > 0 && y > 0)) queueMicrotask(() => setTimeout(press, 200));
  }).observe(spot, { attributeFilter: ["hidden"] });
});
"""


@pytest.fixture
def page(browser, api):
    page, faults = browser.new_page(viewport={"width": 1200, "height": 700}, reduced_motion="reduce"), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda own: own.url.startswith((str(api.base_url), "data:", "blob:")) or faults.append(own.url))
    page.set_default_timeout(90_000)
    page.add_init_script(VISITOR)
    page.goto(str(api.base_url))
    yield page
    page.close()
    assert not faults


def test_a_visitor_watches_the_belief_sharpen(page):
    def blurred():
        return page.locator("#standard rect[style*=blur]").count()

    page.locator("#play:enabled").click()
    page.locator("#zest circle").wait_for()
    page.locator("#step").fill("0")
    assert blurred() == 52
    page.locator("#step").press("End")
    assert blurred() < 30
    ours, zest = (int(page.locator(f"#{name} figcaption").inner_text().split()[2]) for name in ("standard", "zest"))
    assert 52 < ours < zest


def test_a_visitor_takes_an_exam_and_gets_the_printout(page, api):
    assert "a demonstration and not a measurement" in page.locator("main").inner_text()
    page.select_option("[name=eye]", "OS")
    page.fill("[name=age]", "55")
    page.get_by_text("Begin").click()
    page.locator("#printout").wait_for()
    assert any("not in your blind spot yet" in prompt for prompt in page.evaluate("prompts"))
    assert page.evaluate("document.getElementById('printout').naturalHeight") > 1000

    path = f"/api/exams/{api.get('/api/exams').json()[0]['id']}"
    result = api.get(f"{path}/result").json()
    field = dict(zip(map(tuple, result["points"]), result["threshold"], strict=True))
    assert field[-9, 9] < 15 < 23 < min(field[9, 9], field[-9, -9])  # in right-eye form
    assert (result["fixation_checks"] > 0, result["fixation_losses"]) == (True, 0)
    assert "uncalibrated screen" in api.get(f"{path}/printout").text
