"""Files whose columns are not settled stop the reading, and the flags that the message offers are right."""

import csv
import io
import json
import os
import subprocess
import sys
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from flead.cli import main
from flead_common.errors import UserError
from flead_common.tables.ambiguity import AmbiguousColumns
from tests.common.tables.conftest import offers, options_of

CASES = Path(__file__).with_name("cases")
TEXTS = [f"Invented remark number {number}" for number in range(12)]


def saved(*rows):
    csv.writer(file := io.StringIO()).writerows(rows)
    return file.getvalue()


def long(header, *cells):
    """Each text as three people labelled it. A cell is a function of the text's number and the person's."""
    rows = ([text, *(cell(at, who) for cell in cells)] for (at, text), who in product(enumerate(TEXTS), range(3)))
    return saved(["text", *header.split(",")], *rows)


def wide(header):
    names = header.split(",")
    rows = ([text, *(at // (column + 1) % 2 for column in range(len(names)))] for at, text in enumerate(TEXTS))
    return saved(["text", *names], *rows)


def qualtrics(questions, *rows):
    """`questions` are pairs of a short name and a wording."""
    ids = ["startDate", "_recordId", *(f"QID{at}" for at in range(len(questions)))]
    return saved(
        ["StartDate", "ResponseId", *(name for name, _ in questions)],
        ["Start Date", "Response ID", *(wording for _, wording in questions)],
        [json.dumps({"ImportId": name}) for name in ids],
        *(["2026-01-01", f"R_{at}", *row] for at, row in enumerate(rows)),
    )


def person(_, who):
    return f"w{who}"


def answer(at, who):
    return (at + who) // 2 % 2


def of_item(at, _):
    return at % 2


ITEMS = [(f"Q{at}", text) for at, text in enumerate(TEXTS[:3])]
ANSWERS = [[1, 2, 3], [2, 3, 1], [3, 3, 2]]
# For each file: words of the offers to take, and then its items, annotators and labels.
FILES = {
    "qualtrics-list-choice.csv": (None, ["6 items"], (6, 3, 18)),
    "a list on the items' scale": (
        qualtrics([("Q9", "List"), *ITEMS], *([1 + at % 2, *row] for at, row in enumerate(ANSWERS))),
        ["3 items"],
        (3, 3, 9),
    ),
    "a question that is named apart": (
        qualtrics([*ITEMS, ("reading", "Books read last month")], *([*row, 2] for row in ANSWERS)),
        ["3 items"],
        (3, 3, 9),
    ),
    "a check among the items": (
        saved(["Timestamp", *TEXTS[:2], "Please choose 2 here", TEXTS[2]], *(["x", a, b, 2, c] for a, b, c in ANSWERS)),
        ["3 items"],
        (3, 3, 9),
    ),
    "qualtrics-consent.csv": (None, [], (4, 4, 16)),
    "consent on the items' scale": (
        saved(
            ["Timestamp", "Do you agree to take part?", *TEXTS[:2]], ["x", "Yes", "Yes", "No"], ["y", "Yes", "No", "No"]
        ),
        ["2 items"],
        (2, 2, 4),
    ),
    "two questions about the person": (
        qualtrics(
            [("Q8", "Country of birth"), ("Q9", "Country of work"), *ITEMS],
            *([land, land, *row] for land, row in zip(["Peru", "Chad", "Peru"], ANSWERS, strict=True)),
        ),
        ["3 items"],
        (3, 3, 9),
    ),
    "qualtrics-same-wording.csv": (None, ["8 items"], (8, 4, 32)),
    "two grids": (
        qualtrics(
            [(f"Q{a}_{b}", f"How {a}? - {TEXTS[b]}") for a in ("rude", "fun") for b in range(2)],
            [1, 2, 1, 2],
            [2, 1, 1, 1],
        ),
        ["How fun"],
        (2, 2, 4),
    ),
    "one wording in a form": (
        saved(["Timestamp", *["How rude is it?"] * 3], *(["x", *row] for row in ANSWERS)),
        ["3 items"],
        (3, 3, 9),
    ),
    "a form with a text in each response": (
        saved(
            ["Timestamp", "Your name", "Which one?", "How rude?"],
            *(["x", who, text, at % 3] for at, text in enumerate(TEXTS) for who in "ab"),
        ),
        ["each row is an item", "'How rude?' holds", "'Your name' says who"],
        (12, 2, 24),
    ),
    "response-beside-gold.csv": (None, [], (12, 3, 36)),
    "an unknown name beside gold": (long("rater,toxic,gold", person, answer, of_item), ["'toxic'"], (12, 3, 36)),
    "the gold is called label": (long("rater,said,label", person, answer, of_item), ["'said'"], (12, 3, 36)),
    "the genre is called category": (long("rater,category,rude", person, of_item, answer), ["'rude'"], (12, 3, 36)),
    "questions-times-raters.csv": (None, ["'funny_1', 'funny_2', 'funny_3' are"], (12, 3, 36)),
    "raters, then questions": (
        wide("rater1_rude,rater1_fun,rater2_rude,rater2_fun"),
        ["'rater2_fun' are"],
        (12, 2, 24),
    ),
    "two known names": (wide("label_1,label_2,rating_1,rating_2"), ["'rating_2' are"], (12, 2, 24)),
    "emotions-as-columns.csv": (None, ["'Fear' holds"], (12, 1, 12)),
    "questions called label": (wide("label_rude,label_fun"), ["'label_fun' holds"], (12, 1, 12)),
    "questions beside a class": (wide("class,toxic,obscene"), ["'toxic' holds"], (12, 1, 12)),
    "question-rows-one-text-twice.csv": (None, ["part of the item"], (26, 2, 52)),
    "a row for each criterion": (long("asked,label", lambda _, who: "abc"[who], answer), ["part of the"], (36, 1, 36)),
    "id-is-the-annotator.csv": (None, ["'rude' holds", "'id' says who"], (6, 6, 36)),
    "an id beside a label": (long("id,label", lambda _, who: who, answer), ["'id' says who"], (12, 3, 36)),
    "people beside their agreed label": (wide("label,label_ana,label_bo"), ["are annotators"], (12, 3, 36)),
    "people who change columns": (
        saved(
            ["text", "rater1_id", "label1", "rater2_id", "label2"], ["a", "ana", 1, "bo", 0], ["b", "cy", 0, "ana", 0]
        ),
        ["each column"],
        (2, 2, 4),
    ),
    "votes beside gold": (
        saved(["text", "annotator_labels", "gold_label"], ["a", [1, 0, 1], 1], ["b", [0, 0, 1], 0]),
        ["'gold_label' holds"],
        (2, 1, 2),
    ),
    "a box for comments": (
        saved(["WorkerId", "Input.text", "Answer.comments", "Answer.Q1"], ["w", "a", "{}", 1], ["w", "b", "ok", 0]),
        [],
        (2, 1, 2),
    ),
    "a subject": (long("subject,score", person, answer), ["'score' holds", "'subject' says who"], (12, 3, 36)),
}
NO_LABELS = {
    "appen-trust.csv": None,
    "free text": long(
        "worker_id,status,answer", person, lambda *_: "done", lambda at, who: f"I would say {at} or {who}"
    ),
    "times": long("worker_id,seconds,ok", person, lambda at, who: 3 * at + who, lambda *_: "true"),
    "votes-in-one-cell.csv": None,
    "a list of votes": saved(["text", "votes"], *([text, [at % 2, 1, 0]] for at, text in enumerate(TEXTS))),
    "votes called labels": saved(["text", "labels"], *([text, f"{at % 2};1;0"] for at, text in enumerate(TEXTS))),
}


def source(name, content):
    return CASES / name if content is None else content


@pytest.mark.parametrize("name", FILES)
def test_following_the_right_offer_gives_the_right_result(files, name):
    content, answers, sizes = FILES[name]
    pooled = files.followed(source(name, content), *answers)
    assert (len(pooled.items), len(pooled.annotations), pooled.labelled) == sizes
    assert sum(len(pooled.votes(name)) for name in pooled.annotations) == pooled.labelled


def endings(files, content, flags=()):
    """Every reading that the offers lead to. Any refusal on the way has to offer more."""
    try:
        yield files.pooled(content, **vars(options_of(flags)))
    except AmbiguousColumns as error:
        assert offers(error) and len(flags) < 12, error
        questions = [offers(part).values() for part in str(error).split("\nAlso, ")]
        for chosen in product(*questions):
            yield from endings(files, content, [*flags, *(flag for own in chosen for flag in own)])


@pytest.mark.parametrize("name", FILES)
def test_every_offer_leads_to_a_reading(files, name):
    assert all(pooled.labelled for pooled in endings(files, source(name, FILES[name][0])))


@pytest.mark.parametrize("name", NO_LABELS)
def test_a_file_without_a_column_of_labels_is_refused(files, name):
    with pytest.raises(UserError, match=r"no column holds labels|several labels") as caught:
        files.pooled(source(name, NO_LABELS[name]))
    assert "are annotators" not in str(caught.value)


def test_naming_an_annotator_settles_a_wide_file(files):
    reading = files.read(wide("label_1,label_2,label_3"), "01", annotator="label_1")
    assert (reading.counts, reading.warnings) == ({"0": 6, "1": 6}, [])


def test_an_unread_column_of_labels_is_pointed_out_without_a_study(files):
    assert "'corrected_label'" in files.pooled(wide("label,corrected_label")).warnings[0]


def test_the_response_beside_gold_is_the_label(capsys):
    assert main(["stats", str(CASES / "response-beside-gold.csv")]) == 0
    assert "0.241" in capsys.readouterr().out


def test_the_message_shows_each_column_with_a_sample(files):
    message = files.refusal("Opinion,Vote,\nWhat a fine day,pos,\nLate again,neg,\n")
    assert (
        "1  'Opinion': 'What a fine day', 'Late again'\n   2  'Vote': 'pos', 'neg'\n   3  'column 3': empty" in message
    )


ODD = ["Spalte", "v 2", "q-7", "it's", 'say "x"', "$HOME", "a=b", "--x", "7", "", "ß!", "twice", "twice", "n" * 70]


@settings(max_examples=40, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(st.permutations(ODD), st.permutations(range(4)), st.lists(st.booleans(), min_size=3, max_size=3))
def test_whatever_the_columns_are_called_some_offers_give_exactly_what_was_written(files, odd, order, is_known):
    known = zip(("Text", "Rater", "Label"), odd, is_known, strict=False)
    header = [*(name if is_kept else other for name, other, is_kept in known), odd[3]]
    cells = product(enumerate(TEXTS[:6]), range(3))
    rows = [[text, f"w{who}", ("pos", "neg")[answer(at, who)], ("news", "blog")[at % 2]] for (at, text), who in cells]
    found = endings(files, saved(*([row[at] for at in order] for row in [header, *rows])))
    assert sorted(row[:3] for row in rows) in [
        sorted([*pooled.items[at].texts, who, label] for who, own in pooled.annotations.items() for at, label in own)
        for pooled in found
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("typed", "status", "words"), [("z\nb\na\n", 0, '"labelled": 36'), ("\n", 2, "not read")])
def test_a_person_at_a_terminal_chooses_there_and_then(typed, status, words):
    import pty

    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "flead", "stats", "--json", str(CASES / "id-is-the-annotator.csv")]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert process.returncode == status and words in shown.decode()


@pytest.mark.parametrize("command", [["init", "s"], ["stats", "f"], ["score", "f", "p"], ["split", "f", "d"]])
def test_labels_given_twice_are_refused(capsys, command):
    with pytest.raises(SystemExit, match="2"):
        main([*command, "--labels=a,b", "--labels=c,d"])
    assert "--labels is given twice" in capsys.readouterr().err
