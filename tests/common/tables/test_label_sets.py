"""The shapes in which a file gives several labels for an item."""

import csv
import io
import json
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flead.cli import main
from flead_common.errors import UserError
from flead_common.study.label_types import label_set
from flead_common.study.labels import LabelRules
from flead_common.tables import Item, write_annotator_sheet
from tests.common.tables.conftest import offers

LABELS = ("joy", "anger", "fear")
SETS = {"task": "multi_label"}
A, B, C, D = "The kettle boiled", "My parcel arrived torn", "It is Tuesday", "Nobody has read this"
ANSWERS = {A: ["joy"], B: ["fear", "anger"], C: [], D: None}
RIGHT = [(A, "joy"), (B, "anger;fear"), (C, "none")]
GIVEN = {text: chosen for text, chosen in ANSWERS.items() if chosen is not None}


def saved(*rows, separator=","):
    csv.writer(file := io.StringIO(), delimiter=separator).writerows(rows)
    return file.getvalue()


def lines(records):
    return "\n".join(map(json.dumps, records))


def in_one_cell(write, separator=","):
    rows = ([text, "" if chosen is None else write(chosen)] for text, chosen in ANSWERS.items())
    return saved(["text", "labels"], *rows, separator=separator)


def in_columns(on, off, prefix=""):
    rows = ([text, *(on if label in chosen else off for label in LABELS)] for text, chosen in GIVEN.items())
    return saved(["text", *(prefix + label for label in LABELS)], *rows, [D, "", "", ""])


def studio(chosen):
    result = [{"from_name": "mood", "value": {"choices": chosen}}] * bool(chosen)
    return [] if chosen is None else [{"completed_by": 1, "result": result}]


def flat_studio(text, chosen):
    cell = json.dumps({"choices": chosen}) if len(chosen or ()) > 1 else "".join(chosen or ())
    return [*(["", "", ""] if chosen is None else [7, 1, 2.5]), cell, text]


def argilla(chosen):
    return {} if chosen is None else {"mood": [{"user_id": "u", "value": chosen}]}


EACH = [(text, label, label in chosen) for text, chosen in GIVEN.items() for label in LABELS]
SHAPES = {
    **{
        f"joined by {sign!r}": in_one_cell(lambda own, s=sign: s.join(own) or "none")
        for sign in [*";,|#\n", ", ", " ; "]
    },
    "semicolons twice": in_one_cell(lambda own: ";".join(own) or "None of these", ";"),
    "JSON in a cell": in_one_cell(json.dumps),
    "Python in a cell": in_one_cell(str),
    "JSON lists": lines({"text": text, "labels": chosen} for text, chosen in ANSWERS.items()),
    "ones and zeros": in_columns(1, 0),
    "booleans with a prefix": in_columns("TRUE", "FALSE", "mood."),
    "ticks": saved(["text", *LABELS, "none"], [A, "x"], [B, "", "x", "x"], [C, "", "", "", "x"], [D]),
    "an object": lines({"text": text, "cats": {at: float(at in own) for at in LABELS}} for text, own in GIVEN.items()),
    "a row a label": saved(
        ["id", "text", "label"], [1, B, "fear"], [2, A, "joy"], [3, B, "anger"], [4, C, "none"], [5, D]
    ),
    "a row with 0 or 1": saved(["text", "emotion", "label"], *([*row[:2], int(row[2])] for row in EACH)),
    "a row with true or false": saved(["text", "label", "applies"], *EACH),
    "Label Studio": [{"data": {"text": text}, "annotations": studio(chosen)} for text, chosen in ANSWERS.items()],
    "Label Studio CSV": saved(
        ["annotation_id", "annotator", "lead_time", "mood", "text"], *(flat_studio(*pair) for pair in ANSWERS.items())
    ),
    "Prodigy choice": lines({"text": text, "accept": chosen, "answer": "accept"} for text, chosen in GIVEN.items()),
    "Prodigy yes or no": lines(
        {"text": text, "label": label, "answer": "accept" if fits else "reject"} for text, label, fits in EACH
    ),
    "Argilla": [{"fields": {"text": text}, "responses": argilla(chosen)} for text, chosen in ANSWERS.items()],
    "MTurk": saved(
        ["WorkerId", "Input.text", "Answer.mood"], *(["w", text, "|".join(own)] for text, own in GIVEN.items())
    ),
    "MTurk form": saved(
        ["WorkerId", "Input.text", "Answer.taskAnswers"],
        *(["w", text, json.dumps([{"mood": {at: at in own for at in LABELS}}])] for text, own in GIVEN.items()),
    ),
    "Toloka": saved(
        ["INPUT:text", *(f"OUTPUT:{label}" for label in LABELS), "ASSIGNMENT:worker_id"],
        *([text, *(label in own for label in LABELS), "w"] for text, own in GIVEN.items()),
    ),
    "Google Forms": saved(["Timestamp", *ANSWERS], ["2025/03/01", "joy", "fear, anger", "None of the above", ""]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_sets_with_and_without_a_study(files, shape):
    reading = files.read(SHAPES[shape], LABELS, **SETS)
    assert sorted((*example.texts, example.label) for example in reading.examples) == sorted(RIGHT)
    assert (reading.labelled, reading.counts) == (3, {"joy": 1, "anger": 1, "fear": 1, "none": 1})
    pooled = files.pooled(SHAPES[shape], **SETS)
    assert (pooled.labels, pooled.labelled, pooled.account.merged) == (("anger", "fear", "joy"), 3, 0)
    assert list(files.votes(SHAPES[shape], **SETS).values()) == [dict(RIGHT)]


ODD = ("hate, general", "C#", "0", "1", "a|b", "Ünïcode")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(ODD), min_size=1), st.sampled_from([";", ",", ", ", "|", " | "]))
def test_order_repeats_and_dividers_inside_a_label_do_not_matter(files, chosen, divider):
    assert files.rows(saved(["text", "label"], [A, divider.join(chosen)]), ODD, **SETS) == [(A, label_set(chosen))]


def test_a_later_row_adds_a_label_unless_cells_hold_whole_answers(files):
    rows = [["text", "label"], [A, "joy"], [A, "fear"], [B, "none"], [B, "joy"]]
    reading = files.read(saved(*rows), LABELS, **SETS)
    assert [example.label for example in reading.examples] == ["fear;joy", "joy"]
    assert reading.report.rows == 4 and "--keep-last" in reading.warnings[0]
    assert files.rows(saved(*rows), LABELS, keep_last=True, **SETS)[0] == (A, "fear")
    reading = files.read(saved(*rows, [C, "joy;fear"]), LABELS, **SETS)
    assert reading.examples[0].label == "fear" and "labelled again" in reading.warnings[0]


def test_rows_of_different_people_are_never_one_answer(files):
    rows = [
        [text, who, label] for text in (A, B, C) for who, label in [("ana", "joy"), ("bo", "fear"), ("bo", "anger")]
    ]
    votes = files.votes(saved(["text", "annotator", "label"], *rows), **SETS)
    assert (votes["ana"][A], votes["bo"][A]) == ("joy", "anger;fear")
    assert "--annotator-column=who" in files.refusal(saved(["text", "who", "label"], *rows), LABELS, **SETS)


def test_intensities_are_not_taken_for_every_label_at_once(files):
    content = saved(["text", "emotion", "strength"], *([text, label, 2 + fits] for text, label, fits in EACH))
    assert "differ in 'strength'" in files.refusal(content, LABELS, **SETS)


def test_a_column_that_says_whether_a_label_fits_may_have_any_name(files):
    pooled = files.followed(saved(["text", "label", "felt"], *EACH), "whether the label fits", **SETS)
    assert [label for given in pooled.annotations.values() for _, label in given] == [label for _, label in RIGHT]


@pytest.mark.parametrize("labels", [None, LABELS])
def test_a_stray_value_among_ticks_is_no_label(files, labels):
    with pytest.raises(UserError, match=r"row 6.*'2 under joy' is no tick"):
        files.pooled(in_columns(1, 0) + saved(["Another text", 2, 0, 0]), labels, **SETS)


def test_doccanos_empty_list_is_not_an_answer_unless_one_says_so(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("ana.jsonl", lines({"text": text, "label": own} for text, own in GIVEN.items()))
        archive.writestr("admin.jsonl", lines({"text": text, "label": []} for text in GIVEN))
    assert files.votes(data.getvalue(), **SETS) == {"ana": dict(RIGHT[:2])}
    assert "--alias=[]=none" in files.pooled(data.getvalue(), **SETS).warnings[0]
    assert files.votes(data.getvalue(), aliases=[("[]", "none")], **SETS)["ana"] == dict(RIGHT)


def test_a_wrong_label_in_a_set_is_named_and_each_remedy_works(files):
    content = saved(["text", "label"], [A, "joy;angre"], [B, "fear;other"], [C, "joy"], [D, "fear"])
    message = files.refusal(content, LABELS, **SETS)
    assert "--alias=angre=anger" in message and "--discard=other" in message and "--alias=CELL=none" in message
    typo = ("angre", "anger")
    assert files.rows(content, LABELS, aliases=[typo, ("other", "none")], **SETS)[:2] == [(A, "anger;joy"), (B, "fear")]
    assert files.rows(content, LABELS, aliases=[typo], discard=["other"], **SETS)[1] == (C, "joy")
    assert "and also 'none'" in files.refusal(saved(["text", "label"], [A, "none;joy"]), LABELS, **SETS)


def test_a_label_without_a_column_gets_a_warning(files):
    reading = files.read(saved(["text", "joy", "anger", "faer"], [A, 1, 1, 1]), LABELS, **SETS)
    assert "'fear'" in reading.warnings[0] and reading.report.ignored == ["faer"]


def test_several_groups_of_columns_need_a_choice(files):
    content = saved(["text", "type.a", "type.b", "target.c", "target.d"], [A, 1, 1, 0, 1], [B, 0, 0, 1, 1])
    with pytest.raises(UserError) as caught:
        files.pooled(content, **SETS)
    assert list(offers(caught.value).values()) == [["--label-column=target"], ["--label-column=type"]]
    for columns in (["type"], ["type.a", "type.b"]):
        assert list(files.votes(content, label_columns=columns, **SETS).values()) == [{A: "a;b", B: "none"}]


def test_split_writes_each_annotators_sets_and_keeps_the_gold_apart(files, tmp_path):
    rows = [[A, "joy;fear", "joy", "joy"], [B, "anger", "", "anger|fear"], [B, "fear", "none", ""]]
    path = files.write(saved(["text", "label_1", "label_2", "gold"], *rows))
    assert [item.gold for item in files.pooled(path, **SETS).items] == ["joy", "anger;fear"]
    assert main(["split", str(path), str(tmp_path), "--task=multi_label"]) == 0
    assert files.rows(tmp_path / "label_1.csv", LABELS, **SETS) == [(A, "fear;joy"), (B, "fear")]
    assert files.rows(tmp_path / "label_2.csv", LABELS, **SETS) == [(A, "joy"), (B, "none")]


def test_the_sheet_offers_none_and_takes_what_is_typed(files, tmp_path):
    path = tmp_path / "sheet.xlsx"
    write_annotator_sheet(path, [Item(None, (text,)) for text in ANSWERS], LabelRules(LABELS), "multi_label")
    book = openpyxl.load_workbook(path)
    [rule] = book["Items"].data_validations.dataValidation
    assert [cell.value for cell in book["Choices"]["A"]] == [*LABELS, "none"] and not rule.showErrorMessage
    for row, typed in enumerate(["joy", "fear; anger", "none"], 2):
        book["Items"].cell(row, 2, typed)
    book.save(path)
    assert files.rows(path, LABELS, **SETS) == RIGHT


@pytest.mark.parametrize("cells", [["a;b", "b;c"], ["a, b", "b, a"]])
def test_without_the_task_joined_cells_are_no_classes_even_if_no_label_stands_alone(files, cells):
    with pytest.raises(UserError, match="--task multi_label"):
        files.pooled(saved(["text", "label"], *zip((A, B), cells, strict=True)))


def test_without_the_task_a_list_of_one_is_its_label_and_an_empty_one_is_blank(files):
    content = saved(["text", "label"], [A, "['joy']"], [B, '["fear"]'], [C, "[]"])
    assert files.rows(content, LABELS) == [(A, "joy"), (B, "fear")]
    assert files.pooled(content).labels == ("fear", "joy")
