import csv
from pathlib import Path

import numpy as np
import pymupdf
import pytest

from wherenext.perimetry import GRID_24_2
from wherenext.perimetry.analysis.deviations import Deviations
from wherenext.perimetry.analysis.normative import fit_norms
from wherenext.perimetry.analysis.norms import bundled_norms
from wherenext.perimetry.simulation.cohort import read_unclipped

X, Y = np.array(GRID_24_2.points).T
NORMS = bundled_norms(GRID_24_2)
NORMAL = np.nan_to_num(GRID_24_2.to_points(NORMS.intercept + 60 * NORMS.slope))


def write(*tests, patient="7"):
    """Each test is a dict of columns, with its thresholds under `db`."""
    rows = [{"id": patient, "eye": "OD", "age": 60} | test for test in tests]
    rows = [row | {f"l{n}": db for n, db in enumerate(row.pop("db"), start=1)} for row in rows]
    rows = [{key: value for key, value in row.items() if key != "db"} for row in rows]
    with Path("tests.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return "tests.csv"


@pytest.mark.parametrize(
    ("db", "md", "vfi", "hemifield"),
    [
        (NORMAL, 0, 100, "Within normal limits"),
        (NORMAL - 6, -6, 100, "General reduction in sensitivity"),
        (NORMAL + 8, 8, 100, "Abnormally high sensitivity"),
        (np.where(Y > 0, -2, NORMAL), None, 50, "Outside normal limits"),
        (np.where(X < -10, 5, NORMAL), None, None, "Outside normal limits"),
        (np.full(54, -2.0), None, 0, None),
    ],
)
def test_fields_with_known_indices(db, md, vfi, hemifield):
    found = Deviations(db[None, GRID_24_2.tested], np.array([60.0]), NORMS)
    assert md is None or found.md[0] == pytest.approx(md)
    assert vfi is None or found.vfi[0] == pytest.approx(vfi)
    assert hemifield in (None, found.hemifield[0])


def test_the_indices_are_those_of_pyvisualfields(shared):
    import pandas as pd
    from PyVisualFields import Deviation_Analysis as theirs

    table = pd.read_csv(path := shared / "perimetry/halifax-retest.csv")
    pattern = theirs.py_getpd(total := theirs.py_gettd(table))
    parts = [total, pattern, theirs.py_gettdp(total), theirs.py_getpdp(pattern)]
    expected = theirs.py_getgl(pd.concat([table, *(part.iloc[:, -54:] for part in parts)], axis=1))

    patients = read_unclipped(path)
    for norms in (NORMS, fit_norms(read_unclipped(shared / "perimetry/sunyiu-healthy.csv"))):
        ours = Deviations(patients.fields, patients.age, norms)
        np.testing.assert_allclose([ours.md, ours.psd, ours.vfi], [expected.tmd, expected.psd, expected.vfi], atol=1e-3)
        levels = parts[2].iloc[:, -54:].to_numpy()[:, GRID_24_2.tested]
        assert np.mean((ours.probability("total") <= 0.05) == (levels <= 0.05)) > 0.998
        assert np.mean((ours.probability("total") <= 0.02) == (levels <= 0.02)) > 0.998


def test_a_left_eye_is_drawn_as_it_sees_on_one_grey_page(wherenext):
    db = NORMAL.round()
    db[18], db[3] = 11, -2  # the upper nasal step, and the top row's temporal end
    path = write({"db": db, "eye": "OS", "fl": 0.25, "duration": "00:05:18", "name": "Zoe Quill"}, patient="<b>$7$")
    (result,) = wherenext.json("perimetry", "report", path)["results"]
    (page,) = pymupdf.open(result["pdf"])
    text, html = page.get_text(), Path(result["report"]).read_text()
    for words in ("left eye", "<b>$7$", "25% XX", "5:18", "Low test reliability", "VFI", "not a medical device"):
        assert words in text
    assert "&lt;b&gt;$7$" in html
    assert "Quill" not in text + html
    assert "Uncertainty" not in text

    (title,), (below,) = page.search_for("Threshold (dB)"), page.search_for("<0")
    nasal = next(word for word in page.get_text("words") if word[4] == "11")
    assert below.x1 < (title.x0 + title.x1) / 2 < title.x1 < nasal[0]
    assert title.y0 < below.y0 < nasal[1]
    pixels = np.frombuffer(page.get_pixmap(dpi=30).samples, np.uint8).reshape(-1, 3)
    assert not np.ptp(pixels, axis=1).any()


def test_a_series_has_its_trend_whatever_order_it_is_in(wherenext):
    path = write(*({"db": NORMAL - 1.5 * year, "date": f"{2020 + year}-06-01"} for year in (2, 0, 3, 1)))
    (result,) = wherenext.json("perimetry", "report", path, "--out", "series.pdf")["results"]
    assert (result["date"], result["md"], result["md_slope"]) == (
        "2023-06-01",
        pytest.approx(-4.5),
        pytest.approx(-1.5, abs=0.01),
    )
    assert "MD trend: -1.50" in pymupdf.open("series.pdf")[0].get_text()


def test_an_undated_test_is_never_taken_for_the_latest(wherenext):
    dates = [("2024-01-01", "08:00"), ("2010-01-01", "15:00"), ("", "")]
    path = write(*({"db": NORMAL, "age": "", "date": date, "time": time} for date, time in dates))
    assert wherenext.json("perimetry", "report", path)["results"][0]["date"] == "2024-01-01"


def test_a_series_keeps_to_its_visits_and_to_real_tests(wherenext):
    tests = [{"db": NORMAL - visit, "visit": visit, "type": "pwg"} for visit in (3, 1, 2)]
    path = write(*tests, {"db": NORMAL, "visit": 4, "type": "synthetic"})
    wherenext("perimetry", "convert", path, "--out=converted.csv")
    wherenext("perimetry", "convert", path, "--to=dicom", "--out=converted")
    for file in (path, "converted.csv", "converted"):
        real, synthetic = wherenext.json("perimetry", "report", file)["results"]
        assert (real["tests"], real["md"], synthetic["tests"]) == (3, pytest.approx(-3), 1)


def test_a_labs_own_norms(wherenext):
    rng = np.random.default_rng(0)
    people = [{"id": n, "age": 40 + n, "db": NORMAL + 3 + rng.normal(size=54)} for n in range(40)]
    Path(write(*people)).rename("healthy.csv")
    Path(write(*people[:5])).rename("few.csv")
    path = write({"db": NORMAL})
    assert wherenext.json("perimetry", "report", path, "--norms", "healthy.csv")["results"][0]["md"] == pytest.approx(
        -3, abs=0.15
    )
    assert "at least 20 people" in wherenext.refusal("perimetry", "report", path, "--norms", "few.csv")


def test_our_own_exam_adds_uncertainty_and_says_what_it_is(wherenext):
    wherenext("perimetry", "exam", "--strategy=fast", "--db-range", 10, 40, "--seed=0", "--out=own.jsonl")
    wherenext("perimetry", "report", "own.jsonl", "--out=own.html")
    text = pymupdf.open("own.pdf")[0].get_text()
    assert "Uncertainty" in text
    assert "A simulated patient" in text
    assert "indices are rough" in " ".join(text.split())
    assert "<10" in text  # the eye has points that are worse than the brightest stimulus


def test_without_an_age_nothing_is_compared(wherenext):
    (result,) = wherenext.json("perimetry", "report", write({"db": NORMAL, "age": ""}))["results"]
    assert (result["md"], result["notices"]) == (None, ["No deviations: the age is not stated."])
