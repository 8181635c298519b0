import csv

import numpy as np
import pytest

from wherenext import InputError
from wherenext.perimetry import GRID_10_2, GRID_24_2
from wherenext.perimetry.io.grids import read_grid
from wherenext.perimetry.simulation.cohort import read_cohort, synthetic_cohort

HEADER = ["id", "age", *(f"l{number}" for number in range(1, 55))]


def write(tmp_path, header=HEADER, separator=",", top="", **cells):
    """Two fields of 30 dB, with these cells changed in the second."""
    rows = [header, ["30"] * len(header), [cells.get(name.lower(), "30") for name in header]]
    path = tmp_path / "eyes.csv"
    path.write_text(top + "\n".join(separator.join(row) for row in rows), encoding="utf-8")
    return path


def test_a_european_spreadsheet_reads_correctly(tmp_path):
    cells = {"l1": "<0", "l2": "-2", "l3": "27,5", "l4": "50", "l5": "< 0", "l26": "", "l35": "NA", "l36": "7"}
    path = write(tmp_path, [name.upper() for name in HEADER], ";", "\ufeffClinic export;;\n\n", age="61,5", **cells)
    cohort = read_cohort(path)
    assert cohort.fields[1, :5].tolist() == [0, 0, 27.5, 40, 0]
    assert cohort.grid.to_points(cohort.fields)[1, 35] == 7
    assert cohort.age.tolist() == [30, 61.5]
    assert not cohort.synthetic


def test_a_patient_is_the_same_however_a_spreadsheet_spells_the_id(tmp_path):
    cohort = read_cohort(write(tmp_path, id="30.0", age="90+"))
    assert (cohort.patient.tolist(), cohort.age[1]) == (["30", "30"], 90)


@pytest.mark.parametrize("word", ["Mean", "TOTAL:", "Grand total"])
def test_a_closing_summary_is_not_a_patient(tmp_path, word):
    with pytest.warns(UserWarning, match=f"row 3: left out '{word}'"):
        assert read_cohort(write(tmp_path, id=word)).patient.tolist() == ["30"]


def test_columns_are_found_by_name_not_by_place(tmp_path):
    cohort = read_cohort(write(tmp_path, sorted(HEADER), l2="2", l10="10"))
    assert cohort.fields[1, [1, 9]].tolist() == [2, 10]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"l7": "blind"}, "row 3, column l7: 'blind' is not a number"),
        ({"l7": "51"}, "row 3, column l7: '51' is over 50"),
        ({"l7": "-25"}, "row 3, column l7: '-25' is under -10"),
        ({"l7": ""}, "row 3, column l7: no value"),
        ({"l7": "1,2"}, "row 3: 57 values, but the header has 56"),
        ({"id": ""}, "row 3, column id: a patient's id needs"),
        ({"age": "22000"}, "row 3, column age: '22000' is over 120"),
        ({"header": HEADER[1:]}, "row 1: missing the column id"),
        ({"header": HEADER[:8] + HEADER[9:]}, "row 1: 53 points, but the 24-2 grid has 54: missing l7"),
        ({"header": [*HEADER, "l55"]}, "row 1: 55 points, but the 24-2 grid has 54: unexpected l55"),
        ({"header": [*HEADER, "L01"]}, "row 1: point 1 has two columns"),
    ],
)
def test_bad_cohorts_name_the_file_the_row_and_the_cause(tmp_path, changes, message):
    with pytest.raises(InputError) as refusal:
        read_cohort(write(tmp_path, **changes))
    assert f"eyes.csv, {message}" in str(refusal.value)


def test_the_bundled_cohort_says_that_it_is_synthetic():
    assert "200 synthetic fields" in str(synthetic_cohort())


@pytest.mark.parametrize(
    ("name", "fields", "patients", "grid"),
    [
        ("uwhvf-validation", 600, 156, GRID_24_2),
        ("halifax-retest", 360, 30, GRID_24_2),
        ("sunyiu-healthy", 263, 91, GRID_24_2),
        ("sunyiu-healthy-10-2", 55, None, GRID_10_2),
    ],
)
def test_the_public_cohorts(shared, name, fields, patients, grid):
    cohort = read_cohort(shared / f"perimetry/{name}.csv")
    assert (len(cohort), cohort.grid) == (fields, grid)
    assert patients in (None, len(set(cohort.patient)))


@pytest.mark.parametrize("grid", [GRID_24_2, GRID_10_2], ids=repr)
def test_the_grids_are_the_published_ones(shared, grid):
    path = shared / f"perimetry/grid-{grid.name}.csv"
    assert list(grid.points) == [
        (int(row["X"]), int(row["Y"])) for row in csv.DictReader(path.read_text().splitlines())
    ]
    assert read_grid(path) is grid


def test_no_synthetic_eye_copies_a_training_eye(shared):
    real = read_cohort(shared / "perimetry/uwhvf-train.csv").fields
    assert min(np.count_nonzero(real != field, axis=1).min() for field in synthetic_cohort().fields) > 10


def test_a_grid_file_is_ordered_by_its_ids_and_knows_the_blind_spot(tmp_path):
    (tmp_path / "mine.csv").write_text("LocID;X;Y\n3;15;-3\n1;0;2,5\n2;4;0\n")
    grid = read_grid(tmp_path / "mine.csv")
    assert (grid.points, grid.blind_spot) == (((0, 2.5), (4, 0), (15, -3)), (2,))
