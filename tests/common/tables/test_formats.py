import io
import json
import re
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flead_common.tables import limits

RECORDS = [{"text": "a", "label": 1}, {"text": "b", "label": 0.0}, {"text": "c", "label": None}]
TABLE = [["text", "label"], *[list(record.values()) for record in RECORDS]]
BINARY = ("0", "1")


def xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        if isinstance(cells, dict):
            for place, value in cells.items():
                sheet[place] = value
        else:
            for row in cells:
                sheet.append(row)
    book.save(file := io.BytesIO())
    # Without the time of saving, the fuzz tests damage the same bytes in every run.
    return zipped(
        {
            name: re.sub(rb"\d{4}-\d\d-\d\dT[\d:.]+Z", b"2026-01-01T00:00:00Z", xml)
            for name, xml in unzipped(file.getvalue()).items()
        }
    )


def parquet(records, metadata=None):
    pq.write_table(pa.Table.from_pylist(records, metadata=metadata), file := io.BytesIO())
    return file.getvalue()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(workbook, old, new):
    members = unzipped(workbook)
    assert any(old in content for content in members.values())
    return zipped({name: content.replace(old, new) for name, content in members.items()})


LAYOUTS = {
    "list": json.dumps(RECORDS, indent=1),
    "lines": "\n\n".join(map(json.dumps, RECORDS)),
    "indented objects": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "last comma": f"{json.dumps(RECORDS)[:-1]},]",
    "wrapped": {"version": 1, "data": RECORDS},
    "by id": dict(enumerate(RECORDS)),
    "columns as lists": {"text": ["a", "b", "c"], "label": [1, 0, None]},
    "pandas columns": {"text": {"0": "a", "1": "b"}, "label": {"0": 1, "1": 0}},
    "pandas split": {"columns": TABLE[0], "index": [0, 1, 2], "data": TABLE[1:]},
    "rows": TABLE,
    "late key": [{"text": "c"}] * 2000 + RECORDS,
    "nan": json.dumps(RECORDS).replace("null", "NaN"),
    "utf-16": json.dumps(RECORDS).encode("utf-16"),
    "parquet": parquet(RECORDS),
    "xlsx": xlsx(Data=TABLE),
    "notes first": xlsx(Notes=[["How to label"], ["text"]], Empty=[], Data=TABLE),
    "zip": zipped({"__MACOSX/._a.json": "junk", "a.json": json.dumps(RECORDS)}),
}


@pytest.mark.parametrize("content", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_reads_the_same(files, content):
    assert files.rows(content, BINARY) == [("a", "1"), ("b", "0")]


@pytest.mark.parametrize("content", ["[]", [{"id": 1, "text": "a"}], xlsx(Data=TABLE[:1])], ids=["[]", "json", "xlsx"])
def test_no_labels_yet(files, content):
    assert files.read(content).labelled == 0


@pytest.mark.parametrize("layout", ["list", "lines", "by id", "parquet", "xlsx"])
def test_a_half_saved_file_is_refused(files, layout):
    whole = files.write(LAYOUTS[layout]).read_bytes()
    for kept in (len(whole) // 2, len(whole) - 1):
        assert "half saved" in files.refusal(whole[:kept], BINARY)


def test_a_fault_far_into_a_json_list_has_its_line(files):
    lines = ["[", *['{"text": "' + "a" * 300 + '", "label": 1},'] * 2000, '{"text": oops}]']
    assert "line 2002 " in files.refusal("\n".join(lines))


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('// mine\n[{"text": "a", "label": 1}]', 1),
        ('[\n  // mine\n  {"text": "a", "label": 1}\n]', 2),
        ('[{\n  "text": "a", // mine\n  "label": 1\n}]', 2),
        ('[{"text": "a", "label": 1} /* mine */]', 1),
        ('{"text": "a", "label": 1}\n{"text": "b", "label": 1}\n// mine\n', 3),
    ],
)
def test_a_comment_in_json_is_named_as_the_cause(files, content, line):
    assert f"line {line} has a comment" in files.refusal(content, BINARY)


def test_slashes_in_a_text_are_no_comment(files):
    assert files.rows('[{"text": "// a", "label": 1}]', BINARY) == [("// a", "1")]
    assert files.items("// a\n[b] c\n") == [(None, "// a"), (None, "[b] c")]


def test_half_an_emoji_does_not_reach_the_tokeniser(files):
    assert files.rows('{"text": "a\\ud83d", "label": "pos"}') == [("a?", "pos")]


def test_a_cell_of_a_workbook_is_placed_as_excel_shows_it(files):
    content = xlsx(Data={"C3": "Batch", "C5": "text", "D5": "label", "C7": "a", "D7": "poss"})
    assert "row 7, column 'label'" in files.refusal(content)
    assert "row 7, column 'label'" in files.refusal(content, label_columns=("4",))


def test_a_column_of_texts_below_a_title(files):
    assert files.items(xlsx(Data=[["My batch of texts"], [], ["text"], ["a"], [3]])) == [(None, "a"), (None, "3")]


def test_every_sheet_of_labels_is_read_unless_one_is_chosen(files):
    content = xlsx(Ana=TABLE, Bob=[["id", "text", "label"], [1, "z", 1]])
    assert len(files.read(content, BINARY).report.parts) == 2
    assert files.rows(content, BINARY, sheet="bob") == [("z", "1")]
    assert re.search(r"--sheet: .*'Cy'", files.refusal(content, BINARY, sheet="Cy"))


@pytest.mark.parametrize("cell", ["#N/A", "=1+0"])
def test_a_cell_without_a_value_is_pointed_out(files, cell):
    assert "'B2'" in files.read(xlsx(Data=[TABLE[0], ["a", cell]]), BINARY).warnings[0]


def test_class_numbers_of_a_hugging_face_dataset(files):
    info = {"info": {"features": {"label": {"names": ["neg", "pos"], "_type": "ClassLabel"}}}}
    content = parquet([{"text": "a", "label": 1}, {"text": "b", "label": -1}], {"huggingface": json.dumps(info)})
    assert files.rows(content) == [("a", "pos")]
    assert files.rows(content, ("-1", "1")) == [("a", "1"), ("b", "-1")]


def shared_text_bomb():
    cells = "".join(f'<row r="{row}"><c r="A{row}" t="s"><v>0</v></c></row>' for row in range(2, 3000))
    members = unzipped(xlsx(Data=TABLE[:1]))
    members["xl/sharedStrings.xml"] = f"<sst><si><t>{'a' * 900_000}</t></si></sst>"
    members["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
    return zipped(members)


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("CELL_LENGTH", lambda: "text,label\n" + "a" * 1_000_001 + ",pos\n"),
        ("CELL_LENGTH", lambda: [{"text": "a" * 1_000_001}]),
        ("COLUMNS", lambda: "text,label" + ",x" * 20_000),
        ("COLUMNS", lambda: [dict.fromkeys(range(20_000), "x")]),
        ("ROWS", lambda: "text,label" + "\n" * 10_000_001),
        ("NESTING", lambda: "[" * 100_000),
        ("NESTING", lambda: '{"text": ' + "[" * 60 + "]" * 60 + ', "label": "pos"}'),
        ("PACKING_RATIO", lambda: zipped({"xl/workbook.xml": bytes(30_000_000)})),
        ("SHEET_CELLS", lambda: xlsx(Data={"A1": "text", "XFD1048576": "x"})),
        ("SHEET_CELLS", lambda: rewritten(xlsx(Data=TABLE), b'r="B2"', b'r="B2000000000"')),
        ("UNPACKED_BYTES", shared_text_bomb),
    ],
)
def test_input_past_a_limit_is_refused(files, limit, content):
    assert str(getattr(limits, limit).error("")) in files.refusal(content())


def test_a_number_of_thousands_of_digits_is_refused(files):
    assert "thousands of digits" in files.refusal('{"text": ' + "9" * 5000 + "}")


def test_a_zip_that_understates_its_size_is_refused(files):
    content = zipped({"a.csv": "text,label\n" + "a,pos\n" * 1000})
    assert "damaged" in files.refusal(content.replace((6011).to_bytes(4, "little"), (17).to_bytes(4, "little")))


def test_a_far_cell_with_only_a_style_is_harmless(files):
    content = rewritten(
        xlsx(Data=TABLE), b"</sheetData>", b'<row r="999999"><c r="XFD999999" s="0"/></row></sheetData>'
    )
    assert files.read(content, BINARY).labelled == 2


def test_a_zip_of_one_file_for_each_annotator(files):
    content = zipped(
        {
            "ana.jsonl": '{"id": 1, "text": "a", "label": ["pos"]}\n{"id": 2, "text": "b", "label": []}',
            "bob.jsonl": '{"id": 1, "text": "a", "label": ["neg"], "Comments": []}',
        }
    )
    assert files.votes(content) == {"ana": {"a": "pos"}, "bob": {"a": "neg"}}
    assert "mixes" in files.refusal(content)
