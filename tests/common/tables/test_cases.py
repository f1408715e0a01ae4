"""A few invented rows in the shape of each of some real files, as `flead stats` and `flead check` read them."""

import json
from pathlib import Path

import pytest

from flead.cli import main

CASES = Path(__file__).with_name("cases")
MOODS = ("positive", "negative", "neutral")


def stats(capsys, name, *flags):
    assert main(["stats", str(CASES / name), "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("name", "flags", "items", "annotators", "labels"),
    [
        ("question-per-row-wide.csv", ["--text-column=text", "--text-column=emotion"], 9, 2, 18),
        ("question-per-row-wide.csv", ["--where=emotion=joy"], 3, 2, 6),
        ("text-and-hypothesis.csv", [], 4, 2, 8),
        ("author-user-id.tsv", ["--label-column", "Mood_A1"], 6, 1, 6),
        ("author-user-id.tsv", ["--label-column=4-5"], 6, 2, 12),
        ("prodigy-two-sittings.jsonl", [], 4, 1, 4),
        ("prodigy-two-sittings.jsonl", ["--no-annotator-column"], 4, 1, 4),
        ("doccano-annotator-column.zip", [], 4, 2, 8),
        ("toloka.tsv", ["--label-column", "OUTPUT:result"], 4, 2, 8),
        ("toloka.tsv", ["--text-column=INPUT:text", "--annotator-column=ASSIGNMENT:worker_id"], 4, 2, 8),
        ("only-final-label.csv", [], 6, 1, 6),
        ("empty-sentence-column.csv", ["--label-column", "picked"], 3, 2, 6),
        ("google-forms.csv", [], 4, 5, 20),
        ("qualtrics.csv", [], 3, 5, 15),
    ],
)
def test_every_label_is_read(capsys, name, flags, items, annotators, labels):
    found = stats(capsys, name, *flags)
    assert (found["items"], found["annotators"], found["labelled"], found["repeats"]) == (items, annotators, labels, 0)
    assert (found["reading"]["labels"], found["reading"]["merged"]) == (labels, 0)


@pytest.mark.parametrize(
    ("name", "labels", "options", "count", "first"),
    [
        (
            "question-per-row-wide.csv",
            "0123",
            {"annotator": "Annotator-2", "text_columns": ["text", "emotion"]},
            9,
            ("The kettle boiled at last", "Joy", "2"),
        ),
        ("text-and-hypothesis.csv", "01", {"annotator": "r1"}, 4, ("An animal is outdoors", "1")),
        ("author-user-id.tsv", MOODS, {"label_columns": ["Mood_A1"]}, 6, ("The kettle boiled at last", "positive")),
        ("label-studio-newest-first.json", ("pos", "neg"), {}, 1, ("I love this lovely film", "neg")),
        ("label-studio-taxonomy.csv", ("pos", "neg"), {}, 4, ("I love this lovely film", "pos")),
        ("prodigy-two-sittings.jsonl", ("pos", "neg"), {}, 4, ("I love this lovely film", "pos")),
        ("doccano-annotator-column.zip", ("pos", "neg"), {"annotator": "bo"}, 4, ("I love this lovely film", "neg")),
        ("toloka.tsv", MOODS, {"annotator": "w2"}, 4, ("The kettle boiled at last", "positive")),
        ("only-final-label.csv", MOODS, {}, 6, ("The kettle boiled at last", "positive")),
        (
            "empty-sentence-column.csv",
            ("yes", "no"),
            {"annotator": "11", "label_columns": ["picked"]},
            3,
            ("The kettle boiled at last", "yes"),
        ),
        ("google-forms.csv", MOODS, {"annotator": "r3"}, 4, ("The kettle boiled at last", "negative")),
        ("qualtrics.csv", MOODS, {"annotator": "R_3abc"}, 3, ("The kettle boiled at last", "negative")),
    ],
)
def test_a_client_gets_its_own_labels(files, name, labels, options, count, first):
    rows = files.rows(CASES / name, labels, **options)
    assert (len(rows), rows[0][-len(first) :]) == (count, first)


def test_stats_and_check_give_the_same_warning_of_conflicting_repeats(files, capsys):
    [warning] = files.read(CASES / "unnamed-people-repeats.csv", MOODS).warnings
    assert "3 times" in warning and warning in stats(capsys, "unnamed-people-repeats.csv")["warnings"]


def test_a_warning_names_ids_with_garbled_texts(capsys):
    found = stats(capsys, "same-id-garbled-text.zip")
    assert "2 ids have different texts" in found["warnings"][0] and set(found["counts"]) == set(MOODS)


@pytest.mark.parametrize(
    ("name", "labels", "options", "words"),
    [
        ("doccano-hash-labels.csv", MOODS, {}, ["row 4", "row 6", "several labels", "multi_label"]),
        ("labels-in-one-cell.csv", "123", {"label_columns": ["annotator1"]}, ["row 5", "'2, 3' holds several labels"]),
        ("unquoted-comma-short-rows.csv", MOODS, {}, ["row 2", "put quotation marks around the text"]),
        ("label-studio-label-is-text.tsv", MOODS, {}, ["cannot be both the text and the label"]),
    ],
)
def test_a_refusal_names_the_cause_and_offers_no_alias(files, capsys, name, labels, options, words):
    assert main(["stats", str(CASES / name)]) == 2
    for message in (capsys.readouterr().err, files.refusal(CASES / name, labels, **options)):
        assert all(word in message for word in words) and "--alias" not in message


def test_a_rare_step_of_a_scale_is_not_called_a_typo(files):
    assert not files.pooled(CASES / "very-positive.csv").warnings
    assert "Very Positive=" not in files.refusal(CASES / "very-positive.csv", MOODS, annotator="label_2")


def test_an_export_that_a_spreadsheet_has_saved_again_loses_nothing(files):
    for name, separator in (("label-studio-taxonomy.csv", ","), ("toloka.tsv", "\t")):
        header, *rows = (CASES / name).read_text().splitlines()
        header = header.replace("ASSIGNMENT:worker_id", "Assignment:Worker Id")
        again = "\n".join(line + separator for line in (header, *rows))
        assert files.votes(again) == files.votes(CASES / name) != {}
