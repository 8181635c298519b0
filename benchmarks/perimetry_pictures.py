"""Draws the README's printout and progression report, of one simulated eye whose arcuate defect is spreading."""

import datetime as dt

import numpy as np
import pymupdf
from common import ROOT

from wherenext.files.atomic import write_atomically
from wherenext.perimetry import GRID_24_2, Exam, Field, Observer, Record, progression
from wherenext.perimetry.analysis.eye import Analysis
from wherenext.perimetry.analysis.norms import norms_for
from wherenext.perimetry.printout import documents
from wherenext.perimetry.printout import progression as report

X, Y = np.array(GRID_24_2.points).T
ARC = (Y > 0) * np.exp(-(((np.hypot(X - 3, 1.3 * Y) - 17) / 7) ** 2)) * np.interp(X, [-10, 15], [1, 0.2])
PATIENT = Observer(0.02, 0.02, spread=0.6)


def main() -> None:
    results, rng = list[Field](), np.random.default_rng(0)
    for visit in range(8):
        truth = 32.5 - 0.22 * np.hypot(X, Y) - (8 + 1.6 * visit) * ARC
        exam = Exam("monitor", age=62 + visit / 2, history=results, seed=visit)
        while flash := exam.ask():
            exam.tell(rng.random() < PATIENT.p_seen(truth[flash.point], flash.db))
        results.append(exam.result())
    tests = [
        Record.of(field, "A simulated patient, not a person.")._replace(
            id="example", kind="synthetic", date=dt.date(2022, 3, 14) + dt.timedelta(182 * visit)
        )
        for visit, field in enumerate(results)
    ]
    pages = {"printout": documents.pdf(Analysis(tests, norms_for)), "progression": report.pdf(progression(tests))}
    for name, pdf in pages.items():
        write_atomically(ROOT / f"docs/pictures/{name}.png", pymupdf.open(stream=pdf)[0].get_pixmap(dpi=90).tobytes())


if __name__ == "__main__":
    main()
