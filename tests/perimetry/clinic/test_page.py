"""The page in Chromium, against the real command."""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path
from subprocess import PIPE

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
VISITOR = Path(__file__).with_name("visitor.js")
PATIENCE_MS = 90_000
expect.set_options(timeout=PATIENCE_MS)


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"needs {name} on the PATH")


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=path, args=QUIET)) as own:
        yield own


class Window:
    """Chromium in a real window, with real keys. A tab that Playwright drives only pretends to fill the screen."""

    def __init__(self, process, environment):
        self.process, self.environment, self.session = process, environment, {}
        tab = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=tab, flatten=True)
        self.call("Page.enable")
        self.call("Page.addScriptToEvaluateOnNewDocument", source=VISITOR.read_text())

    def call(self, method, **params):
        """The DevTools protocol, over a pipe."""
        self.process.stdin.write(json.dumps({"id": 1, "method": method, "params": params} | self.session) + "\0")
        self.process.stdin.flush()
        while "id" not in (reply := json.loads("".join(iter(lambda: self.process.stdout.read(1) or "\0", "\0")))):
            pass
        return reply["result"]

    def evaluate(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def press(self, key):
        subprocess.run([program("xdotool"), "key", key], env=self.environment, check=True)


@pytest.fixture
def window():
    screen = program("Xvfb"), "-displayfd", "1", "-screen", "0", "1100x700x24", "-nolisten", "tcp"
    flags = "--no-sandbox", "--no-first-run", "--disable-gpu", "--user-data-dir=profile", "--remote-debugging-pipe"
    chromium = "sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null', "sh", program("chromium"), *flags, *QUIET, "about:blank"
    with running(*screen, stdout=PIPE) as xvfb:
        environment = os.environ | {"DISPLAY": f":{int(xvfb.stdout.readline())}", "HOME": str(Path.cwd())}
        with running(program("openbox"), "--startup", "touch managed", env=environment):
            wait_until(Path("managed").exists)
            with running(*chromium, env=environment, stdin=PIPE, stdout=PIPE, text=True) as process:
                yield Window(process, environment)


@pytest.fixture(scope="module")
def server(serve, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("server")) as own:
        yield own


@pytest.fixture
def visit(browser, server):
    """Opens an address in a new tab. A script's error, or a request to anywhere else, fails the test."""
    faults = []
    with ExitStack() as tabs:

        def opened(address, **options):
            options = {"viewport": {"width": 1000, "height": 640}, "reduced_motion": "reduce"} | options
            page = tabs.enter_context(closing(browser.new_page(**options)))
            address = address if address.startswith("http") else f"{server.url}/{address}"
            ours = address.partition("#")[0], "data:", "blob:"
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda own: "Content Security" in own.text and faults.append(own.text))
            page.on("request", lambda own: own.url.startswith(ours) or faults.append(own.url))
            page.set_default_timeout(PATIENCE_MS)
            page.add_init_script(path=VISITOR)
            page.goto(address)
            return page

        yield opened
    assert not faults


def begin(page, flashes=5, **fields):
    """Fill in the form, and wait for that many flashes. From then on they come at a person's pace."""
    for name, value in ({"age": "55", "strategy": "zest"} | fields).items():
        field = page.locator(f"[name={name}]")
        field.select_option(value) if page.locator(f"select[name={name}]").count() else field.fill(value)
    page.evaluate("flashes => { visitor.flashes = flashes ?? Infinity }", flashes)
    page.get_by_role("button", name="Begin").click()
    page.wait_for_url(re.compile("#/exam"))
    if flashes:
        until(page, "visitor.flashes <= 0")
    return re.search(r"id=(\w+)", page.url)[1]


def until(page, condition):
    wait_until(lambda: page.evaluate(f"Boolean({condition})"))


def prompted(page, words):
    """A prompt is deaf for a moment, so that a late answer to a flash doesn't pass it."""
    expect(page.locator("#prompt")).to_contain_text(words)
    page.wait_for_timeout(450)


def goes_on(page, api, exam):
    before = api.get(f"/api/exams/{exam}").json()["answered"]
    page.evaluate("visitor.flashes = 3")
    until(page, "visitor.flashes <= 0")
    assert api.get(f"/api/exams/{exam}").json()["answered"] > before


def distance_checks(page):
    return sum("Cover your" in prompt for prompt in page.evaluate("visitor.prompts"))


def test_a_visitor_watches_a_strategy_of_their_choice_beside_zest(visit):
    page = visit("#/watch")
    expect(page.locator("main")).to_contain_text("ZEST (King-Smith")
    page.locator("#play:enabled").click()
    page.locator("#zest circle").wait_for()
    page.locator("#step").fill("0")
    assert (page.locator("#chosen rect[style*=blur]").count(), page.locator("#verdict").inner_text()) == (52, "")
    page.locator("#step").press("End")
    assert page.locator("#chosen rect[style*=blur]").count() < 30
    ours, zest = (int(page.locator(f"#{name} figcaption").inner_text().split()[2]) for name in ("chosen", "zest"))
    assert 52 < ours < zest
    assert f"standard took {ours} flashes" in page.locator("#verdict").inner_text()

    page.select_option("#rival", "four-two")
    expect(page.locator("#chosen h3")).to_have_text("four-two")
    script = """async ([flashes, rmse]) => (await import("./page/simulation.js"))
        .verdict({ name: "ours", flashes, rmse }, { name: "ZEST", flashes: 300, rmse: 2 })"""
    for ours, words in {
        (150, 1.5): "ours did better",
        (400, 2.0): "ZEST did better",
        (150, 3.0): "ours was quicker, and ZEST was closer",
    }.items():
        assert words in page.evaluate(script, list(ours))


def test_a_visitor_takes_both_eyes_and_keeps_both_printouts(visit, server):
    page = visit("#/visit", timezone_id="Asia/Tokyo")
    expect(page.locator("main")).to_contain_text("a demonstration and not a measurement")
    page.evaluate("visitor.tooFar = true")
    right = begin(page, None, eye="OD OS", strategy="fast", minutes="2", patient="<b>V 1")
    picture = page.locator("#report img")
    picture.wait_for()
    assert any("not in your blind spot yet" in prompt for prompt in page.evaluate("visitor.prompts"))
    assert picture.evaluate("async (own) => { await own.decode(); return own.naturalHeight }") > 1000
    for words in ("uncalibrated screen", "Hemifields"):
        assert page.locator("#report").get_by_text(words).first.bounding_box()["y"] < picture.bounding_box()["y"]
    started = datetime.fromisoformat(server.api.get(f"/api/exams/{right}/details").json()["started"])
    assert f"{started:%b %-d, %Y, %I:%M %p %Z}: fast" in " ".join(page.locator("main").inner_text().split())
    assert page.title() == "Patient <b>V 1, right eye - wherenext"
    with page.expect_download() as download:
        page.get_by_text("Download the PDF").click()
    assert re.fullmatch(r"b-V-1-OD-\d{4}-\d\d-\d\d\.pdf", download.value.suggested_filename)
    assert download.value.path().read_bytes().startswith(b"%PDF")

    page.get_by_text("Now the left eye").click()
    page.get_by_text("Begin on this screen").click()
    expect(page.locator("#report")).to_contain_text("Hemifields")
    left = re.search(r"id=(\w+)", page.url)[1]
    page.go_back()
    expect(page.locator("h1")).to_contain_text("right eye")
    picture.wait_for()

    for exam, side in ((right, 1), (left, -1)):
        result = server.api.get(f"/api/exams/{exam}/result").json()
        field = dict(zip(map(tuple, result["points"]), result["threshold"], strict=True))
        assert field[9 * side, 9] < 15 < 22 < min(field[-9 * side, 9], field[9, -9])  # in right-eye form
        assert (result["fixation_checks"] > 0, result["fixation_losses"]) == (True, 0)
        flashes = [json.loads(line) for line in server.api.get(f"/api/exams/{exam}/exam.jsonl").text.splitlines()[1:-1]]
        assert sum(0.6 + (0.45 if flash["seen"] else 1.5) for flash in flashes) <= 2 * 60  # the gap, and the response


def test_a_reload_or_back_in_mid_exam_loses_nothing(visit, server):
    page = visit("#/visit")
    exam = begin(page)
    page.go_back()
    expect(page.locator("#stage")).to_be_hidden()
    page.get_by_role("link", name="Right eye").click()
    page.get_by_text("Continue on this screen").click()
    goes_on(page, server.api, exam)
    page.reload()
    expect(page.locator("#standing")).to_have_text(re.compile(r"Paused after \d+ flashes. The answers are kept."))
    page.evaluate("visitor.flashes = 3")
    page.get_by_text("Continue on this screen").click()
    goes_on(page, server.api, exam)


def test_no_passing_failure_ends_the_exam_or_counts_an_answer_twice(visit, server):
    page, sent, held = visit("#/visit"), [], []
    faults = [
        lambda route: route.fulfill(status=503, json={"error": "the database failed"}),
        lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"),
        lambda route: route.fulfill(status=429, body="<h1>Too Many Requests</h1>"),
        lambda route: route.abort(),
        lambda route: (route.fetch(), route.abort()),  # only the reply is lost
        held.append,
    ]
    page.route("**/api/exams", lambda route: (route.fetch(), route.abort()), times=1)
    exam = begin(page, patient="Unlucky")
    assert len(server.api.get("/api/exams?patient=Unlucky").json()) == 1
    page.evaluate("visitor.timeout = 1500")
    for fault in faults:
        page.route("**/answers", lambda route, _, own=fault: (sent.append(route.request), own(route)), times=1)
        page.evaluate("visitor.prompts = []; visitor.flashes = Infinity")
        expect(page.locator("#prompt")).to_contain_text("Paused")
        assert re.search(r"Trying again.*\nYour answers are kept", "".join(page.evaluate("visitor.prompts")))
        assert server.api.get(f"/api/exams/{exam}").json()["answered"] == sent[-1].post_data_json["number"]
        page.evaluate("visitor.flashes = 0")
        page.get_by_role("button", name="Go on", exact=True).click()
    held[0].abort()
    goes_on(page, server.api, exam)

    page.route("**/answers", lambda route: route.abort())
    prompted(page, "Trying again")
    page.keyboard.press("Escape")
    page.get_by_text("Stop the exam").click()
    expect(page.locator("#take")).to_have_text("Continue on this screen")


def test_tab_leaves_the_keys_working_and_stopping_is_a_question(visit, server):
    page = visit("#/visit")
    exam = begin(page)
    for _ in range(3):
        page.keyboard.press("Tab")
    page.keyboard.press("Escape")
    prompted(page, "Paused. Your answers are kept.")
    for key in ("Tab", "Tab", "Tab", " "):
        page.keyboard.press(key)
    goes_on(page, server.api, exam)
    for words in ("Paused", "Stop this exam?", "Paused", "Stop this exam?"):
        page.keyboard.press("Escape")
        prompted(page, words)
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#stage")).to_be_hidden()
    expect(page.locator("#standing")).to_contain_text(f"{server.api.get(f'/api/exams/{exam}').json()['answered']} fl")
    assert distance_checks(page) == 1


def test_a_resized_window_has_its_distance_found_again(visit, server):
    page = visit("#/visit")
    page.evaluate("delete Element.prototype.requestFullscreen")
    exam = begin(page)
    page.set_viewport_size({"width": 900, "height": 600})
    prompted(page, "Paused")
    page.keyboard.press(" ")
    goes_on(page, server.api, exam)
    assert any(prompt.startswith("The window has changed size") for prompt in page.evaluate("visitor.prompts"))


def test_a_touch_screen_has_its_own_words_and_controls(visit, server):
    server.api.post("/api/exams", json={"patient": "Someone else", "strategy": "zest"})
    page = visit(f"#token={server.token}", has_touch=True, is_mobile=True, viewport={"width": 800, "height": 400})
    page.get_by_text("Start a visit").tap()
    exam = begin(page)
    page.locator("#pause").tap()
    prompted(page, "Paused. Your answers are kept.\nTap the screen")
    page.touchscreen.tap(100, 100)
    goes_on(page, server.api, exam)
    assert not re.search("space bar|Escape", "".join(page.evaluate("visitor.prompts")))
    page.locator("#stop").tap()
    page.get_by_text("Stop the exam").tap()
    expect(page.locator("#take")).to_be_visible()
    page.get_by_role("link", name="Patients").tap()  # the operator's tab was locked for the patient
    expect(page.locator("h1")).to_have_text("This needs the server's token")


def test_escape_in_a_real_window_pauses_and_keeps_the_distance(window, server):
    def press(key, then):
        time.sleep(0.45)
        window.press(key)
        until(window, then)

    window.call("Page.navigate", url=f"{server.url}/#/visit")
    until(window, "document.querySelector('[name=age]')")
    window.evaluate("visitor.flashes = 5; document.querySelector('[name=age]').value = 55")
    window.call("Page.bringToFront")
    window.evaluate("document.querySelector('[name=age]').focus()")
    press("Return", "visitor.flashes <= 0 && innerHeight === 700")
    checks, said = distance_checks(window), "document.getElementById('prompt').textContent"
    press("Escape", f"{said}.startsWith('Paused. Your answers are kept.') && innerHeight < 700")
    press("Escape", f"{said}.startsWith('Stop this exam?')")
    press("space", "innerHeight === 700")
    goes_on(window, server.api, re.search(r"id=(\w+)", window.evaluate("location.hash"))[1])
    assert distance_checks(window) == checks


def test_an_operator_starts_watches_follows_up_and_erases_a_headsets_exam(visit, server):
    page = visit("#/patients")
    page.fill("[name=token]", "a-wrong-token")
    page.keyboard.press("Enter")
    expect(page.locator("#error")).to_contain_text("doesn't know that token")
    page.goto(f"{server.url}/#token={server.token}")
    page.get_by_text("Start a visit").click()
    assert server.token not in page.url
    page.select_option("[name=place]", "headset")
    assert page.locator("[name=brightest]:invalid, [name=dimmest]:invalid").count() == 2
    given = {"strategy": "fast", "grid": "10-2", "brightest": "13", "dimmest": "36", "minutes": "4", "pace": "2"}
    exam = begin(page, None, patient="H-9", eye="OS", **given)
    details = server.api.get(f"/api/exams/{exam}/details").json()
    assert [details[key] for key in ("db_range", "minutes", "pace")] == [[13, 36], 4, 2]
    expect(page.locator("main")).to_contain_text(f"its id: {exam}")
    assert not page.locator("#take, #live:visible").count()

    def headset(until, sees):
        state = server.api.get(f"/api/exams/{exam}").json()
        while state["stimulus"] and not until(state):
            reply = {"number": state["stimulus"]["number"], "seen": sees(state["stimulus"])}
            state = server.api.post(f"/api/exams/{exam}/answers", json=reply).json()
        return state["answered"]

    answered = headset(lambda state: state["status"] != "ok", lambda flash: False)
    expect(page.locator("#standing")).to_contain_text(f"{answered} flashes")
    expect(page.locator("#status")).to_contain_text("No answers")
    assert page.locator("#live rect").count() == 68
    page.get_by_role("link", name="Patients").click()
    row = page.locator("#open tr", has_text="H-9")
    expect(row).to_contain_text("no answers")
    row.get_by_role("link").click()
    page.locator("#standing").wait_for()
    headset(lambda state: False, lambda flash: flash["db"] <= 28)
    page.locator("#report img").wait_for()

    page.get_by_role("link", name="Patients").click()
    page.get_by_label("Find").fill("h-")
    expect(page.locator("#patients tbody tr")).to_have_count(1)
    page.locator("#patients a").click()
    page.get_by_text("Progression of the left eye: 10-2, 1 exam").click()
    expect(page.locator("#report")).to_contain_text("Too few tests to tell")
    with page.expect_download() as download:
        page.get_by_text("Download the PDF").click()
    assert re.fullmatch(r"H-9-OS-[-\d]+-progression\.pdf", download.value.suggested_filename)
    page.go_back()
    page.get_by_text("Start a follow-up visit").click()
    for name, value in (given | {"eye": "OS", "age": "55"}).items():
        expect(page.locator(f"[name={name}]")).to_have_value(value)
    page.fill("[name=age]", "17")
    page.once("dialog", lambda question: question.dismiss())  # a click doesn't return while a question is open
    with page.expect_event("dialog") as question:
        page.get_by_role("button", name="Begin").click()
    assert "patient H-9 is 55 now, and not 17" in question.value.message
    exam = begin(page, None, patient="h-9", strategy="monitor")
    expect(page.locator("h1")).to_have_text("Patient H-9, left eye")
    expect(page.locator("main")).to_contain_text("It follows 1 earlier exam.")

    page.get_by_role("button", name="Erase").click()  # and the question is dismissed
    assert server.api.get(f"/api/exams/{exam}").status_code == 200
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Erase").click()
    expect(page.locator("h1")).to_have_text("The exam is erased")
    assert server.api.get(f"/api/exams/{exam}").status_code == 404

    follow_up = server.api.post("/api/exams", json={"patient": "H-9", "eye": "OS", "grid": "10-2"}).json()["id"]
    watcher = visit(f"#/exam?id={follow_up}")
    watcher.locator("#standing").wait_for()
    page.get_by_text("Back to the list").click()
    page.once("dialog", lambda question: question.accept())
    page.get_by_text("Erase this patient").click()
    expect(page.locator("h1")).to_have_text("The patient is erased")
    assert server.api.get("/api/exams?patient=H-9").json() == []
    expect(watcher.locator("main")).to_have_text("The exam is erased")
    page.get_by_role("button", name="Lock").click()
    expect(page.locator("h1")).to_have_text("This needs the server's token")


def test_a_long_list_a_damaged_exam_and_an_erasure_that_has_to_wait(visit, server):
    setup = {"strategy": "zest", "points": [[3, 3], [9, 9]], "age": 50}
    exam, *_ = (server.api.post("/api/exams", json=setup | {"patient": f"L-{n}"}).json()["id"] for n in range(101))
    page = visit(f"#token={server.token}")
    page.get_by_text("Show more").click()
    expect(page.locator("#patients tbody tr")).to_have_count(len(server.api.get("/api/patients?limit=999").json()))
    page.goto(f"{server.url}/#/visit?patient=L-0")
    expect(page.locator("main")).to_contain_text("The last exam's grid, 2-point, isn't offered here")

    state = {"stimulus": {"number": 1}}
    while state["stimulus"]:
        state = server.api.post(
            f"/api/exams/{exam}/answers", json={"number": state["stimulus"]["number"], "seen": True}
        ).json()
    with closing(sqlite3.connect(server.folder / server.printed["database"], isolation_level=None)) as reader:
        reader.execute("UPDATE lines SET line = 'junk' WHERE exam = ? AND number = 1", [exam])
        page.goto(f"{server.url}/#/exam?id={exam}")
        expect(page.locator("main")).to_contain_text("This exam is damaged")
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM lines").fetchall()
        page.route(f"**/{exam}", lambda route: route.fulfill(status=404, body="<h1>A proxy's own</h1>"), times=1)
        page.once("dialog", lambda question: question.accept())
        page.get_by_role("button", name="Erase").click()
        expect(page.locator("h1")).to_have_text("The exam is being erased")
    wait_until(lambda: server.api.delete(f"/api/exams/{exam}").status_code == 404)


def test_behind_nginx_an_exam_outlives_the_server(visit, serve, tmp_path):
    token, nginx = "a-token-of-enough-letters", program("nginx")
    manual = (Path(__file__).parents[3] / "docs/server.md").read_text().split("```nginx\n")[1].split("```")[0]
    with serve(tmp_path, token=token) as first:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port, location = free.getsockname()[1], manual.replace("http://127.0.0.1:8000", first.url)
        folders = "".join(f"{own}_temp_path {own};" for own in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        Path("nginx.conf").write_text(
            f"""daemon off; master_process off; pid nginx.pid; events {{}}
            http {{ access_log off; {folders} server {{ listen 127.0.0.1:{port}; {location} }} }}"""
        )
        with running(nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"):
            wait_until(Path("nginx.pid").exists)
            page = visit(f"http://127.0.0.1:{port}/clinic/#token={token}")
            page.get_by_text("Start a visit").click()
            exam = begin(page)
            first.process.kill()
            first.process.wait()
            prompted(page, "gave error 502")
            with serve(tmp_path, f"--port={first.api.base_url.port}", token=token) as second:
                prompted(page, "Paused")
                page.keyboard.press(" ")
                goes_on(page, second.api, exam)
