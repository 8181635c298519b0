import csv
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherenext import InputError
from wherenext.files.hints import reading_tables
from wherenext.files.tables import read_table, write_table


def read(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, {"name", "score"}.__contains__, expected="name and score")


@given(
    scores=st.lists(st.floats(-99, 99).map(lambda score: round(score, 2)), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from([[], ["Export of 1 May, by name"], ["sep=;", ""]]),
    case=st.sampled_from([str.upper, str.title]),
)
def test_every_way_of_saving_reads_alike(tmp_path, scores, separator, decimal, encoding, newline, title, case):
    rows = [f'Zoë{separator}"{str(score).replace(".", decimal)}"' for score in scores]
    lines = [*title, case(f"name{separator} score"), "", *rows, separator]
    table = read(tmp_path, newline.join(lines).encode(encoding))
    assert table.numbers("score").tolist() == scores
    assert set(table.text("name")) == {"Zoë"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("a,b\n1,2\n", "row 1: no header found; expected name and score"),
        ("name,score\n", "row 1: there are no rows"),
        ("name\nx\n", "row 1: missing the column score"),
        ("title\nname,score\n\nx,high\n", "row 4, column score: 'high' is not a number"),
        ("name,score\nx,inf\n", "'inf' is not a number"),
        ("name,score\nx,1e999\n", "'1e999' is not a number"),
        ("name,score\nx,1,5\n", "row 2: 3 values, but the header has 2; is a decimal comma unquoted"),
        ("name;score\nx;1,500\n", "could be 1.5 or 1500"),
        ("name,score,score\nx,1,2\n", "two columns are called score"),
        (b"PK\x03\x04rest", "Excel workbook"),
        (b"name,score\n\x00\x01", "binary"),
        ("name,score\nZoë,1\n".encode() + b"Ren\xe9,2\n", "line 3: the file is UTF-8, but this line is not"),
        ('name,score,note\na,1,"tired\nb,2,ok\n', "row 2: a quote is left open"),
        ('name,note,score\na,",1\nb,",2\n', "row 2: a quote is left open"),
        ("name;score\na;0,5\nb;0.25\nc;1.024\n", "could be 1.024 or 1024"),
    ],
)
def test_bad_tables_name_the_file_the_place_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, content).numbers("score")
    assert str(refusal.value).startswith(str(tmp_path / "table.csv"))
    assert message in str(refusal.value)


@given(st.binary(max_size=60))
def test_junk_is_read_or_refused_in_one_line(tmp_path, junk):
    try:
        scores = read(tmp_path, b"name,score\n" + junk).numbers("score")
    except InputError as refusal:
        assert str(refusal).isprintable()
    else:
        assert not np.isinf(scores).any()


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(101 * 2**20)
    with pytest.raises(InputError, match="over the limit of 100 MB"):
        read_table(tmp_path / "huge.csv", bool, expected="anything")


def test_written_text_cannot_run_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "out.csv", ["name", "score"], [["=1+1", -2.5], ["@x", math.nan]])
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows == [["name", "score"], ["'=1+1", "-2.5"], ["'@x", ""]]


def test_closing_totals_are_left_out_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="row 5: left out 'Total'"):
        assert read(tmp_path, "name,score\na,1\nb,3\n\nTotal,4\nMean,2").numbers("score").tolist() == [1, 3]


@pytest.mark.parametrize("names", [["max", "none", "mean"], ["none", "sum", "sum"], ["min", "max"]])
def test_such_words_as_a_columns_own_values_are_kept(tmp_path, names):
    assert read(tmp_path, "name,score\n" + "".join(f"{name},1\n" for name in names)).text("name") == names


@pytest.mark.parametrize(
    ("other", "cell", "value"),
    [
        ("0,5", "1.024", 1024),
        ("0,5", "1,024", 1.024),
        ("0.5", "1,024", 1024),
        ("0.5", "1.024", 1.024),
        ("2", "1.024", 1.024),
        ("2", "1 024", 1024),
        ("2", "1\u202f024,5", 1024.5),
        ("2", "1'024", 1024),
        ("2", "1.024.000", 1024000),
        ("2", "94 %", 0.94),
    ],
)
def test_the_files_other_numbers_settle_what_a_mark_means(tmp_path, other, cell, value):
    assert read(tmp_path, f"name;score\na;{other}\nb;{cell}\n").numbers("score")[1] == value


def test_a_note_may_run_over_lines(tmp_path):
    table = read(tmp_path, 'name,score,note\na,1,"tired,\nlate"\nb,2,\n')
    assert (table.numbers("score").tolist(), table.lines) == ([1, 2], [2, 4])


def test_a_stated_encoding_is_used(tmp_path):
    with reading_tables(encoding="cp1250"):
        assert read(tmp_path, "name,score\nŁukasz,1\n".encode("cp1250")).text("name") == ["Łukasz"]
