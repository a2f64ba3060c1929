import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from followspot import Box, InputError, Observation, Start
from followspot.io.number_table import read_number_table
from followspot.io.results import open_result_writer, read_results
from followspot.io.targets import read_keyframes, read_targets
from followspot.io.text import decode_text

TARGETS_CSV = "frame,target,x,y,w,h\n0,007,1.5,2,30,40\n12,café,5,6,7,8\n"


@pytest.mark.parametrize(
    "content",
    [
        TARGETS_CSV.encode(),
        TARGETS_CSV.encode("utf-8-sig"),
        TARGETS_CSV.replace(",", "\t").encode("utf-16"),
        TARGETS_CSV.replace("\n", "\r\n").encode("cp1252"),
        TARGETS_CSV.replace("\n", "\r").encode(),
        TARGETS_CSV.replace(",", ";").replace(".", ",").encode(),
        TARGETS_CSV.replace(",", ", ").replace("frame, target", "Frame, TARGET").encode(),
        ("Gate, Monday\n\n" + TARGETS_CSV.replace("\n", ",,\n,,,,,,,\n")).encode(),
        'target,note,h,w,y,x,frame\n"007",a,40,30,2,1.5,0.0\ncafé,,8,7,6,5,12'.encode(),
    ],
)
def test_targets_in_spreadsheet_variants(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    assert read_targets(tmp_path / "t.csv") == [
        Start("007", Box(1.5, 2, 30, 40), 0),
        Start("café", Box(5, 6, 7, 8), 12),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("frame,", "", "needs a header row"),
        ("1.5", "wide", ":2: x is 'wide'"),
        ("1.5", "1,5", ":2: has 7 cells for 6 columns"),
        ("1.5", '"1,500"', "thousands or decimals"),
        ("12,", "1.5,", ":3: frame is '1.5'"),
        (",8", "", ":3: has no value for h"),
        ("12,café", "0,007", ":3: target '007' is listed twice for frame 0"),
        ("café", "007", "target '007' has 2 rows"),
    ],
)
def test_bad_targets_name_the_line(tmp_path, old, new, message):
    (tmp_path / "t.csv").write_text(TARGETS_CSV.replace(old, new), "utf-8")
    with pytest.raises(InputError, match=message):
        read_targets(tmp_path / "t.csv")


def test_composed_and_decomposed_names_are_one_target(tmp_path):
    (tmp_path / "t.csv").write_text(f"{TARGETS_CSV}20,cafe\u0301,,,,\n", "utf-8")
    assert [row.target for row in read_keyframes(tmp_path / "t.csv")] == ["007", "café", "café"]


@given(name=st.text("=+-@'\",;1aé ", min_size=1, max_size=6))
def test_any_name_survives_a_result_file(tmp_path_factory, name):
    observations = [
        Observation(0, 0, name, Box(1, 2, 3, 4), 1, label=name),
        Observation(1, 0.04, name, None, 0.25),
    ]
    with open_result_writer(path := tmp_path_factory.getbasetemp() / "rows.csv") as write:
        write(observations)
    assert list(read_results(path)) == observations


@given(
    st.text(st.characters(categories=["L", "M", "N", "S"])) | st.just("旱辜巢梨"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_is_never_decoded_as_another_encoding(name, encoding):
    for text in (name, TARGETS_CSV.replace("007", name)):
        assert decode_text(text.encode(encoding), "") == text


def test_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    with open_result_writer(tmp_path / "rows.csv") as write:
        write([Observation(0, 0, "=1+1", None, 0)])
    assert (tmp_path / "rows.csv").read_text().splitlines()[1] == "0,0,,'=1+1,lost,,,,,0.000,"


NUMBERS = "1,-1,10.5,20,30,40,0.9\n2,-1,11,20.25,30,40,1\n"


@pytest.mark.parametrize(
    "content",
    [
        NUMBERS.replace("\n", "\r\n").encode("utf-8-sig"),
        NUMBERS.replace(",", "\t").encode("utf-16"),
        NUMBERS.replace(",", " ").encode(),
        re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', NUMBERS).encode(),
        re.sub(r".+", r'"\g<0>"', NUMBERS).encode(),
        NUMBERS.replace(",", ";").replace(".", ",").encode(),
        ("2026-05-01 gate 2\n" + NUMBERS).encode(),
        ("Caméra 2\n\nFrame,ID,X,Y,W,H,Score\n" + NUMBERS).encode("cp1252"),
        NUMBERS.replace("\n", ",,\n,,,,,,,,\n").replace("10.5", '"10.5"').encode(),
    ],
)
def test_detections_and_labels_in_spreadsheet_variants(tmp_path, content):
    (tmp_path / "t.txt").write_bytes(content)
    expected = [[1, -1, 10.5, 20, 30, 40, 0.9], [2, -1, 11, 20.25, 30, 40, 1]]
    assert read_number_table(tmp_path / "t.txt", 6).tolist() == expected


@pytest.mark.parametrize("cell", ["n/a", "#DIV/0!", "about 20"])
@pytest.mark.parametrize("row", ["{},2,3,4", "1.0e+01,{},3.0e+01,4.0e+01"])
def test_a_first_row_with_a_bad_cell_is_not_skipped_as_a_title(tmp_path, row, cell):
    (tmp_path / "t.txt").write_text(f"{row.format(cell)}\n1,2,3,4\n")
    with pytest.raises(InputError, match=r":1: .* is not a row of numbers"):
        read_number_table(tmp_path / "t.txt", 4)


@pytest.mark.parametrize("title", ["BMW gate", "ID3 lane", "MZ yard", "PK lot"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_title_that_resembles_a_file_signature_is_text(title, encoding):
    text = f"{title}\n{TARGETS_CSV}"
    assert decode_text(text.encode(encoding), "") == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('1,-1,"1,100",20,30,40', "could be thousands"),
        ('1,-1,"1,100.5",20,30,40', "is not a row of numbers"),
        ("1;-1;1\u00a0100;20;30;40", "is not a row of numbers"),
        ("1;-1;10,5;20;30;40\n1.000;-1;10;20;30;40", "both points and commas"),
        ("1,-1,inf,20,30,40", "not finite"),
    ],
)
def test_thousands_separators_and_infinities_are_not_misread(tmp_path, text, message):
    (tmp_path / "t.txt").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read_number_table(tmp_path / "t.txt", 6)


@pytest.mark.parametrize("x", ["1.260", "NaN", "inf"])
def test_a_target_with_an_ambiguous_coordinate_is_rejected_with_its_line(tmp_path, x):
    (tmp_path / "t.csv").write_text(f"frame;target;x;y;w;h\n0;van;{x};20,5;30;40\n")
    with pytest.raises(InputError, match=f":2: x is '{x}'"):
        read_targets(tmp_path / "t.csv")
