"""Seeded properties: what was written is read back, and nothing but a UserError ever comes out.

For a longer search, set FLEAD_FUZZ_EXAMPLES to the number of examples for each property.
"""

import contextlib
import csv
import io
import json
import os
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flead_common.errors import UserError
from flead_common.items.annotations import item_key
from flead_common.study.labels import label_key
from flead_common.tables.formats.records import top_values
from flead_common.tables.formats.text_files import Text
from flead_common.tables.sheets import guard, write_csv, write_label_sheet
from tests.common.tables.test_exports import EXPORTS
from tests.common.tables.test_formats import LAYOUTS, unzipped, zipped

fuzz = settings(
    max_examples=int(os.environ.get("FLEAD_FUZZ_EXAMPLES", 120)), derandomize=True, deadline=None, database=None
)

signs = st.sampled_from([*",;\t|\"'\n\r =+-@[]{}\\#", "_x000D_"]) | st.characters(
    codec="utf-8", exclude_characters="\x00"
)
texts = st.lists(signs, min_size=1, max_size=12).map("".join).filter(str.strip)
labelled = st.lists(
    st.tuples(texts, st.sampled_from(["pos", "neg"])), min_size=1, max_size=6, unique_by=lambda row: item_key(row[:1])
)
KEYS = (
    "text label id data annotations annotators result value choices taxonomy completed_by fields responses user_id "
    "status values answer accept _input_hash columns WorkerId Answer.taskAnswers Input.text q.responses.users "
    "q.responses annotation annotation_agent prediction annotator annotation_id lead_time hard_label label_1 pos neg"
)
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["pos", "accept", "a,b", "[", "{", ""])
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5),
    max_leaves=15,
)
PIECES = [
    *",,;\t\n\n\n\r\"' ",
    "text",
    "label",
    "annotator",
    "id",
    "gold",
    "label_1",
    "pos",
    "neg",
    "1",
    "0",
    "é",
    "sep=",
]
edits = st.lists(
    st.tuples(
        st.floats(0, 1), st.integers(0, 4), st.binary(max_size=3) | st.sampled_from([b"99999", b'"', b"ZZ", b"-"])
    ),
    min_size=1,
    max_size=3,
)


def edited(data, changes):
    for place, length, new in changes:
        at = int(place * len(data))
        data = data[:at] + new + data[at + length :]
    return data


def read_every_way(files, content):
    path = files.write(content)
    for read in (files.read, files.pooled, files.items):
        with contextlib.suppress(UserError):
            read(path)


def keyed(rows):
    return [(item_key((text,)), label) for text, label in rows]


@fuzz
@given(labelled, st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.booleans())
def test_any_csv_reads_back(files, rows, separator, encoding, quote_all):
    # Without a byte-order mark, chardet takes a file for binary if over 1% of it is control characters.
    controls = sum(sign < " " and sign not in "\t\n\r" for text, _ in rows for sign in text)
    rows = [*rows, ("a long text" + " and more" * 20 * controls, "pos")] if controls else rows
    writer = csv.writer(file := io.StringIO(), delimiter=separator, quoting=int(quote_all))
    writer.writerows([("text", "label"), *((guard(text), label) for text, label in rows)])
    assert keyed(files.rows(file.getvalue().encode(encoding))) == keyed(rows)


@pytest.mark.slow
@fuzz
@given(labelled)
def test_what_we_write_reads_back(files, rows):
    rows = [(text.strip(), label) for text, label in rows]
    write_csv(files.folder / "out.csv", ["text", "label"], rows)
    assert keyed(files.rows(files.folder / "out.csv")) == keyed(rows)
    write_label_sheet(files.folder / "out.xlsx", ["text"], [row[:1] for row in rows], ["pos", "neg"])
    assert [item_key(item[1:]) for item in files.items(files.folder / "out.xlsx")] == [key for key, _ in keyed(rows)]


@fuzz
@given(st.lists(values, max_size=5), st.booleans(), st.sampled_from([None, 1]))
def test_a_json_list_is_the_same_one_element_at_a_time(elements, escaped, indent):
    written = json.dumps(elements, indent=indent, ensure_ascii=escaped)
    utf8 = written.encode("utf-8", "replace")
    assert json.dumps(list(top_values(Text(utf8)))) == json.dumps(json.loads(utf8))


@fuzz
@given(st.text(max_size=8) | st.from_regex(r"[-+−]? ?\d{0,3}[.,]?\d{0,3}(e-?\d)?", fullmatch=True))
def test_a_labels_key_ignores_spaces_and_the_form_of_accents(cell):
    assert label_key(f" {unicodedata.normalize('NFD', cell)}\t") == label_key(cell)


@fuzz
@given(st.binary(max_size=60) | st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_bytes(files, content):
    read_every_way(files, content)


@fuzz
@given(values)
def test_any_json(files, value):
    read_every_way(files, json.dumps(value))


def replaced(value, path, new):
    if not path or not value or not isinstance(value, list | dict):
        return new
    copy = value.copy()
    key = path[0] % len(value) if isinstance(value, list) else list(value)[path[0] % len(value)]
    copy[key] = replaced(value[key], path[1:], new)
    return copy


@fuzz
@given(st.sampled_from(sorted(EXPORTS)), st.lists(st.integers(0, 9), min_size=2, max_size=7), values)
def test_an_export_with_any_part_replaced(files, name, path, new):
    read_every_way(files, json.dumps(replaced(EXPORTS[name], path, new)))


@fuzz
@given(st.sampled_from(sorted(set(LAYOUTS | EXPORTS) - {"late key"})), edits)
def test_a_damaged_file(files, name, changes):
    read_every_way(files, edited(files.write((LAYOUTS | EXPORTS)[name]).read_bytes(), changes))


@fuzz
@given(st.sampled_from(["xl/workbook.xml", "xl/worksheets/sheet1.xml", "xl/_rels/workbook.xml.rels"]), edits)
def test_a_workbook_with_damaged_xml(files, part, changes):
    members = unzipped(LAYOUTS["xlsx"])
    read_every_way(files, zipped(members | {part: edited(members[part], changes)}))
