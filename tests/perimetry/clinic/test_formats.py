"""Each format's file is written here from its description, with a field whose every value says where it belongs."""

import csv
import datetime
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wherenext import InputError
from wherenext.perimetry import GRID_10_2, GRID_24_2, read_fields

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

POINTS = [f"l{number}" for number in range(1, 55)]
FIELD = [None, *(3 + 7 * number % 33 for number in range(1, 54))]
"""The first point is below 0."""
GRID_30_2 = [(x, y) for y in range(27, -28, -6) for x in range(-27, 28, 6) if x**2 + y**2 < 29**2]


def left_eye(extra=()):
    """x, y and dB as a perimeter states them, in no useful order."""
    points = [*zip(GRID_24_2.points, FIELD, strict=True), *((xy, 1) for xy in extra if xy not in GRID_24_2.points)]
    return [
        (int(-points[n][0][0]), int(points[n][0][1]), points[n][1])
        for n in np.random.default_rng(0).permutation(len(points))
    ]


def table(name, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return Path(name)


def wide_rows(below=-2):
    return [["id", "eye", "date", "age", *POINTS], ["p7", "OS", "2020-03-25", 60, below, *FIELD[1:]]]


def visual_fields():
    return table("wide.csv", wide_rows())


def uwhvf_csv():
    names = [f"{kind}_{number}" for kind in ("Sens", "TD") for number in range(1, 55)]
    return table("uw.csv", [["PatID", "Eye", "Age", *names], ["p7", "Left", 60, 0, *FIELD[1:], *[-20] * 54]])


def uwhvf_json():
    matrix, values = np.full((8, 9), 100.0), iter([0, *FIELD[1:]])
    for row, (start, count) in enumerate([(3, 4), (2, 6), (1, 8), (0, 9), (0, 9), (1, 8), (2, 6), (3, 4)]):
        matrix[row, start : start + count] = [next(values) for _ in range(count)]
    whole = {"pts": 1, "data": {"p7": {"gender": "F", "L": [{"age": 60, "hvf": matrix.tolist(), "td": []}]}}}
    Path("all.json").write_text(json.dumps(whole))
    return Path("all.json")


def rotterdam():
    table("VisualFields.csv", [["STUDY_ID", "FIELD_ID", "SITE", "MD", "AGE"], ["p7", 5, "OS", -3.2, 21915]])
    rows = [[5, x, y, -1 if db is None else db, -9] for x, y, db in left_eye()]
    return table("VFPoints.csv", [["FIELD_ID", "X", "Y", "THRESHOLD", "TOTAL_DEVIATION"], *rows])


def long_table(extra=()):
    rows = [["p7", "L", 60, x, y, "<0" if db is None else db] for x, y, db in left_eye(extra)]
    return table("long.csv", [["Patient ID", "Eye", "Age", "X", "Y", "dB"], *rows])


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet, (header, row) = book.create_sheet("fields"), wide_rows("<0")
    for cells in (["Export"], [], header, [*row[:2], datetime.datetime(2020, 3, 25), *row[3:]]):
        sheet.append(cells)
    book.save("book.xlsx")
    return Path("book.xlsx")


def humphrey(extra=(), retest=""):
    sites = "".join(
        f"<THRESHOLD_XY_LOCATION><X>{x}</X><Y>{y}</Y><RESULT_1>{2 if db is None else 0}</RESULT_1>"
        f"<THRESHOLD_1>{db or 0}</THRESHOLD_1>{retest}</THRESHOLD_XY_LOCATION>"
        for x, y, db in left_eye(extra)
    )
    Path("hfa.xml").write_text(
        '<?xml version="1.0" encoding="UTF-8"?><HFA_EXPORT><PATIENT><FULL_NAME>Müller, Zoë</FULL_NAME>'
        "<PATIENT_ID>p7</PATIENT_ID><BIRTH_DATE>1960-03-17</BIRTH_DATE><STUDY><VISIT_DATE>2020-03-25</VISIT_DATE>"
        "<SERIES><SITE>0</SITE><FIELD_EXAM><EXAM_TIME>09:30:00</EXAM_TIME><STATIC_TEST>"
        "<EXAM_DURATION>00:05:10</EXAM_DURATION><FALSE_POSITIVE_PERCENT>4</FALSE_POSITIVE_PERCENT>"
        "<FALSE_NEGATIVE_PERCENT>-100</FALSE_NEGATIVE_PERCENT>"
        "<FIXATION_CHECK><TRIALS>16</TRIALS><ERRORS>4</ERRORS></FIXATION_CHECK>"
        f"<THRESHOLD_TEST><THRESHOLD_SITE_LIST>{sites}</THRESHOLD_SITE_LIST></THRESHOLD_TEST>"
        "</STATIC_TEST></FIELD_EXAM></SERIES></STUDY></PATIENT></HFA_EXPORT>",
        encoding="utf-8",
    )
    return Path("hfa.xml")


def dicom(extra=(), brightest=3183.1):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = "1.2.840.10008.5.1.4.1.1.80.1", "2.25.1"
    dataset.PatientID, dataset.PatientName, dataset.PatientBirthDate = "p7", "Muller^Zoe", "19600317"
    dataset.StudyDate, dataset.MaximumStimulusLuminance = "20200325", brightest
    dataset.add_new((0x24, 0x113), "CS", "L")
    dataset.add_new((0x24, 0x89), "SQ", [])
    for x, y, db in left_eye(extra):
        dataset[0x24, 0x89].value.append(item := pydicom.Dataset())
        item.add_new((0x24, 0x93), "CS", "NOT SEEN" if db is None else "SEEN")
        for element, value in ((0x90, x), (0x91, y), (0x94, db or 0)):
            item.add_new((0x24, element), "FL", float(value))
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    dataset.save_as("IM0001", enforce_file_format=True)
    return Path("IM0001")


def eyesuite(extra=(), second=-1):
    points = left_eye(extra)
    known = {1: "p7", 2: "Müller", 3: "Zoë", 4: "17.03.1960", 18: 1, 27: "25.03.2020", 30: len(points)}
    row = [(known | {33: 10, 34: 1, 37: 'a "note'}).get(column, "") for column in range(1, 44)]
    row += [value for x, y, db in points for value in (10 * x, 10 * y, 10 * (db or 0), second, 280)]
    Path("octopus.csv").write_bytes(";".join(map(str, row)).encode("latin-1") + b";\r\n")
    return Path("octopus.csv")


WRITERS = [visual_fields, uwhvf_csv, uwhvf_json, rotterdam, long_table, workbook, humphrey, dicom, eyesuite]


def converted(wherenext, *arguments):
    wherenext("perimetry", "convert", *arguments, "--out", "out/fields.csv", "--force")
    return list(csv.DictReader(Path("out/fields.csv").read_text().splitlines()))


def values(row):
    return [float(row[name]) for name in POINTS]


@pytest.mark.parametrize("write", WRITERS)
def test_every_format_gives_the_same_left_eye(wherenext, write):
    (row,) = converted(wherenext, write())
    below = 0 if write in (uwhvf_csv, uwhvf_json, eyesuite) else -2
    assert (row["id"], row["eye"], row["age"], values(row)) == ("p7", "OS", "60", [below, *FIELD[1:]])
    assert list(row)[:11] == ["id", "eye", "date", "time", "age", "type", "fpr", "fnr", "fl", "duration", "l1"]


@pytest.mark.parametrize("extra", [GRID_30_2, [(1, 5), (-5, -1), (7, 5)]], ids=["30-2", "central points"])
@pytest.mark.parametrize("write", [long_table, humphrey, dicom, eyesuite])
def test_a_larger_grid_keeps_every_point(wherenext, write, extra):
    converted(wherenext, write(extra))
    (test,) = read_fields("out/fields.csv")
    expected = dict.fromkeys(extra, 1) | dict(zip(GRID_24_2.points[1:], FIELD[1:], strict=True))
    found = dict(zip(test.grid.points, test.threshold.tolist(), strict=True))
    assert found | {(-9, 21): 0} == expected | {(-9, 21): 0}


def test_other_grids_are_kept_and_read_again(wherenext):
    rows = [[1, "OS", -x, y, n % 30] for n, (x, y) in enumerate(GRID_10_2.points)] + [
        [2, "OD", x, 4, 20 + x] for x in range(3)
    ]
    files = wherenext.json(
        "perimetry", "convert", table("mixed.csv", [["id", "eye", "x", "y", "db"], *rows]), "--out", "all"
    )["files"]
    assert [Path(file).name for file in files] == ["fields.csv", "fields-3-point.csv", "fields-3-point.grid.csv"]
    own, central = read_fields(Path("all"))
    assert (central.grid, central.threshold.tolist()) == (GRID_10_2, [n % 30 for n in range(68)])
    assert (own.grid.points, own.threshold.tolist()) == (((0, 4), (1, 4), (2, 4)), [20, 21, 22])


def test_a_folder_of_everything_is_a_cohort(wherenext):
    for write in WRITERS:
        write()
    Path("README.txt").write_text("Each id is a patient.\nExported on Monday, by the clinic's own staff.")
    Path("index.html").write_text("<!DOCTYPE html><p>Fields<br>")
    Path("log.jsonl").write_text('{"a": 1}\n{"a": 2}\n')
    Path("photo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r")
    found = wherenext.json("perimetry", "indices", ".")
    copies = [test for test in found["left_out"] if test["reason"] == "a copy of another test"]
    assert len(found["results"]) + len(copies) == len(WRITERS)
    others = {test["source"] for test in found["left_out"] if test not in copies}
    assert others == {"README.txt", "index.html", "log.jsonl", "photo.png"}


def test_a_damaged_file_stops_a_folder(wherenext):
    visual_fields()
    humphrey().write_text(humphrey().read_text()[:900])
    assert "hfa.xml: the XML is damaged" in wherenext.refusal("perimetry", "convert", ".", "--out", "out.csv")


def test_the_details_of_a_humphrey_test(wherenext):
    (row,) = converted(wherenext, humphrey(retest="<RESULT_2>0</RESULT_2><THRESHOLD_2>20</THRESHOLD_2>"))
    assert [row[key] for key in ("date", "time", "fpr", "fnr", "fl", "duration")] == [
        "2020-03-25",
        "09:30:00",
        "0.04",
        "",
        "0.25",
        "00:05:10",
    ]
    assert float(row["l2"]) == (FIELD[1] + 20) / 2


@pytest.mark.parametrize("write", [eyesuite, visual_fields, long_table, lambda: dicom(brightest=1273.2)])
def test_the_4000_asb_scale_is_moved_to_ours(wherenext, write):
    assert values(converted(wherenext, write(), "--scale=4000")[0])[1:] == pytest.approx(np.add(FIELD[1:], 3.98))


@pytest.mark.parametrize("write", [humphrey, dicom, eyesuite])
def test_names_and_birth_dates_stay_behind_unless_asked_for(wherenext, write):
    for command, out in (("convert", "a.csv"), ("convert", "a.dcm")):
        wherenext("perimetry", command, write(), "--out", out)
        assert not any(secret in Path(out).read_bytes() for secret in (b"ller", b"1960"))
    (row,) = converted(wherenext, write(), "--keep-names")
    assert "ller, Zo" in row["name"]
    assert row["birth_date"] == "1960-03-17"


def test_our_dicom_passes_pyopv_and_reads_back(wherenext):
    import pyopv

    before = converted(wherenext, humphrey())
    wherenext("perimetry", "convert", "hfa.xml", "--out", "test.dcm")
    written = pyopv.read_dicom("test.dcm")
    missing, incorrect = written.check_dicom_compliance()
    assert incorrect.empty
    # The checker lists these even when the sequences that hold them must be absent or empty.
    unmeasured = {
        "ScreeningBaselineType",
        "ScreeningBaselineValue",
        "SphericalLensPower",
        "CylinderLensPower",
        "CylinderAxis",
    }
    assert set(missing[missing.type.isin(["1", "2"])].name) == unmeasured
    points = written.pointwise_to_pandas()
    assert set(zip(points.x_coords, points.y_coords, points.sensitivity_values, strict=True)) == {
        (x, y, db or 0) for x, y, db in left_eye()
    }
    assert converted(wherenext, "test.dcm") == before


@pytest.mark.parametrize("name", ["uwhvf_15rows", "visualFields_minus2_4rows", "visualFields_retest_6rows"])
def test_the_publishers_own_files(wherenext, shared, name):
    path = shared / f"perimetry/formats/{name}.csv"
    theirs = list(csv.DictReader(path.read_text().splitlines()))
    columns = POINTS if "l1" in theirs[0] else [f"Sens_{number}" for number in range(1, 55)]
    assert list(map(values, converted(wherenext, path))) == [[float(row[name]) for name in columns] for row in theirs]


@pytest.mark.parametrize(
    "date", ["25/03/2020", "3/25/20", "25.03.2020", "25-Mar-20", "March 25, 2020", "43915", "2020-03-25T10:00:00Z"]
)
def test_dates_as_people_spell_them(wherenext, date):
    header, row = wide_rows()
    assert converted(wherenext, table("dated.csv", [header, [*row[:2], date, *row[3:]]]))[0]["date"] == "2020-03-25"


def test_an_ambiguous_date_is_asked_about_only_where_it_matters(wherenext):
    header, row = wide_rows()
    path = table("dated.csv", [header, [*row[:2], "01/02/2020", *row[3:]]])
    assert "could be 1 February or 2 January" in wherenext.refusal("perimetry", "convert", path, "--out", "out.csv")
    assert converted(wherenext, path, "--dates", "mdy")[0]["date"] == "2020-01-02"
    wherenext("perimetry", "compare", path, "--strategy=zest")


def test_tests_that_run_together_and_the_wrong_eye_are_refused(wherenext):
    text = long_table().read_text()
    Path("twice.csv").write_text(text + text)
    assert "come round again" in wherenext.refusal("perimetry", "convert", "twice.csv", "--out", "out.csv")
    Path("wrong.csv").write_text(text.replace(",L,", ",R,"))
    assert "those of a left eye" in wherenext.refusal("perimetry", "convert", "wrong.csv", "--out", "out.csv")


def test_a_long_tables_own_habits(wherenext):
    rows = [["OS", f"10:{n // 60:02}:{n % 60:02}", -x, y, db or 0] for n, (x, y, db) in enumerate(left_eye())]
    path = table("mirrored.csv", [["eye", "time", "x", "y", "db"], *rows])
    (row,) = converted(wherenext, path)
    assert (row["eye"], values(row)) == ("OS", [0, *FIELD[1:]])
    other = table("other.csv", [["x", "y", "db"], *([x, y, 20] for x, y, _ in left_eye())])
    assert converted(wherenext, other)[0]["id"] != row["id"]


def test_dicom_keeps_a_tests_warnings_and_its_identity(wherenext):
    header, row = wide_rows()
    path = table("one.csv", [[*header, "type", "fl"], [*row, "demonstration", 0.5]])
    wherenext("perimetry", "convert", path, "--out=alone.dcm")
    other = table("other.csv", [header, ["p8", *row[1:]]])
    wherenext("perimetry", "convert", other, path, "--out=batch.dcm")
    assert Path("alone.dcm").read_bytes() == Path("batch-2.dcm").read_bytes()
    (back,) = converted(wherenext, "alone.dcm")
    assert (back["type"], back["fl"]) == ("demonstration", "0.5")
    table("one.csv", [[*header, "type", "fl"], [*row, "demonstration", 0.1]])
    wherenext("perimetry", "convert", path, "--out=corrected.dcm")
    first, corrected = map(pydicom.dcmread, ("alone.dcm", "corrected.dcm"))
    assert first.SOPInstanceUID != corrected.SOPInstanceUID
    assert first.StudyInstanceUID == corrected.StudyInstanceUID


def test_text_stays_text_and_a_source_is_never_written_over(wherenext):
    header, row = wide_rows()
    path = table("in.csv", [header, ["=cmd()", *row[1:]]])
    assert converted(wherenext, path)[0]["id"] == "'=cmd()"
    assert read_fields(Path("out/fields.csv"))[0].id == "=cmd()"
    assert "being converted" in wherenext.refusal("perimetry", "convert", path, "--out", path)
    assert "being converted" in wherenext.refusal("perimetry", "convert", "out", "--out", "out/again.csv")


def bomb(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/workbook.xml", "w") as part,
    ):
        for _ in range(251):
            part.write(bytes(2**20))


def entities_in_a_workbook(path):
    with zipfile.ZipFile(workbook()) as clean, zipfile.ZipFile(path, "w") as archive:
        for name in clean.namelist():
            archive.writestr(name, b'<!DOCTYPE x [<!ENTITY a "b">]>' * ("sheet2" in name) + clean.read(name))


def padded(write, megabytes):
    def pad(path):
        path.write_bytes(write().read_bytes() + b" " * 2**16)
        with path.open("ab") as file:
            file.truncate(megabytes * 2**20 + 1)

    return pad


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text('<!DOCTYPE x [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><x>&b;</x>'), "entities"),
        (lambda path: path.write_text('<!DOCTYPE x [<!ENTITY a SYSTEM "absent.txt">]><x>&a;</x>'), "entities"),
        (lambda path: path.write_text("<a>" * 5000 + "</a>" * 5000), "nested past the limit"),
        (lambda path: path.write_text('{"data":' + "[" * 10**5), "nested too deeply"),
        (entities_in_a_workbook, "entities"),
        (bomb, "limit of 250 MB"),
        (padded(humphrey, 20), "limit of 20 MB"),
        (padded(dicom, 20), "limit of 20 MB"),
        (padded(uwhvf_json, 250), "limit of 250 MB"),
        (padded(eyesuite, 100), "limit of 100 MB"),
        (lambda path: path.write_bytes(dicom().read_bytes()[:-100]), "cut short"),
    ],
)
def test_hostile_and_oversized_files_are_refused(wherenext, make, message):
    make(Path("input"))
    assert message in wherenext.refusal("perimetry", "convert", "input", "--out", "out.csv")


JUNK = st.binary(max_size=4) | st.sampled_from(
    [b"-", b"9999", b"nan", b"1e999", b'"', b";", b",", b"\n", b"[]", b"null"]
)


@pytest.mark.parametrize("write", WRITERS)
def test_a_mangled_file_gives_sound_fields_or_one_line(write):
    path = write()
    clean = path.read_bytes()

    @settings(max_examples=60)
    @given(st.lists(st.tuples(st.integers(0, len(clean)), st.integers(0, 6), JUNK), min_size=1, max_size=3))
    def check(edits):
        content = clean
        for start, length, junk in edits:
            content = content[:start] + junk + content[start + length :]
        path.write_bytes(content)
        try:
            records = read_fields(path)
        except InputError as refusal:
            assert str(refusal).isprintable()
            assert path.name in str(refusal) or "VisualFields" in str(refusal)
        else:
            assert not any((record.threshold > 50).any() or (record.threshold < -2).any() for record in records)

    check()
