"""Encodings, line ends and quoting in tables of text."""

import io

import pytest

from collector.files.context import Refused
from collector.files.formats.tables import open_table
from collector.files.formats.text import HEAD_SIZE, Text, decode

CARD = "provider;instance_type;GPU;GPUs;GPU memory;price;date\nAcme;big;A100;8;80;14,5;2024-03-01\n"


def decoded(content):
    return decode(io.BufferedReader(io.BytesIO(content), HEAD_SIZE))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(encoding, line_end):
    for text in (CARD, "Région;Prix (€)\nus-east-1;1,5\xa0$\n", "|+-----+-----+|\n" * 9, f"{CARD}Zürich\n"):
        assert "".join(decoded(text.replace("\n", line_end).encode(encoding))) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(3))
def test_the_sample_may_end_within_a_character(encoding, shift):
    text = "a" * shift + "Zürich,日本語\n" * (HEAD_SIZE // 12)

    assert "".join(decoded(text.encode(encoding))) == text


def test_an_accent_that_comes_too_late_to_be_read_counts_only_in_a_column_that_is_used(forecast, tmp_path):
    row = "2024-01-01T00:00Z,us-east-1a,p4d.24xlarge,3,{},{}\n"
    start = "time,zone,type,price,account,note\n" + row.format("ann", "x" * 1000) * 1100
    (tmp_path / "note.csv").write_text(start + row.format("ann", "Zoë"), "cp1252")
    (tmp_path / "account.csv").write_text(start + row.format("Zoë", ""), "cp1252")

    assert forecast("import", tmp_path / "note.csv", json=True).rows[0]["records"] == 1101
    assert "line 1102: a name is not in the encoding" in forecast("import", tmp_path / "account.csv", status=2).err


def rows_of(content):
    table = open_table(Text([content]), lambda cells: len({"a", "b"} & set(cells)))
    header = next(row for row in table.head if row.cells == ["a", "b"])
    return [row for frame in table.read(header.next_line, 2) for row in frame.rows()]


def test_odd_quoting_keeps_cells_and_line_numbers():
    assert rows_of('"A title\na,b\n"two\nlines",19" rack\nx,  "y,z" \n1\n1,2,3') == [
        ("two\nlines", '19" rack', 3, False),
        ("x", "y,z", 5, False),
        ("1", None, 6, False),
        ("1", "2", 7, True),
    ]
    with pytest.raises(Refused, match="never closed"):
        rows_of('a,b\n1,"2\n3,4\n')
