"""The server in a busy clinic, killed and stopped: `python benchmarks/perimetry_server.py [pace kills stops]`.

`pace` needs Chromium. `--small` only tries the command out.
"""

import http.client
import itertools
import json
import os
import random
import secrets
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import numpy as np
from common import COMMAND, print_markdown
from playwright.sync_api import sync_playwright

from wherenext.perimetry import GRID_24_2, Observer
from wherenext.perimetry.clinic.server.store import Store
from wherenext.perimetry.clinic.session import Session, new_transcript
from wherenext.perimetry.io.exam_file import Setup, line
from wherenext.perimetry.simulation.cohort import synthetic_cohort

EXAMS, STORED, SECONDS, STOPS = (3, 50, 12, 2) if "--small" in sys.argv else (50, 5000, 180, 20)
PATIENTS, OPENINGS = STORED // 5, 20
PACE = (0.6, 1.8)
"""Seconds from a stimulus to its answer."""
ARRIVING = SECONDS / 6
"""The exams begin within this many seconds."""
EYES = [dict(zip(GRID_24_2.points, field, strict=True)) for field in GRID_24_2.to_points(synthetic_cohort().fields)]
TOKEN = secrets.token_hex(16)
NOTE_THE_LIST = """new MutationObserver(() => {
    if (document.querySelector("#patients td") && document.querySelector("#open td")) {
        requestAnimationFrame(() => setTimeout(() => { window.shownAt ??= performance.now(); }));
    }
}).observe(document, { childList: true, subtree: true });"""
WHEN_SHOWN = "async () => { while (!window.shownAt) await new Promise(requestAnimationFrame); return shownAt }"


class Refused(Exception):
    pass


@contextmanager
def server(folder):
    command = [*COMMAND, "perimetry", "serve", "--port=0", "--database=exams.sqlite", "--json"]
    environment = os.environ | {"WHERENEXT_TOKEN": TOKEN}
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, env=environment) as process:
        try:
            yield process, urlsplit(json.loads(process.stdout.readline())["url"]).netloc
        finally:
            process.terminate()


def stock(folder):
    """Copies of one finished exam: five of each patient, a year apart. The server makes their entries as it starts."""
    session = Session(new_transcript(Setup(age=60, seed=0)), lambda _: None)
    while flash := session.flash:
        session.answer(bool(flash.db <= EYES[0][flash.x, flash.y]), None, 1.4)
    heading, (_, *answers, result) = session.transcript.heading, session.transcript.text().splitlines(keepends=True)
    Store(folder / "exams.sqlite").close()
    with closing(sqlite3.connect(folder / "exams.sqlite")) as database, database:
        for number in range(STORED):
            setup = heading.setup.model_copy(update={"patient": f"P-{number % PATIENTS}"})
            started = heading.started - timedelta(days=365 * (1 + number // PATIENTS))
            first, exam = line(heading.model_copy(update={"setup": setup, "started": started})), secrets.token_hex(16)
            rows = [*enumerate([first, *answers]), (2**31, result)]
            database.executemany("INSERT INTO lines VALUES (?, ?, ?)", [(exam, *row) for row in rows])


class Patient:
    """Takes exam after exam, and remembers every answer that the server acknowledged."""

    def __init__(self, number):
        self.name, self.eye, self.random, self.state = f"P-{number}", EYES[number], random.Random(number), None
        self.unacknowledged, self.acknowledged, self.waits = None, {}, []

    def connect(self, address):
        self.connection = http.client.HTTPConnection(address, timeout=60)

    def call(self, path, body=None, method=None):
        began = time.perf_counter()
        content = None if body is None else json.dumps(body).encode()
        headers = {"content-type": "application/json", "authorization": f"Bearer {TOKEN}"}
        self.connection.request(method or ("POST" if content else "GET"), f"/api/{path}", content, headers)
        reply = self.connection.getresponse()
        text = reply.read()
        self.waits.append(time.perf_counter() - began)
        if reply.status >= 300:
            raise Refused(text)
        return text

    def step(self):
        if not (self.state and self.state["stimulus"]):
            self.state = json.loads(self.call("exams", {"age": 60, "patient": self.name}))
            return
        exam, flash = self.state["id"], self.state["stimulus"]
        seen = bool(self.random.random() < Observer().p_seen(self.eye[flash["x"], flash["y"]], flash["db"]))
        answer = self.unacknowledged = self.unacknowledged or {"number": flash["number"], "seen": seen}
        self.state, self.unacknowledged = json.loads(self.call(f"exams/{exam}/answers", answer)), None
        self.acknowledged.setdefault(exam, []).append((answer["number"], answer["seen"]))

    def step_or_give_up(self):
        """A server that has lost an answer refuses the next. That exam is left as it is, so the loss is counted."""
        try:
            self.step()
        except Refused:
            self.state = self.unacknowledged = None

    def stored(self, exam):
        with suppress(Refused):
            lines = map(json.loads, self.call(f"exams/{exam}/exam.jsonl").splitlines())
            return [(line["number"], line["seen"]) for line in lines if "number" in line]
        return []


def openings(address):
    """Milliseconds until Chromium has drawn the list of patients: from following its link, and from a reload."""
    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        page.add_init_script(NOTE_THE_LIST)
        page.goto(f"http://{address}/#token={TOKEN}")
        page.wait_for_selector("#patients td")
        for _ in range(OPENINGS):
            page.reload(wait_until="commit")
            time.sleep(0.5)  # so that asking doesn't slow the page
            loaded = page.evaluate(WHEN_SHOWN)
            page.get_by_role("link", name="New visit").click()
            page.wait_for_selector("form")
            clicked = page.evaluate("shownAt = null; location.hash = '/patients'; performance.now()")
            yield page.evaluate(WHEN_SHOWN) - clicked, loaded


def pace(folder):
    def sit(patient):
        time.sleep(patient.random.uniform(0, ARRIVING))
        patient.connect(address)
        while time.monotonic() < end:
            patient.step()
            time.sleep(patient.random.uniform(*PACE))

    def draw_reports():
        printer.connect(address)
        while time.monotonic() < end:
            (exam,) = json.loads(printer.call(f"exams?patient=P-{PATIENTS - 1}&limit=1"))
            printer.call(f"exams/{exam['id']}/printout.pdf")
            printer.call(f"progression/report.pdf?patient={exam['patient']}&eye=OD")

    def open_the_list():
        operator.connect(address)
        while time.monotonic() < end:
            operator.call("patients")
            operator.call("exams?open=true")
            time.sleep(2)

    def watch_and_erase():
        """As the page watches an exam. An old exam is erased every ten seconds."""
        watcher.connect(address)
        old = json.loads(watcher.call(f"exams?skip={STORED // 2}"))
        old = [exam["id"] for exam in old if EXAMS <= int(exam["patient"][2:]) < PATIENTS - 1]
        for second in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
            if state := patients[0].state:
                watcher.call(f"exams/{state['id']}/details")
                watcher.call(f"exams/{state['id']}/result?partial=true")
            if second % 10 == 9:
                watcher.call(f"exams/{old.pop()}", method="DELETE")
            time.sleep(1)

    stock(folder)
    *patients, printer, operator, watcher = map(Patient, range(EXAMS + 3))
    with server(folder) as (_, address), ThreadPoolExecutor(EXAMS + 3) as pool:
        end = time.monotonic() + SECONDS
        for job in [
            pool.submit(draw_reports),
            pool.submit(open_the_list),
            pool.submit(watch_and_erase),
            *(pool.submit(sit, own) for own in patients),
        ]:
            job.result()
        linked, reloaded = zip(*openings(address), strict=True)
    waits = np.concatenate([patient.waits for patient in patients])
    lists = np.add(operator.waits[::2], operator.waits[1::2])
    return [
        (
            f"{EXAMS} follow-ups at a person's pace, with {STORED:,} exams stored, reports drawn without a break, "
            f"an exam watched and others erased; {len(waits):,} requests",
            "median {:.1f} ms, 99th percentile {:.1f} ms, most {:.0f} ms".format(
                *1000 * np.quantile(waits, [0.5, 0.99, 1])
            ),
        ),
        (
            f"Meanwhile, the two requests for the list of patients, {len(lists)} times",
            "median {:.0f} ms, most {:.0f} ms".format(*1000 * np.quantile(lists, [0.5, 1])),
        ),
        *(
            (
                f"Afterwards, that list drawn in Chromium from {start}, {OPENINGS} times",
                "median {:.0f} ms, most {:.0f} ms".format(*np.quantile(times, [0.5, 1])),
            )
            for start, times in (("its link", linked), ("a reload of the whole page", reloaded))
        ),
    ]


def interrupted(folder, how):
    def hurry(patient):
        patient.connect(address)
        with suppress(OSError, http.client.HTTPException):
            while True:
                patient.step_or_give_up()

    patients, chance = list(map(Patient, range(4))), random.Random(0)
    for _ in range(STOPS):
        with server(folder) as (process, address), ThreadPoolExecutor(len(patients)) as pool:
            threading.Timer(chance.uniform(0.8, 1.6), process.send_signal, [how]).start()
            list(pool.map(hurry, patients))
            assert process.wait() == (0 if how == signal.SIGTERM else -how)
        if how == signal.SIGTERM:
            for other in folder.glob("exams.sqlite-*"):
                other.unlink()
    total = lost = extra = 0
    with server(folder) as (_, address):
        for patient in patients:
            patient.connect(address)
            patient.step_or_give_up()
            for exam, sent in patient.acknowledged.items():
                stored = patient.stored(exam)
                total, lost = total + len(sent), lost + len(set(sent) - set(stored))
                extra += len(stored) - len(set(sent) & set(stored))
    kept = ", keeping only the `.sqlite` file" * (how == signal.SIGTERM)
    return [
        (
            f"{how.name} {STOPS} times, with requests in flight{kept}",
            f"of {total:,} acknowledged answers, {lost} lost and {extra} extra",
        )
    ]


def measure(name):
    with TemporaryDirectory() as scratch:
        if name == "pace":
            return pace(Path(scratch))
        return interrupted(Path(scratch), {"kills": signal.SIGKILL, "stops": signal.SIGTERM}[name])


names = [name for name in sys.argv[1:] if name != "--small"] or ["pace", "kills", "stops"]
print_markdown(["What", "Measured"], [row for name in names for row in measure(name)])
