"""No label gives way to a repeat unnoticed, and each flag that a message offers does what it says."""

import argparse
import re
import shlex
from dataclasses import asdict
from itertools import product

import pytest

from flead.cli.file_flags import add_file_flags, read_options
from flead_common.errors import UserError

TEXTS = [f"Invented remark number {number}" for number in range(6)]


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def crossed(column, values):
    rows = [(text, value, ("pos", "neg")[at % 2]) for at, (text, value) in enumerate(product(TEXTS, values))]
    return table(f"text,{column},label", rows)


def offered(message, after):
    """The options that the flags after some words give, when they are pasted into a shell."""
    add_file_flags(parser := argparse.ArgumentParser())
    flags = re.search(rf"""{after}, pass ((?:(?:"[^"]*"|'[^']*'|--[\w-]+) ?)+)""", message)[1]
    return asdict(read_options(parser.parse_args(shlex.split(flags))))


def refusal(files, content, **options):
    with pytest.raises(UserError) as caught:
        files.pooled(content, **options)
    return str(caught.value)


@pytest.mark.parametrize("column", ["question", "Aspect", "target", "claim", "emotion", "criterion"])
def test_a_question_becomes_the_second_text(files, column):
    content = crossed(column, ["food", "service", "price"])
    assert files.rows(content)[:2] == [(TEXTS[0], "food", "pos"), (TEXTS[0], "service", "neg")]
    pooled = files.pooled(content)
    assert (len(pooled.items), pooled.account.merged) == (18, 0)
    assert len(files.read(content, **offered(pooled.warnings[0], "one value")).examples) == 6


def test_questions_are_found_when_each_has_thousands_of_rows_to_itself(files):
    content = table("text,question,label", [(f"t{at}", asked, "pos") for asked in "ab" for at in range(1100)])
    assert len(files.read(content).examples) == 2200


def test_a_half_labelled_sheet_has_the_items_that_it_will_have_when_full(files):
    content = table("text,aspect,label", [(t, a, "pos" * (a == "food")) for t in TEXTS for a in ("food", "price")])
    assert files.rows(content)[0] == (TEXTS[0], "food", "pos")


@pytest.mark.parametrize("labels", [None, "012"])
def test_the_question_is_not_taken_for_the_label(files, labels):
    rows = [(text, mood, at % 3, at % 2) for at, (text, mood) in enumerate(product(TEXTS, ["joy", "fear"]))]
    for options, items in (({}, 12), ({"where": [("emotion", "joy")]}, 6)):
        pooled = files.pooled(table("text,emotion,ana,bob", rows), labels, **options)
        assert (list(pooled.annotations), len(pooled.items)) == (["ana", "bob"], items)


@pytest.mark.parametrize("values", [["blue", "red"], ["costs $5", "`x`"]])
def test_a_column_of_unclear_role_stops_the_reading_and_each_way_out_works(files, values):
    content = crossed("v2", values)
    message = refusal(files, content)
    assert "'v2'" in message and message == files.refusal(content)
    ways = {"labelled a row": (6, 2, 0), "part of the item": (12, 1, 0), "one question": (6, 1, 0), "ones": (6, 1, 6)}
    for words, expected in ways.items():
        pooled = files.pooled(content, **offered(message, words))
        assert (len(pooled.items), len(pooled.annotations), pooled.account.merged) == expected


def test_a_second_text_under_an_unknown_name_is_not_offered_as_the_annotator(files):
    rows = [(text, f"Another sentence about {at}{side}", "pos") for at, text in enumerate(TEXTS) for side in "xy"]
    message = refusal(files, table("text,s2,label", rows))
    assert "--annotator-column" not in message
    assert len(files.pooled(table("text,s2,label", rows), **offered(message, "part of the item")).items) == 12


def test_a_question_and_unnamed_people_at_once(files):
    content = table("text,question,who,label", [(*row, "pos") for row in product(TEXTS, "ab", ["kim", "lee", "max"])])
    pooled = files.pooled(content, **offered(refusal(files, content), "labelled a row"))
    assert (len(pooled.items), len(pooled.annotations), pooled.labelled) == (12, 3, 36)


def test_a_pair_with_a_row_for_each_question_needs_one_chosen(files):
    content = table("premise,hypothesis,question,label", [(t, "h", q, "pos") for t in TEXTS for q in ("clear", "true")])
    assert files.read(content, **offered(files.refusal(content), "one question")).labelled == 6


@pytest.mark.parametrize("column", ["amt_worker_id", "Rater code", "PROLIFIC_PID", "task:annotator_id"])
def test_annotators_under_a_longer_name(files, column):
    assert list(files.votes(crossed(column, ["w1", "w2"]))) == ["w1", "w2"]


def test_few_shared_items_still_show_that_a_column_names_people(files):
    rows = [(f"t{at}", ("kim", "lee")[at % 2], "pos") for at in range(100)] + [
        (f"t{at}", "max", "neg") for at in range(4)
    ]
    assert "--annotator-column=who" in refusal(files, table("text,who,label", rows))
    assert "drops 1 label" in files.pooled(table("text,who,label", rows[:101])).warnings[0]


@pytest.mark.parametrize("column", ["created_at", "when", "notes", "link", "user_id"])
def test_a_text_that_comes_twice_by_chance_stops_nothing(files, column):
    rows = [(f"t{at % 97}", f"2025-01-{at:02} 10:00", "pos") for at in range(100)]
    reading = files.read(table(f"text,{column},label", rows))
    assert (len(reading.examples), reading.account.merged, reading.warnings) == (97, 3, [])


def test_a_second_pass_with_its_dates_is_a_correction(files):
    reading = files.read(crossed("day", ["2025-01-01", "2025-02-01"]))
    assert {example.label for example in reading.examples} == {"neg"} and "6 times" in reading.warnings[0]


def test_where_names_the_values_that_there_are(files):
    content = crossed("question", ["food", "price", "view"])
    assert "Did you mean 'food'?" in files.refusal(content, where=[("question", "fod")])
    reading = files.read(content, where=[("question", "food"), ("question", "VIEW")])
    assert (len(reading.examples), reading.account.rows) == (12, 18)
    assert "6: 'question' is not 'food' or 'VIEW' (rows 3, 6," in str(reading.account)


def test_ids_that_one_person_uses_twice_are_no_sign_of_garbled_texts(files):
    assert not files.pooled("id,text,annotator,label\n1,a,ana,pos\n1,b,ana,neg\n1,a,bob,pos\n").warnings
    assert "1 id has different texts" in files.pooled("id,text,rater,label\n1,a,ana,pos\n1,b,bob,neg\n").warnings[0]
