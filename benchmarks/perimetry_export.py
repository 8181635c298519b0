"""How closely the exported step follows `Exam` on the test eyes, and what it costs on one core."""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy and torch read it
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from common import PERIMETRY, print_markdown, wherenext

from wherenext.perimetry import Exam
from wherenext.perimetry.core.grid import GRID_24_2
from wherenext.perimetry.simulation.cohort import read_cohort
from wherenext.perimetry.simulation.observers import OBSERVERS

EXAMS = 100


class Patient:
    """A right eye whose random draws depend on the seed alone, so that the same flashes get the same answers."""

    def __init__(self, truth: np.ndarray, seed: int) -> None:
        self._truth, self._rng = dict(zip(GRID_24_2.points, truth, strict=True)), np.random.default_rng(seed)
        self.flashes: list[tuple[float, float, float]] = []

    def __call__(self, x: float, y: float, db: float) -> tuple[bool, int]:
        """The answer, and its time in ms."""
        self.flashes.append((x, y, db))
        ms = 490 * np.exp(0.05 * max(db - self._truth[x, y], -5) + self._rng.normal(0, 0.18))
        return bool(self._rng.random() < OBSERVERS["clinic"].p_seen(self._truth[x, y], db)), round(ms)


def in_python(show: Patient, seed: int, age: float) -> np.ndarray:
    exam = Exam("standard", seed=seed, age=age)
    while (stimulus := exam.ask()) is not None:
        seen, ms = show(stimulus.x, stimulus.y, stimulus.db)
        exam.tell(seen, response_ms=ms)
    return exam.result().threshold


def embedded(
    step: onnxruntime.InferenceSession, show: Patient, seed: int, age: float, seconds: list[float]
) -> np.ndarray:
    inputs = {
        "state": np.zeros(step.get_inputs()[0].shape, np.float32),
        "answer": np.int64([-1]),
        "seed": np.int64([seed]),
        "age": np.float32([age]),
        "left_eye": np.array([False]),
        "previous": np.full(54, np.nan, np.float32),
    }
    while True:
        started = time.perf_counter()
        state, stimulus, stop, threshold, *_ = step.run(None, inputs)
        seconds.append(time.perf_counter() - started)
        if stop[0]:
            return threshold
        seen, ms = show(*stimulus.tolist())
        inputs.update(state=state, answer=np.int64([seen]), response_ms=np.float32([ms]))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(wherenext("perimetry", "export", "--out", folder)["model"]).read_bytes()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    step = onnxruntime.InferenceSession(model, options)

    cohort = read_cohort(PERIMETRY / "uwhvf-test.csv")
    rows = np.random.default_rng(0).choice(len(cohort), EXAMS, replace=False)
    truths = cohort.grid.to_points(cohort.fields[rows])
    python, graph, same, seconds = [], [], [], []
    for seed, (truth, age) in enumerate(zip(truths, cohort.age[rows], strict=True)):
        one, other = Patient(truth, seed), Patient(truth, seed)
        python.append(in_python(one, seed, age))
        graph.append(embedded(step, other, seed, age, seconds))
        same.append(one.flashes == other.flashes)

    median, slow = 1000 * np.quantile(seconds, [0.5, 0.99])
    figures = [
        ("exams with identical flashes", f"{sum(same)} of {EXAMS} ({np.mean(same):.0%})"),
        ("largest threshold difference in those", f"{np.nanmax(abs(np.subtract(python, graph)[same])):.5f} dB"),
        ("MSE of `Exam`", f"{np.nanmean((python - truths) ** 2):.2f} dB²"),
        ("MSE of the file", f"{np.nanmean((graph - truths) ** 2):.2f} dB²"),
        ("one step, median", f"{median:.1f} ms"),
        ("one step, 99th percentile", f"{slow:.1f} ms"),
        ("file", f"{len(model) / 1000:.0f} kB"),
        ("state", f"{4 * step.get_inputs()[0].shape[0] / 1000:.0f} kB"),
    ]
    print_markdown(["", "measured"], figures)


if __name__ == "__main__":
    main()
