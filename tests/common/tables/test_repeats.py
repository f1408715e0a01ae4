"""No label gives way to a repeat unnoticed, and each flag that a message offers does what it says."""

from itertools import product

import pytest

from flead_common.errors import UserError

TEXTS = [f"Invented remark number {number}" for number in range(6)]


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def crossed(column, values):
    rows = [(text, value, ("pos", "neg")[at % 2]) for at, (text, value) in enumerate(product(TEXTS, values))]
    return table(f"text,{column},label", rows)


def refusal(files, content, **options):
    with pytest.raises(UserError) as caught:
        files.pooled(content, **options)
    return str(caught.value)


def sizes(pooled):
    return len(pooled.items), len(pooled.annotations), pooled.account.merged


@pytest.mark.parametrize("column", ["note", "topic", "batch", "question", "emotion", "date", "v2"])
@pytest.mark.parametrize("values", [["blue", "red"], ["costs $5", "`x`"]])
def test_repeats_stop_the_reading_whatever_the_column_is_called_and_each_way_out_works(files, column, values):
    content = crossed(column, values)
    assert refusal(files, content) == files.refusal(content)
    ways = {"labelled a row": (6, 2, 0), "part of the item": (12, 1, 0), "one value": (6, 1, 0), "6 of 12": (6, 1, 6)}
    assert {words: sizes(files.followed(content, words)) for words in ways} == ways


@pytest.mark.parametrize("flag", ["keep_last", "no_annotator_column"])
def test_a_flag_says_how_many_labels_it_drops(files, flag):
    content = crossed("rater", ["ana", "bo", "cy"]) if flag != "keep_last" else crossed("pass", "abc")
    for read in (files.read, files.pooled):
        assert " 12 of 18 labels" in read(content, **{flag: True}).warnings[0]


def test_questions_are_found_when_each_has_thousands_of_rows_to_itself(files):
    content = table("text,question,label", [(f"t{at}", asked, "pos") for asked in "ab" for at in range(1100)])
    assert sizes(files.followed(content, "part of the item")) == (2200, 1, 0)


def test_a_half_labelled_sheet_is_asked_about_as_it_will_be_when_full(files):
    content = table("text,aspect,label", [(t, a, "pos" * (a == "food")) for t in TEXTS for a in ("food", "price")])
    assert files.followed(content, "part of the item").items[0].texts == (TEXTS[0], "food")


@pytest.mark.parametrize("labels", [None, "012"])
def test_the_question_is_not_taken_for_the_label(files, labels):
    rows = [(text, mood, at % 3, at % 2) for at, (text, mood) in enumerate(product(TEXTS, ["joy", "fear"]))]
    for words, items in (("part of the item", 12), ("one value", 6)):
        pooled = files.followed(table("text,emotion,ana,bob", rows), "are annotators", words, labels=labels)
        assert (list(pooled.annotations), len(pooled.items)) == (["ana", "bob"], items)


def test_a_second_text_under_an_unknown_name_is_not_offered_as_the_annotator(files):
    rows = [(text, f"Another sentence about {at}{side}", "pos") for at, text in enumerate(TEXTS) for side in "xy"]
    assert "--annotator-column" not in refusal(files, table("text,s2,label", rows))
    assert len(files.followed(table("text,s2,label", rows), "part of the item").items) == 12


def test_a_question_and_unnamed_people_at_once(files):
    content = table("text,question,who,label", [(*row, "pos") for row in product(TEXTS, "ab", ["kim", "lee", "max"])])
    assert sizes(files.followed(content, "'who' says who", "'question' is part")) == (12, 3, 0)


def test_a_pair_with_a_row_for_each_question_needs_one_chosen(files):
    content = table("premise,hypothesis,question,label", [(t, "h", q, "pos") for t in TEXTS for q in ("clear", "true")])
    assert files.followed(content, "one value").labelled == 6


@pytest.mark.parametrize("column", ["amt_worker_id", "Rater code", "PROLIFIC_PID", "task:annotator_id"])
def test_annotators_under_a_longer_name(files, column):
    assert list(files.votes(crossed(column, ["w1", "w2"]))) == ["w1", "w2"]


def test_few_shared_items_still_show_that_a_column_names_people(files):
    rows = [(f"t{at}", ("kim", "lee")[at % 2], "pos") for at in range(100)] + [
        (f"t{at}", "max", "neg") for at in range(4)
    ]
    assert "--annotator-column=who" in refusal(files, table("text,who,label", rows))
    assert " 1 of 101 rows" in files.pooled(table("text,who,label", rows[:101])).warnings[0]


@pytest.mark.parametrize("column", ["created_at", "when", "notes", "link", "user_id"])
def test_a_text_that_comes_twice_by_chance_stops_nothing(files, column):
    rows = [(f"t{at % 97}", f"2025-01-{at:02} 10:00", "pos") for at in range(100)]
    reading = files.read(table(f"text,{column},label", rows))
    assert (len(reading.examples), reading.report.merged, reading.warnings) == (97, 3, [])


def test_a_second_pass_with_its_dates_is_a_correction_once_one_says_so(files):
    pooled = files.followed(crossed("day", ["2025-01-01", "2025-02-01"]), "later rows correct")
    assert {example.label for example in pooled.examples("labels")} == {"neg"}


def test_where_names_the_values_that_there_are(files):
    content = crossed("question", ["food", "price", "view"])
    assert "'food'?" in files.refusal(content, where=[("question", "fod")])
    reading = files.read(content, where=[("question", "food"), ("question", "VIEW")], text_columns=["1", "2"])
    assert (len(reading.examples), reading.report.rows) == (12, 18)
    assert "6: 'question' is not 'food' or 'VIEW' (rows 3, 6," in str(reading.report)


def test_ids_that_one_person_uses_twice_are_no_sign_of_garbled_texts(files):
    assert not files.pooled("id,text,annotator,label\n1,a,ana,pos\n1,b,ana,neg\n1,a,bob,pos\n").warnings
    assert "1 id has different texts" in files.pooled("id,text,rater,label\n1,a,ana,pos\n1,b,bob,neg\n").warnings[0]
