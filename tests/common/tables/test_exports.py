"""Small files in each tool's layout. In all of them ana gives pos and bob neg, and nothing else is a label."""

import csv
import io
import json
import re
import zipfile

import pytest

from flead_common.errors import UserError


def as_csv(*records):
    writer = csv.DictWriter(file := io.StringIO(), list(records[0]))
    writer.writeheader()
    writer.writerows(records)
    return file.getvalue()


def studio(who, *choices, question="mood", **more):
    result = [{"from_name": question, "type": "choices", "value": {"choices": list(choices)}}]
    return {"completed_by": who, "result": result, "was_cancelled": False, **more}


def studio_flat(who, mood):
    return {"id": 1, "text": "a", "mood": mood, "annotator": who, "annotation_id": 7, "lead_time": 1.5}


def prodigy(who, answer, **more):
    return {"text": "a", "_input_hash": 1, "_annotator_id": who, "answer": answer, **more}


def mturk(who, answers, status="Approved"):
    return {"HITId": "H", "Title": "Rate", "WorkerId": who, "AssignmentStatus": status, "Input.text": "a", **answers}


def form(answer):
    return {"Answer.taskAnswers": json.dumps([{"mood": answer, "remarks": "none really"}])}


RESPONSES = [
    ("ana", "pos", "submitted"),
    ("bob", "neg", "submitted"),
    ("cy", "pos", "discarded"),
    ("di", "pos", "draft"),
]
ARGILLA = [{"user_id": who, "value": value, "status": status} for who, value, status in RESPONSES]
ARGILLA_FLAT = {
    "id": "1",
    "status": "completed",
    "text": "a",
    "mood.responses": [response["value"] for response in ARGILLA],
    "mood.responses.users": [response["user_id"] for response in ARGILLA],
    "mood.responses.status": [response["status"] for response in ARGILLA],
    "mood.suggestion": "neg",
}
EXPORTS = {
    "Label Studio": [
        {
            "id": 1,
            "data": {"text": "a", "label": "neg"},
            "annotations": [
                studio("ana", "pos", updated_at="2024-02-01"),
                studio("ana", "neg", updated_at="2024-01-01"),
                studio({"id": 2, "email": "bob"}, "neg", updated_at="2024-03-01"),
                studio("cy", "pos", was_cancelled=True),
            ],
            "drafts": [studio("di", "pos")],
            "predictions": [studio("model", "pos")],
        },
        {"id": 2, "data": {"text": "b"}, "annotations": [], "predictions": [studio("model", "pos")]},
    ],
    "Label Studio, JSON-MIN": [studio_flat("ana", "pos"), studio_flat("bob", "neg")],
    "Label Studio, CSV": as_csv(studio_flat("ana", "pos"), studio_flat("bob", "neg"), studio_flat("cy", "")),
    "Prodigy": [
        prodigy("ana", "accept", accept=["pos"]),
        prodigy("bob", "accept", accept=["neg"]),
        prodigy("cy", "ignore", accept=["pos"]),
        prodigy("di", "reject", accept=["pos"]),
    ],
    "doccano": [
        {"id": 1, "text": "a", "annotations": [{"label": "pos", "user": "ana"}, {"label": "neg", "user": "bob"}]}
    ],
    "Argilla": [
        {"fields": {"text": "a"}, "responses": {"mood": ARGILLA}, "suggestions": {"mood": {"value": "neg"}}},
        {"fields": {"text": "b"}, "responses": {}, "suggestions": {"mood": {"value": "neg"}}},
    ],
    "Argilla, flat": [ARGILLA_FLAT],
    "Argilla, CSV": as_csv(ARGILLA_FLAT),
    "Argilla, CSV by NumPy": as_csv(ARGILLA_FLAT).replace("', '", "' '"),
    "Argilla, feedback": [
        {
            "fields": {"text": "a"},
            "responses": [{**one, "values": {"mood": {"value": one["value"]}}} for one in ARGILLA],
        }
    ],
    "Argilla, feedback on the Hub": [{"text": "a", "mood": ARGILLA, "mood-suggestion": "neg"}],
    "Argilla, version 1": [
        {"text": "a", "annotation": value, "annotation_agent": who, "prediction": [], "status": status}
        for who, value, status in [("ana", "pos", "Validated"), ("bob", "neg", "Validated"), ("cy", "pos", "Discarded")]
    ],
    "MTurk": as_csv(
        mturk("ana", {"Answer.mood.label": "pos"}),
        mturk("bob", {"Answer.mood.label": "neg"}, "Submitted"),
        mturk("cy", {"Answer.mood.label": "pos"}, "Rejected"),
    ),
    "MTurk, radio buttons": as_csv(
        mturk("ana", {"Answer.pos.on": "true", "Answer.neg.on": "false"}),
        mturk("bob", {"Answer.pos.on": "false", "Answer.neg.on": "true"}),
    ),
    "MTurk, form": as_csv(mturk("ana", form({"label": "pos"})), mturk("bob", form({"pos": False, "neg": True}))),
    "LeWiDi, 2023": {"1": {"text": "a", "annotators": "ana,bob", "annotations": "pos,neg", "hard_label": "pos"}},
    "LeWiDi, 2025": {
        "1": {"text": {"context": "c", "response": "a"}, "annotators": "", "annotations": {"ana": "pos", "bob": "neg"}}
    },
}


@pytest.mark.parametrize("name", EXPORTS)
def test_only_what_people_submitted_is_a_label(files, name):
    content = EXPORTS[name]
    assert files.votes(content, ("pos", "neg")) == {"ana": {"a": "pos"}, "bob": {"a": "neg"}}
    assert re.search(r"2 annotators.*--annotator=", files.refusal(content))
    reading = files.read(content, annotator="bob")
    assert (reading.report.export, reading.counts) == (name.partition(",")[0], {"pos": 0, "neg": 1})


def test_an_export_gives_one_item_for_each_record(files):
    assert files.items(EXPORTS["Label Studio"]) == [("1", "a"), ("2", "b")]


def test_flags_may_use_the_names_that_the_file_has(files):
    names = {"text_columns": ("Input.text",), "label_columns": ("Answer.mood.label",), "id_column": "HITId"}
    assert files.rows(EXPORTS["MTurk"], annotator_column="WorkerId", annotator="ana", **names) == [("a", "pos")]
    assert files.pooled(EXPORTS["LeWiDi, 2023"], gold_column="hard_label").items[0].gold == "pos"


def test_several_questions_need_a_choice_unless_the_labels_tell(files):
    annotation = studio(1, "pos")
    annotation["result"] += studio(1, "dry", question="tone")["result"]
    tasks = [{"data": {"text": "a"}, "annotations": [annotation]}]
    assert files.rows(tasks) == [("a", "pos")]
    with pytest.raises(UserError, match="'mood', 'tone'"):
        files.pooled(tasks)
    assert files.pooled(tasks, label_columns=("tone",)).labels == ("dry",)


def test_several_choices_are_not_cut_to_the_first(files):
    assert "several labels" in files.refusal([{"data": {"text": "a"}, "annotations": [studio(1, "pos", "neg")]}])


def test_a_rating_in_label_studio(files):
    assert files.rows(as_csv(studio_flat(1, '[{"rating": 2}]')), ("1", "2")) == [("a", "2")]


def test_prodigy_verdicts_on_different_labels_are_not_pooled(files):
    records = [prodigy("ana", "accept", label="sport"), prodigy("ana", "reject", label="money")]
    assert "--label-column" in files.refusal(records, ("accept", "reject"))
    assert files.rows(records, ("accept", "reject"), label_columns=("money",)) == [("a", "reject")]


def test_lewidi_lists_that_are_out_of_step(files):
    content = {"1": {"text": "a", "annotators": "ana,bob", "annotations": "pos"}}
    assert re.search(r"record 1: .*2 annotators.* 1 annotation", files.refusal(content))


def test_label_studio_keeps_a_field_apart_from_a_question_of_its_name(files):
    content = "_data_text,annotation_id,annotator,id,lead_time,text\nWhat a day,1,1,1,2.0,pos\n"
    assert files.rows(content) == [("What a day", "pos")]


def test_label_studio_csv_with_a_later_correction_and_with_two_choices(files):
    header = "annotation_id,annotator,id,lead_time,mood,text,updated_at\n"
    content = header + "3,1,1,2,neg,a,2026-01-03\n2,2,1,2,pos,a,2026-01-02\n1,1,1,2,pos,a,2026-01-01\n"
    assert files.votes(content) == {"1": {"a": "neg"}, "2": {"a": "pos"}}
    assert "several labels" in files.refusal(header + '1,1,1,2,"{""choices"": [""pos"", ""neg""]}",a,\n')


def test_toloka_leaves_out_rejected_work_and_reads_control_answers(files):
    header = "INPUT:text\tOUTPUT:result\tGOLDEN:result\tASSIGNMENT:worker_id\tASSIGNMENT:status\n"
    pooled = files.pooled(header + "a\tpos\tpos\tw1\tAPPROVED\na\tneg\tpos\tw2\tREJECTED\n")
    assert (list(pooled.annotations), pooled.items[0].gold) == (["w1"], "pos")


def test_two_prodigy_sittings_on_the_same_items_may_be_two_people(files):
    sittings = {"2023-07-25_14-50-21": "accept", "news-2023-07-26_09-10-11": "reject"}
    tasks = [{"text": t, "label": "X", "answer": a, "_session_id": s} for s, a in sittings.items() for t in "abc"]
    with pytest.raises(UserError, match="--annotator-column=session"):
        files.pooled(tasks)
    assert len(files.pooled(tasks, annotator_column="session").annotations) == 2


@pytest.mark.parametrize(("second", "annotators"), [("A text,ana", ["one", "two"]), ("Another,bo", ["ana", "bo"])])
def test_a_zip_of_files_that_name_annotators(files, second, annotators):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("one.csv", "text,annotator,label\nA text,ana,pos\n")
        archive.writestr("two.csv", f"text,annotator,label\n{second},neg\n")
    assert list(files.pooled(content.getvalue()).annotations) == annotators
