import csv
import io
import json

import pytest

A, B, C = "The kettle boiled", "My parcel arrived torn", "Meh"


def saved(*rows):
    csv.writer(file := io.StringIO()).writerows(rows)
    return file.getvalue()


@pytest.mark.parametrize("labels", [None, ("pos", "neg", "odd")])
@pytest.mark.parametrize("form", ["{}", "How is it meant? [{}]"])
def test_google_forms_with_other_questions_and_no_names(files, labels, form):
    content = saved(
        ["Marca temporal", "Do you consent?", "Age", *map(form.format, (A, B, C)), "Anything else?"],
        ["1/3/2025 10:00:00", "Yes", "31", "pos", "neg", "odd", "It was rather long, I thought"],
        ["2/3/2025 10:00:00", "Yes", "45", "neg", "", "odd", ""],
    )
    assert files.votes(content, labels) == {"row 2": {A: "pos", B: "neg", C: "odd"}, "row 3": {A: "neg", C: "odd"}}
    assert files.pooled(content, labels).account.ignored == [
        "Marca temporal",
        "Do you consent?",
        "Age",
        "Anything else?",
    ]


def test_microsoft_forms_name_people_where_they_can(files):
    header = ["ID", "Start time", "Completion time", "Email", "Name", A, B]
    rows = [[at, "3/1/25 10:00", "3/1/25 10:05", "anonymous", name, 1, at] for at, name in enumerate(["Ana", "Bo"], 1)]
    assert files.votes(saved(header, *rows)) == {"Ana": {A: "1", B: "1"}, "Bo": {A: "1", B: "2"}}
    assert list(files.votes(saved(header, *rows), annotator_column="ID")) == ["1", "2"]


def test_a_quiz_and_a_single_response_give_every_item_and_no_other(files):
    header = ["Timestamp", *(text + more for text in (A, B, C) for more in ("", " [Score]", " [Feedback]"))]
    row = ["2025/03/01", *(cell for label in ("odd", "pos", "neg") for cell in (label, "-- / 0", ""))]
    assert files.votes(saved(header, row)) == {"row 2": {A: "odd", B: "pos", C: "neg"}}


def test_one_response_is_a_clients_file_and_a_typo_is_placed(files):
    assert files.rows(saved(["Timestamp", A, B], ["2025/03/01", "pos", "neg"])) == [(A, "pos"), (B, "neg")]
    message = files.refusal(
        saved(["Name", A, B], ["ana", "pos", "neg"], ["bo", "pos", "ngg"]),
        annotator="bo",
        annotator_column="Name",
        label_columns=["2-3"],
    )
    assert "row 3" in message and B in message


@pytest.mark.parametrize("has_ids", [True, False])
def test_qualtrics_with_numbers_for_answers_and_a_preview(files, has_ids):
    ids = ["startDate", "status", "progress", "finished", "_recordId", "QID1_1", "QID1_2", "QID2_TEXT"]
    content = saved(
        ["StartDate", "Status", "Progress", "Finished", "ResponseId", "Q1_1", "Q1_2", "Q2"],
        ["Start Date", "Response Type", "Progress", "Finished", "Response ID", f"Rate - {A}", f"Rate - {B}", "Why?"],
        *[[json.dumps({"ImportId": name}) for name in ids]] * has_ids,
        ["2025-03-01", "Survey Preview", 100, 1, "R_0", 1, 1, ""],
        ["2025-03-02", 0, 100, 1, "R_1", 1, 2, "just so"],
        ["2025-03-03", 0, 50, 0, "R_2", 2, "", ""],
    )
    assert files.votes(content) == {"R_1": {A: "1", B: "2"}, "R_2": {A: "2"}}
    assert files.votes(content, label_columns=["Q1_2"]) == {"R_1": {B: "2"}}


@pytest.mark.parametrize(
    "header",
    [
        ["Timestamp", "text", "ana", "bo"],
        ["Timestamp", "Pasted tweet", "What does Ana think?", "What does Bo think?"],
        ["id", "What was said", "Ana de la Cruz", "Bo van Dijk"],
    ],
)
def test_a_table_with_a_text_in_each_row_is_no_survey(files, header):
    content = saved(header, ["1", A, "pos", "neg"], ["2", B, "neg", "neg"])
    answers = ["is the text"] * (header[0] == "id") + ["are annotators"]
    assert [item.texts for item in files.followed(content, *answers).items] == [(A,), (B,)]
