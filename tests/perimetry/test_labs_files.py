"""Files as labs really have them: nothing is misread, dropped or overwritten in silence."""

import csv
import datetime as dt
import shutil
from pathlib import Path
from warnings import simplefilter

import numpy as np
import openpyxl
import pymupdf
import pytest

from wherenext import InputError
from wherenext.perimetry import GRID_10_2, GRID_24_2, Exam, indices, progression, read_fields

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SAMPLES = Path(__file__).parents[1] / "samples/fields"
X, Y = np.array(GRID_24_2.points).T
HILL = (33 - 0.25 * np.hypot(X, Y)).round()


def write(*tests, name="tests.csv", prefix="l"):
    """Each test is a dict of columns, with any thresholds under `db`."""
    rows = [
        {key: value for key, value in test.items() if key != "db"}
        | {f"{prefix}{n}": db for n, db in enumerate(test.get("db", HILL), start=1)}
        for test in tests
    ]
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(max(rows, key=len)))
        writer.writeheader()
        writer.writerows(rows)
    return name


def visit(**columns):
    return {"id": "p", "eye": "OD", "age": 60} | columns


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("open-quote-drops-rows/open.csv", "row 4: a quote is left open"),
        ("open-quote-drops-rows/ditto.csv", "row 4: a quote is left open"),
        ("ids-merge-or-split/excel-exponent.csv", "column id: a spreadsheet has rounded"),
        ("ids-merge-or-split/na.csv", "would merge different people"),
        ("damaged-exam-accepted/threshold-2406.jsonl", "damaged"),
        ("damaged-exam-accepted/answers-lost.jsonl", "damaged"),
        ("deviations-read-as-thresholds/table.csv", "look like deviations"),
        ("id-beats-patient-id/id-and-patient-id.csv", "'id' and 'patient_id'"),
        ("implausible-values/future.csv", "row 2, column date"),
        ("implausible-values/null-date.csv", "row 2, column date"),
        ("implausible-values/dob-yy.csv", "row 2, column dob"),
        ("implausible-values/fp-percent.csv", "could be 1% or 100%"),
        ("dicom-not-white-thresholds/screening.dcm", "a screening test"),
    ],
)
def test_what_cannot_be_right_is_refused_with_its_cause(wherenext, file, message):
    assert message in wherenext.refusal("perimetry", "indices", SAMPLES / file)


@pytest.mark.parametrize(
    ("file", "value", "expected"),
    [
        ("ids-merge-or-split/nbsp.csv", lambda test: test.id, ["Anna Berg"] * 2),
        ("ids-merge-or-split/nfd.csv", lambda test: test.id, ["Ren\u00e9"] * 2),
        ("wide-table-taken-for-eyesuite/table.csv", lambda test: test.threshold[:4].tolist(), [[22, 29, 32, 32]]),
        ("hvf-script-sheet/sheet.tsv", lambda test: (test.grid, *test.threshold[:4]), [(GRID_24_2, 22, 29, 32, 32)]),
        ("eyesuite-screened-points/export.csv", lambda test: test.threshold.tolist(), [[27] * 24]),
        ("eyesuite-test-without-points/export.csv", lambda test: test.grid.size, [24]),
        ("eyesuite-blue-yellow/export.csv", lambda test: test.stimulus, ["white size III", "blue on yellow size V"]),
        ("eyesuite-column-22/export.csv", lambda test: (test.threshold[0], test.scale_assumed), [(29, True)]),
        ("dicom-report-beside-field", lambda test: test.id, ["T-01"]),
        (
            "dicom-retest-placeholder/field.dcm",
            lambda test: (test.threshold[0], "filler" in test.caution),
            [(30, True)],
        ),
        ("dicom-not-white-thresholds", lambda test: (test.colour, indices(test).md), [("red", None)]),
        ("central-points-dropped/field.dcm", lambda test: len(test.threshold), [64]),
        ("unread-columns/fp-percent-head.csv", lambda test: test.false_positive, [0.4]),
        ("implausible-values/duration-excel.csv", lambda test: test.seconds, [312]),
        ("side-column-refuses/duration-secs.csv", lambda test: test.seconds, [312]),
        ("side-column-refuses/site-clinic.csv", lambda test: test.eye, ["OD"]),
        ("styled-empty-row/book.xlsx", lambda test: test.id, ["P0", "P1", "P2", "P3", "P4"]),
    ],
)
def test_the_right_value_is_read(file, value, expected):
    assert list(map(value, read_fields(SAMPLES / file))) == expected


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing is slow, and these tests don't look at the page."""
    monkeypatch.setattr("wherenext.perimetry.printout.documents.write_printout", lambda _, path: {"report": path})


@pytest.mark.parametrize(
    "file", ["visit-order/visit-words.csv", "visit-order/visit-dates.csv", "unread-columns/date-of-test.csv"]
)
def test_the_latest_test_is_the_one_that_is_printed(wherenext, undrawn, file):
    header, *rows = (SAMPLES / file).read_text().splitlines()
    Path("reversed.csv").write_text("\n".join([header, *reversed(rows)]))
    for path in (SAMPLES / file, "reversed.csv"):
        assert wherenext.json("perimetry", "report", path)["results"][0]["md"] == pytest.approx(-12.4, abs=0.1)


def test_each_patient_has_a_printout_of_their_own_in_any_command(wherenext, undrawn):
    def paths(file, *flags):
        found = wherenext.json("perimetry", "report", SAMPLES / "printout-names-clash" / file, *flags)
        return [result["report"] for result in found["results"]]

    assert len({*paths("three.csv")}) == 3
    assert len({*paths("two.csv", "--id=12/3"), *paths("two.csv", "--id=12-3")}) == 2


@pytest.mark.parametrize(
    ("columns", "prefix"),
    [
        ({"id": "p", "tdate": "2020-03-25", "sage": 60, "seye": "OS", "sfp": 0.04, "sduration": "00:05:00"}, "L"),
        ({"eyeid": "p", "date": "2020-03-25", "age": 60, "righteye": 0, "falseposrate": 0.04, "duration": 300}, "s"),
        (
            {"patientid": "p", "eyeid": "OS", "examdate": "2020-03-25", "age": 60, "fpr": 0.04, "duration": "5:00"},
            "sen",
        ),
        (
            {
                "Subject No.": "p",
                "Eye tested": "left",
                "Date of exam (dd/mm/yyyy)": "25/03/2020",
                "Age at test (months)": 720,
                "False positives [%]": 4,
                "Test duration (min)": 5,
            },
            "Sensitivity ",
        ),
    ],
    ids=["old visualFields", "vfprogression", "PyVisualFields", "English"],
)
def test_other_tools_names_for_columns(columns, prefix):
    (test,) = read_fields(write(columns, prefix=prefix))
    found = test.id, test.eye, test.date, test.age, test.false_positive, test.seconds, test.threshold.tolist()
    assert found == ("p", "OS", dt.date(2020, 3, 25), 60, 0.04, 300, HILL.tolist())


def test_pyopvs_table_of_points(wherenext):
    import pyopv

    wherenext("perimetry", "convert", write(visit(eye="OS", db=[-2, *HILL[1:]])), "--out=one.dcm")
    pyopv.read_dicom("one.dcm").pointwise_to_pandas().to_csv("points.csv")
    (test,) = read_fields("points.csv")
    assert (test.id, test.eye, test.threshold.tolist()) == ("p", "OS", [-2, *HILL[1:]])


@pytest.mark.parametrize(
    ("grid", "step", "stated"), [(GRID_24_2, 6, "24-2"), (GRID_10_2, 2, "10-2"), (GRID_10_2, 2, "")]
)
def test_a_left_eye_in_hvf_extraction_scripts_plot(grid, step, stated):
    plot, db = [""] * 100, [n % 30 for n in range(len(grid.points))]
    for (x, y), value in zip(grid.points, db, strict=True):
        plot[int(10 * (4.5 - y / step) + 4.5 - x / step)] = value
    about = {"id": "p", "laterality": "Left", "test_date": "03-04-2021", "field_size": stated, "db": []}
    (test,) = read_fields(write(about | {f"raw{n}": cell for n, cell in enumerate(plot)}))
    assert (test.grid, test.threshold.tolist(), test.date) == (grid, db, dt.date(2021, 3, 4))


def test_columns_are_named_when_unused_and_can_be_mapped(wherenext):
    simplefilter("always", UserWarning)
    path = write({"who": "p", "eye": "OD", "seen on": "2020-03-25", "iop": 21, "duration": "long"}, prefix="q")
    assert "--column" in wherenext.refusal("perimetry", "indices", path)
    flags = "--column=id=who", "--column=date=Seen on", "--column=points=q"
    warnings = wherenext.warnings("perimetry", "indices", path, *flags)
    assert "these columns are not read: iop\n" in warnings
    assert "row 2, column duration" in warnings
    (row,) = csv.DictReader(Path("indices.csv").read_text().splitlines())
    assert (row["id"], row["date"]) == ("p", "2020-03-25")
    assert "knows no 'dat'" in wherenext.refusal("perimetry", "indices", path, *flags, "--column=dat=iop")


def test_a_table_may_lack_the_blind_spot_or_mix_grids():
    (test,) = read_fields(write(visit(db=HILL[GRID_24_2.tested])))
    np.testing.assert_array_equal(test.threshold, GRID_24_2.to_points(HILL[GRID_24_2.tested]))
    mixed = read_fields(write(*(visit(db=[20] * count) for count in (54, 76, 68))))
    assert [test.grid.name for test in mixed] == ["24-2", "30-2", "10-2"]
    with pytest.raises(InputError, match=r"60 points, but the G grid has 59.*The 24-2C has 64"):
        read_fields(write(visit(db=[20] * 60)))


def test_a_workbooks_percent_format_is_not_divided_twice():
    book = openpyxl.Workbook()
    book.active.append(["id", "FP (%)", *(f"l{n}" for n in range(1, 55))])
    book.active.append(["p", 0.4, *HILL])
    book.active["B2"].number_format = "0%"
    book.save("book.xlsx")
    assert read_fields("book.xlsx")[0].false_positive == 0.4


def test_a_deep_defect_at_points_without_norms_is_never_normal(wherenext):
    (result,) = wherenext.json("perimetry", "report", SAMPLES / "central-points-dropped")["results"]
    assert result["hemifield"] == "Deep defect at points without norms"
    assert "other 10 points have no norms. 5 of those have a deep defect" in " ".join(result["notices"])


@pytest.mark.parametrize(("grid", "points"), [("G", 59), ("24-2C", 64)])
def test_every_point_of_a_dense_grid_has_a_label_of_its_own(wherenext, grid, points):
    wherenext("perimetry", "report", write(visit(age="", db=[28] * points)), "--grid", grid, "--out=dense.pdf")
    boxes = np.array([word[:4] for word in pymupdf.open("dense.pdf")[0].get_text("words") if word[4] == "28"])
    gaps = abs((boxes[:, None, :2] + boxes[:, None, 2:]) - (boxes[:, :2] + boxes[:, 2:])) / 2
    sizes = (boxes[:, 2] - boxes[:, 0])[:, None] * [1, 0.6]  # the height of digits, and not of their line
    assert len(boxes) == points
    assert (gaps < (sizes[:, None] + sizes) / 2).all(axis=2).sum() == points


def verdicts(wherenext, path):
    return [row | {"source": "", "time": ""} for row in wherenext.json("perimetry", "indices", path)["results"]]


@pytest.mark.parametrize("out", ["out.csv", "out.dcm"])
@pytest.mark.parametrize(
    "make",
    [
        lambda _: SAMPLES / "convert-loses-cautions/unreliable.jsonl",
        lambda _: SAMPLES / "convert-loses-cautions/narrow.jsonl",
        lambda _: SAMPLES / "dicom-not-white-thresholds/red.dcm",
        lambda _: SAMPLES / "eyesuite-screened-points/export.csv",
        lambda _: SAMPLES / "central-points-dropped/field.dcm",
        lambda _: write(visit(age=60.9, stimulus_size="V", strategy="SITA Fast", reliable="no")),
        lambda wherenext: wherenext.json("perimetry", "exam", "--strategy=fast", "--grid=30-2", "--seed=0")["exam"],
    ],
)
def test_converting_a_test_never_changes_its_verdict(wherenext, make, out):
    wherenext("perimetry", "convert", path := make(wherenext), "--out", out)
    assert verdicts(wherenext, out) == verdicts(wherenext, path)
    assert verdicts(wherenext, out)[0]["cautions"]
    assert read_fields(out)[0].bounds == read_fields(path)[0].bounds


def test_a_devices_zest_is_not_judged_as_ours():
    theirs, unnamed = read_fields(write(visit(strategy="zest"), visit(strategy="")))
    assert indices(theirs) == indices(unnamed)


def test_size_v_needs_a_labs_own_norms_which_are_called_theirs(wherenext):
    rng = np.random.default_rng(0)
    write(
        *(visit(id=n, age=40 + n, size="V", db=HILL + 3 + rng.normal(size=54)) for n in range(40)), name="healthy.csv"
    )
    assert indices(read_fields(write(visit(size="V")))[0]).md is None
    (result,) = wherenext.json("perimetry", "report", "tests.csv", "--norms=healthy.csv")["results"]
    assert result["md"] == pytest.approx(-3, abs=0.2)
    assert "Norms: your own, from healthy.csv" in Path(result["report"]).read_text()


def test_tests_of_other_kinds_and_copies_are_passed_over_by_name(wherenext):
    rows = [visit(date=f"202{n}-01-01", strategy="SITA", db=HILL - n) for n in range(3)]
    write(*rows, rows[0] | {"eye": "OU"}, rows[0] | {"strategy": "Two-zone screening"})
    wherenext("perimetry", "convert", "tests.csv", "--to=dicom", "--out=copies")
    found = wherenext.json("perimetry", "indices", "tests.csv", "copies")
    assert len(found["results"]) == 3
    assert [test["source"] for test in found["left_out"]] == [
        "tests.csv, row 5",
        "tests.csv, row 6",
        *(f"copies/field-{n}.dcm" for n in (1, 2, 3)),
    ]


def test_an_undated_file_and_its_copy_count_once_but_its_own_repeats_stay():
    shutil.copy(write(visit(), visit()), "copy.csv")
    assert len(read_fields("tests.csv", "copy.csv")) == 2


@pytest.mark.parametrize(
    ("command", "own"),
    [
        (["convert", "tests.csv", "--out=a.csv"], "a.csv"),
        (["convert", "tests.csv", "--out=a.dcm"], "a.dcm"),
        (["indices", "tests.csv", "--out=a.csv"], "a.csv"),
        (["report", "tests.csv", "--out=a.html"], "a.pdf"),
        (["progression", "tests.csv", "--out=a.pdf"], "a.html"),
    ],
)
def test_a_users_file_is_replaced_only_by_force(wherenext, command, own):
    write(visit())
    Path(own).write_text("mine")
    assert f"{own}: this is there already" in wherenext.refusal("perimetry", *command)
    assert Path(own).read_text() == "mine"
    wherenext("perimetry", *command, "--force")
    assert Path(own).read_bytes() != b"mine"


def test_our_own_report_is_replaced_and_a_default_output_takes_a_new_name(wherenext):
    for _ in range(2):
        wherenext("perimetry", "report", write(visit(age="")), "--out=a.html")
        wherenext("perimetry", "indices", "tests.csv")
    assert sorted(map(str, Path().iterdir())) == ["a.html", "a.pdf", "indices-2.csv", "indices.csv", "tests.csv"]


@pytest.mark.parametrize("to", ["csv", "dicom"])
def test_an_export_leaves_no_named_files_of_an_earlier_one(wherenext, to):
    write(*(visit(id=n, name="Zoe Quill", db=[20] * count) for n, count in enumerate((54, 54, 68))))
    wherenext("perimetry", "convert", "tests.csv", "--to", to, "--out=shared", "--keep-names")
    command = "perimetry", "convert", write(visit()), "--to", to, "--out=shared"
    assert "--force" in wherenext.refusal(*command)
    wherenext(*command, "--force")
    assert [b"Quill" in path.read_bytes() for path in Path("shared").iterdir()] == [False]


@pytest.mark.parametrize(("first", "then"), [("csv", "dicom"), ("dicom", "csv")])
def test_a_nameless_export_is_not_put_beside_a_named_one(wherenext, first, then):
    command = "perimetry", "convert", write(visit(name="Zoe Quill")), "--out=shared", "--force", "--to"
    wherenext(*command, first, "--keep-names")
    assert "holds names" in wherenext.refusal(*command, then)


@pytest.mark.parametrize("other", ["a-2023.dcm", "a-10-2.csv"])
def test_force_leaves_other_exports_of_a_like_name(wherenext, other):
    for out in (other, f"a{Path(other).suffix}"):
        wherenext("perimetry", "convert", write(visit()), "--out", out, "--force")
    assert len(read_fields(other)) == 1


@pytest.mark.parametrize("command", ["convert", "indices", "progression"])
@pytest.mark.parametrize("source", ["tests.csv", "."])
def test_not_even_force_replaces_what_is_read(wherenext, command, source):
    before = Path(write(visit(), visit(id="q"))).read_bytes()
    out = "--out=tests.html" if command == "progression" else "--out=tests.csv"
    assert "being read" in wherenext.refusal("perimetry", command, source, out, "--force")
    assert Path("tests.csv").read_bytes() == before


def test_a_converted_file_is_not_rescaled_again(wherenext):
    wherenext("perimetry", "convert", write(visit()), "--scale=4000", "--out=a.csv")
    assert read_fields("a.csv", scale=4000)[0].threshold == pytest.approx(HILL + 3.98)


def test_years_followed_are_kept_when_the_age_is_only_that_at_baseline(wherenext):
    write(*(visit(age=60.4, yearsfollowed=year, db=HILL - year) for year in range(3)))
    wherenext("perimetry", "convert", "tests.csv", "--out=a.csv")
    assert progression(read_fields("a.csv")).mean_slope == pytest.approx(-1)


def test_a_copy_keeps_the_graver_caution_whichever_is_read_first():
    files = write(visit(date="2020-01-05")), write(visit(date="2020-01-05", fpr=0.4), name="b.csv")
    assert [test.unreliable for order in (files, files[::-1]) for test in read_fields(*order)] == [True, True]


@pytest.mark.parametrize(
    ("columns", "attribute", "expected"),
    [
        ({"date (yy-mm-dd)": "21-03-15"}, "date", dt.date(2021, 3, 15)),
        ({"strategy": "SITA-SWAP"}, "colour", "blue on yellow"),
        ({"strategy": "FDT ZEST"}, "colour", "other"),
        ({"malfixnum": 3, "malfixdenom": 12}, "fixation_losses", 0.25),
        ({"pattern": "p24d2"}, "grid", GRID_24_2),
    ],
)
def test_what_a_column_tells_of_a_test(columns, attribute, expected):
    assert getattr(read_fields(write(visit(**columns)))[0], attribute) == expected


@pytest.mark.parametrize(("pattern", "message"), [("60-4", "the pattern is the 60-4"), ("C-76 Screening", "screening")])
def test_a_stated_pattern_is_heeded(wherenext, pattern, message):
    assert message in wherenext.refusal("perimetry", "indices", write(visit(pattern=pattern, db=[25] * 76)))


def test_indices_needs_no_order_of_visits(wherenext):
    write(visit(visit="pre-op"), visit(visit="post-op", db=HILL - 1))
    assert len(wherenext.json("perimetry", "indices", "tests.csv")["results"]) == 2
    assert "can't be put in order" in wherenext.refusal("perimetry", "report", "tests.csv")


@pytest.mark.parametrize(("name", "statpac", "judged"), [("SS", 1, True), ("SSW", 1, False), ("FT", 0, False)])
def test_a_humphreys_other_stimuli_get_no_white_size_iii_norms(wherenext, name, statpac, judged):
    point = "<THRESHOLD_XY_LOCATION><X>{:g}</X><Y>{:g}</Y><THRESHOLD_1>{:g}</THRESHOLD_1></THRESHOLD_XY_LOCATION>"
    Path("a.xml").write_text(
        f"<PATIENT><BIRTH_DATE>1960-01-01</BIRTH_DATE><VISIT_DATE>2020-01-01</VISIT_DATE><SITE>1</SITE>"
        f"<DISPLAY_NAME>{name}-24-2 Thr</DISPLAY_NAME><STATPAC_STATUS>{statpac}</STATPAC_STATUS>"
        f"<THRESHOLD_SITE_LIST>{''.join(map(point.format, X, Y, HILL))}</THRESHOLD_SITE_LIST></PATIENT>"
    )
    (row,) = wherenext.json("perimetry", "indices", "a.xml")["results"]
    assert (row["md"] is not None) == judged


def test_indices_has_a_row_for_every_test_as_the_python_call_gives_it(wherenext):
    path = write(*(visit(id=n % 60, db=HILL - n % 7, fpr=n % 4 / 10) for n in range(120)), visit(age=""))
    rows = wherenext.json("perimetry", "indices", path, "--points")["results"]
    for row, test in zip(rows[::10], read_fields(path)[::10], strict=True):
        own = indices(test)
        assert (row["md"], row["hemifield"], row["cautions"]) == (
            own.md and round(own.md, 3),
            own.hemifield,
            " ".join(own.notices),
        )
    assert (len(rows), rows[0]["td1"] - rows[5]["td1"], rows[0]["td26"]) == (121, pytest.approx(5), None)


def test_an_exam_on_the_30_2_keeps_its_points():
    exam = Exam("fast", grid="30-2", age=60, seed=0)
    while flash := exam.ask():
        exam.tell(flash.db <= (2 if flash.y == 27 else 33 - np.hypot(flash.x, flash.y) / 4))
    assert "4 of those have a deep defect." in indices(exam.result()).notices


WITH_BLIND_SPOT = HILL * ((X != 15) | (Y != -3))
AS_PRINTED = [db for y in sorted(set(Y), reverse=True) for db in WITH_BLIND_SPOT[y == Y][::-1]]


def test_left_eyes_that_are_written_as_printed_are_mirrored():
    lefts = [visit(id=f"p{n}", eye="OS", db=AS_PRINTED) for n in range(5)]
    for test in read_fields(write(visit(db=WITH_BLIND_SPOT), *lefts)):
        assert (test.threshold.tolist(), test.caution) == (WITH_BLIND_SPOT.tolist(), "")


def test_one_such_eye_may_have_a_nasal_defect_so_it_is_doubted_and_not_changed():
    (test,) = read_fields(write(visit(eye="OS", db=AS_PRINTED)))
    assert test.threshold.tolist() == AS_PRINTED
    assert "blind spot seems to be on the wrong side" in " ".join(indices(test).notices)


def test_real_left_eyes_are_not_taken_for_unmirrored(shared):
    for name in ("uwhvf-train.csv", "halifax-retest.csv", "sunyiu-series.csv"):
        assert not any("blind spot" in test.caution for test in read_fields(shared / "perimetry" / name))


@pytest.mark.parametrize(
    ("cell", "stimulus"),
    [("V, White", "white size V"), ("white size III", "white size III"), ("Size V blue", "blue size V")],
)
def test_a_stimulus_and_a_reliability_are_read_as_a_printout_words_them(cell, stimulus):
    (test,) = read_fields(write(visit(Stimulus=cell, Reliability="*** Low Test Reliability ***")))
    assert (test.stimulus, test.unreliable) == (stimulus, True)


def test_norms_are_not_fitted_on_eyes_with_glaucoma(shared):
    patients = read_fields(shared / "perimetry/halifax-retest.csv")
    with pytest.raises(InputError, match="have deep defects"):
        indices(patients[0], norms=patients)


@pytest.mark.parametrize("form", [str, Path])
def test_a_grid_may_be_given_by_its_file(form):
    Path("mine.csv").write_text("x,y\n3,3\n9,3\n-3,-9\n")
    (test,) = read_fields(write(visit(db=[30, 20, 10])), grid=form("mine.csv"))
    assert test.grid.points == ((3, 3), (9, 3), (-3, -9))
