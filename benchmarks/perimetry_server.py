"""The server under 50 exams at once, and under 20 kills: `python benchmarks/perimetry_server.py [pace kills]`."""

import http.client
import json
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import numpy as np
from common import COMMAND, print_markdown

from wherenext.perimetry import GRID_24_2, Observer
from wherenext.perimetry.simulation.cohort import synthetic_cohort

EXAMS, SECONDS, KILLS = 50, 60, 20
PACE = (0.6, 1.8)
"""Seconds from a stimulus to its answer."""
EYES = [dict(zip(GRID_24_2.points, field, strict=True)) for field in GRID_24_2.to_points(synthetic_cohort().fields)]


@contextmanager
def server(folder):
    with subprocess.Popen(
        [*COMMAND, "perimetry", "serve", "--port=0", "--json"], cwd=folder, stdout=subprocess.PIPE
    ) as process:
        try:
            yield process, urlsplit(json.loads(process.stdout.readline())["url"]).netloc
        finally:
            process.kill()


class Patient:
    """Takes exam after exam, and remembers every answer that the server acknowledged."""

    def __init__(self, number):
        self.eye, self.random, self.state = EYES[number], random.Random(number), None
        self.unacknowledged, self.acknowledged, self.waits = None, {}, []

    def connect(self, address):
        self.connection = http.client.HTTPConnection(address, timeout=60)

    def call(self, path, body=None):
        began = time.perf_counter()
        content = None if body is None else json.dumps(body).encode()
        self.connection.request(
            "POST" if content else "GET", f"/api/{path}", content, {"content-type": "application/json"}
        )
        reply = self.connection.getresponse()
        text = reply.read()
        self.waits.append(time.perf_counter() - began)
        assert reply.status < 300, text
        return text

    def step(self):
        if not (self.state and self.state["stimulus"]):
            self.state = json.loads(self.call("exams", {"age": 60}))
            return
        exam, flash = self.state["id"], self.state["stimulus"]
        seen = bool(self.random.random() < Observer().p_seen(self.eye[flash["x"], flash["y"]], flash["db"]))
        answer = self.unacknowledged = self.unacknowledged or {"number": flash["number"], "seen": seen}
        self.state, self.unacknowledged = json.loads(self.call(f"exams/{exam}/answers", answer)), None
        self.acknowledged.setdefault(exam, []).append((answer["number"], answer["seen"]))

    def stored(self, exam):
        lines = map(json.loads, self.call(f"exams/{exam}/exam.jsonl").splitlines())
        return [(line["number"], line["seen"]) for line in lines if "number" in line]


def pace(folder):
    def sit(patient):
        patient.connect(address)
        while time.monotonic() < end:
            time.sleep(patient.random.uniform(*PACE))
            patient.step()

    patients = list(map(Patient, range(EXAMS)))
    with server(folder) as (_, address), ThreadPoolExecutor(EXAMS) as pool:
        end = time.monotonic() + SECONDS
        list(pool.map(sit, patients))
    waits = 1000 * np.concatenate([patient.waits for patient in patients])
    figures = "median {:.1f} ms, 99th percentile {:.1f} ms, most {:.0f} ms".format(*np.quantile(waits, [0.5, 0.99, 1]))
    return f"{EXAMS} exams at a person's pace, {len(waits):,} requests", figures


def kills(folder):
    def hurry(patient):
        patient.connect(address)
        with suppress(OSError, http.client.HTTPException):
            while True:
                patient.step()

    patients, chance = list(map(Patient, range(4))), random.Random(0)
    for _ in range(KILLS):
        with server(folder) as (process, address), ThreadPoolExecutor(len(patients)) as pool:
            threading.Timer(chance.uniform(0.8, 1.6), process.kill).start()
            list(pool.map(hurry, patients))
    total = lost = extra = 0
    with server(folder) as (_, address):
        for patient in patients:
            patient.connect(address)
            patient.step()
            for exam, sent in patient.acknowledged.items():
                stored = patient.stored(exam)
                total, lost = total + len(sent), lost + len(set(sent) - set(stored))
                extra += len(stored) - len(set(sent) & set(stored))
    return (
        f"Killed {KILLS} times, with requests in flight",
        f"of {total:,} acknowledged answers, {lost} lost and {extra} extra",
    )


def measure(name):
    with TemporaryDirectory() as scratch:
        return {"pace": pace, "kills": kills}[name](scratch)


print_markdown(["What", "Measured"], list(map(measure, sys.argv[1:] or ["pace", "kills"])))
