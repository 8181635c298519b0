"""How long 30,000 fields take to load: `python benchmarks/perimetry_files.py [ratios]`.

The fields are the training eyes, repeated, with two decimals of noise where the real format has decimals. Slow formats
are timed on fewer, and scaled up.
"""

import csv
import io
import json
import subprocess
import sys
import time
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import openpyxl
import pydicom
from common import PERIMETRY, print_markdown

from wherenext.cli import main
from wherenext.perimetry import read_fields
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.io.dicom.writing import as_dicom
from wherenext.perimetry.simulation.cohort import read_cohort

FIELDS = 30_000
TIMED = """
import sys, time
from wherenext.perimetry import read_fields
began = time.process_time()
print(len(read_fields(sys.argv[1])), time.process_time() - began)
"""

rng, cohort = np.random.default_rng(0), read_cohort(PERIMETRY / "uwhvf-train.csv")
XY = np.array(cohort.grid.points, dtype=int).tolist()
whole = np.nan_to_num(cohort.grid.to_points(cohort.fields[np.arange(FIELDS) % len(cohort)])).astype(int)
fine = (whole + rng.random(whole.shape)).round(2)
WIDE = [["id", "eye", "date", "time", "age", "type", "fpr", "fnr", "fl", "duration", *(f"l{n + 1}" for n in range(54))]]
WIDE += [
    [n // 8, "OD", f"{2010 + n % 8}-03-25", "09:30:00", 60, "pwg", 0, 0, 0, "00:05:00", *db]
    for n, db in enumerate(whole.tolist())
]


def table(path, rows, delimiter=","):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def uwhvf_csv(folder):
    names = [f"{kind}_{n + 1}" for kind in ("Sens", "TD", "PD") for n in range(54)]
    numbers = np.hstack([rng.normal(size=(FIELDS, 19)), fine, (fine - 30).round(2), (fine - 28).round(2)]).tolist()
    header = ["PatID", "Eye", "Age", *(f"summary_{n}" for n in range(19)), *names]
    return table(folder / "a.csv", [header, *([n // 8, "Right", 60, *row] for n, row in enumerate(numbers))])


def uwhvf_json(folder):
    matrices, data = np.full((FIELDS, 8, 9), 100.0), {}
    matrices[:, [(21 - y) // 6 for _, y in XY], [(x + 27) // 6 for x, _ in XY]] = fine
    for n, (matrix, db) in enumerate(zip(matrices.tolist(), fine.tolist(), strict=True)):
        test = {"age": 60.5, "hvf": matrix, "td": matrix, "hvf_seq": db, "td_seq": db}
        data.setdefault(n // 8, {"R": []})["R"].append(test)
    (folder / "a.json").write_text(json.dumps({"data": data}))
    return folder / "a.json"


def rotterdam(folder):
    table(
        folder / "VisualFields.csv",
        [["STUDY_ID", "FIELD_ID", "SITE", "AGE"], *([n // 8, n, "OD", 22000] for n in range(FIELDS))],
    )
    rows = ([n, *xy, db] for n, field in enumerate(whole.tolist()) for xy, db in zip(XY, field, strict=True))
    return table(folder / "VFPoints.csv", [["FIELD_ID", "X", "Y", "THRESHOLD"], *rows])


def eyesuite(folder):
    about = {4: "17.03.1960", 18: 0, 27: "25.03.2020", 30: 54}
    rows = (
        [n, *(about.get(column, "") for column in range(2, 44))]
        + [value for (x, y), db in zip(XY, field, strict=True) for value in (10 * x, 10 * y, 10 * db, -1, 280)]
        for n, field in enumerate(whole.tolist())
    )
    return table(folder / "a.csv", rows, ";")


def workbook(folder):
    book = openpyxl.Workbook()
    for row in WIDE[:3001]:
        book.active.append(row)
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def humphrey(folder):
    site = "<THRESHOLD_XY_LOCATION><X>{}</X><Y>{}</Y><THRESHOLD_1>{}</THRESHOLD_1></THRESHOLD_XY_LOCATION>"
    for n, field in enumerate(whole[:1000].tolist()):
        sites = "".join(site.format(*xy, db) for xy, db in zip(XY, field, strict=True))
        (folder / f"{n}.xml").write_text(
            f"<P><PATIENT_ID>{n}</PATIENT_ID><SITE>1</SITE><THRESHOLD_SITE_LIST>{sites}</THRESHOLD_SITE_LIST></P>"
        )
    return folder


def dicom(folder):
    for n, db in enumerate(fine[:300]):
        (folder / f"{n}.dcm").write_bytes(as_dicom(Record("", cohort.grid, db, str(n), "OD")))
    return folder


FORMATS = {
    "visualFields CSV": lambda folder: table(folder / "a.csv", WIDE),
    "UWHVF CSV": uwhvf_csv,
    "UWHVF JSON": uwhvf_json,
    "Rotterdam pair, or any long table": rotterdam,
    "EyeSuite CSV": eyesuite,
    "`.xlsx`": workbook,
    "Humphrey XML, a file each": humphrey,
    "DICOM, a file each": dicom,
}


def timed(name):
    with TemporaryDirectory() as scratch:
        path = FORMATS[name](Path(scratch))
        count, seconds = map(
            float, subprocess.check_output([sys.executable, "-W", "ignore", "-c", TIMED, path]).split()
        )
    return name, f"{seconds * FIELDS / count:.1f}" + f" (from {count:,.0f})" * (count < FIELDS)


def least_seconds(*jobs):
    """Each job's best of five turns, taken in rotation."""
    times = np.empty((5, len(jobs)))
    for turn, (number, job) in product(range(5), enumerate(jobs)):
        began = time.process_time()
        job()
        times[turn, number] = time.process_time() - began
    return times.min(axis=0)


def parse_with_pydicom(folder):
    for path in folder.iterdir():
        dataset = pydicom.dcmread(path)
        [dataset.get(name) for name in ("PatientID", "PatientAge", "StudyDate", "MeasurementLaterality")]
        for item in dataset.VisualFieldTestPointSequence:
            [item[0x24, element].value for element in (0x90, 0x91, 0x93, 0x94)]


def ratios():
    with TemporaryDirectory() as one, TemporaryDirectory() as other, redirect_stdout(io.StringIO()):
        wide, folder = table(Path(one) / "a.csv", WIDE), dicom(Path(other))
        command = ["perimetry", "indices", str(wide), "--out", one, "--force"]
        reading, whole = least_seconds(lambda: read_fields(wide), lambda: main(command))
        ours, theirs = least_seconds(lambda: read_fields(folder), lambda: parse_with_pydicom(folder))
    rows = {"`indices` / reading the file": whole / reading, "reading DICOM / pydicom's parse": ours / theirs}
    print_markdown(["", "ratio"], [[name, f"{ratio:.2f}"] for name, ratio in rows.items()])


ratios()
if "ratios" not in sys.argv:
    print_markdown(["Format", "Seconds for 30,000 fields"], list(map(timed, FORMATS)))
