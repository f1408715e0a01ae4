"""The cells can rule out a column's role, or a cell's reading as a label."""

import pytest

from flead.cli import main
from flead_common.errors import UserError

MOODS = ("positive", "negative", "neutral")


def column(cells, header="text,label"):
    return header + "\n" + "".join(f'Remark {at},"{cell}"\n' for at, cell in enumerate(cells))


@pytest.mark.parametrize(("name", "rows"), [("user", 6), ("username", 40)])
def test_a_user_with_a_new_value_on_nearly_every_row_is_not_the_annotator(files, name, rows):
    reading = files.read(f"text,{name},label\n" + "".join(f"t{at},u{max(at, 1)},pos\n" for at in range(rows)))
    assert (reading.labelled, reading.annotator, reading.report.ignored) == (rows, None, [name])


def test_a_crowd_in_which_each_worker_labels_one_item_is_still_a_crowd(files):
    pooled = files.pooled("text,worker_id,label\n" + "".join(f"t{at // 3},w{at},pos\n" for at in range(30)))
    assert (len(pooled.items), len(pooled.annotations), pooled.warnings) == (10, 30, [])


@pytest.mark.parametrize("header", ["text,tweet", "text,full_text", "sentence,original_sentence", "text_pair,text"])
def test_an_empty_column_is_not_the_text(files, header):
    assert files.rows(f"{header},label\n,What a day,pos\n") == [("What a day", "pos")]


def test_a_second_text_that_first_comes_late_is_read(files):
    content = "text,text_pair,label\n" + "".join(f"t{at},,pos\n" for at in range(1001)) + "a,b,neg\n"
    assert files.rows(content)[-1] == ("a", "b", "neg")


def test_a_file_whose_only_text_column_is_empty_says_so(files):
    assert "'text': empty" in files.refusal("id,text,label\n1,,pos\n")


def test_flags_cannot_make_one_column_text_and_label(files):
    assert "cannot be both" in files.refusal("a,b\npos,x\n", text_columns=["a"], label_columns=["1"])


@pytest.mark.parametrize(
    "cell",
    [
        "joy;anger",
        "joy|anger",
        "joy#fear",
        "joy, anger",
        "Joy + anger",
        "joy\nanger",
        "['joy', 'anger']",
        "['joy' 'anger']",
    ],
)
def test_a_cell_that_joins_labels_is_no_new_label(files, cell):
    content = column(["joy", "anger", cell])
    with pytest.raises(UserError, match=r"row 4.*holds several labels"):
        files.pooled(content)
    assert "task: multi_label" in (message := files.refusal(content, ("joy", "anger"))) and "--alias" not in message
    assert files.pooled(content, discard=[cell]).labelled == 2
    assert len(files.pooled(content, ("joy", "anger", cell)).labels) == 3


def test_a_comma_between_numbers_joins_them_unless_it_makes_a_half(files):
    with pytest.raises(UserError, match="several labels"):
        files.pooled(column(["1", "2", "3", "2,3"]))
    assert files.pooled(column(["2", "5", "2,5"])).labels == ("2", "2.5", "5")


@pytest.mark.parametrize("cell", ["C#", "N/A", "sport|tennis", "Health, fitness"])
def test_a_label_may_hold_a_divider(files, cell):
    pooled = files.pooled(column(["joy", "anger", cell]))
    assert cell in pooled.labels and not pooled.warnings


@pytest.mark.parametrize("cell", ["joy/anger", "joy, hope", "joy and anger", "joy anger"])
def test_a_cell_that_may_join_labels_gets_a_warning(files, cell):
    assert "If it joins several labels" in files.pooled(column(["joy", "anger", cell])).warnings[0]


@pytest.mark.parametrize(("cell", "meant"), [("postive", "positive"), ("ngeative", "negative"), ("neu", "neutral")])
def test_a_typo_gets_an_alias(files, cell, meant):
    assert f'"--alias={cell}={meant}"' in files.refusal(column([*MOODS, cell]), MOODS)


@pytest.mark.parametrize(
    ("labels", "cell"),
    [
        (MOODS, "very positive"),
        (MOODS, "n"),
        (("happy", "sad"), "unhappy"),
        (("hateful", "fine"), "not hateful"),
        (("agree", "other"), "disagree"),
        (("level 1", "level 2"), "level 3"),
        (("1", "2"), "6"),
        (("B-LOC", "O"), "I-LOC"),
        (("hate", "none"), "hateless"),
    ],
)
def test_another_meaning_gets_no_alias(files, labels, cell):
    content = column([*labels * 12, cell])
    assert f"--alias={cell}" not in files.refusal(content, labels) + "".join(files.pooled(content).warnings)


def test_a_wrong_column_is_not_mended_with_an_alias(files):
    labels = ("transphobic", "none")
    content = "text,label,kind\na,0,none\nb,1,transphobic\nc,0,none\n"
    assert '"--label-column=kind"' in (message := files.refusal(content, labels)) and "--alias" not in message
    assert files.read(content, labels, label_columns=["kind"]).labelled == 3
    assert '"--alias=0=LABEL"' in (message := files.refusal(column("010"), labels)) and "=transphobic" not in message


@pytest.mark.parametrize("labels", [None, ("pos", "neg")])
@pytest.mark.parametrize(
    "content",
    [
        "text,label,notes,more\nTea, cake, sun,pos\na,pos\nb,neg\n",
        "text;label_1;label_2;notes\nTea; cake;pos;neg\na;pos;neg\nb;neg;neg\n",
        "text,annotator,label,notes\nTea, cake,ana,pos\na,ana,pos\nb,ana,neg\n",
    ],
)
def test_a_row_whose_text_holds_the_separator_is_refused(files, content, labels):
    with pytest.raises(UserError, match=r"row 2 has .* put quotation marks around the text"):
        files.pooled(content, labels)


@pytest.mark.parametrize("first", ["[[Paris]] is fine", '[["Hello"]] she said', "[[2020]], what a year"])
def test_a_text_that_starts_with_a_span_is_not_json(files, first):
    items = files.items(f"{first}\nWe saw [[Rome]]\n", "spans.txt", task="span_classification")
    assert [item[2] for item in items] == [first[2 : first.index("]]")], "Rome"]


def test_a_json_list_of_rows_on_one_line_is_json(files):
    assert files.rows('[["text", "label"], ["[[a]] b", "pos"]]') == [("[[a]] b", "pos")]


def test_users_who_share_no_item_may_be_authors(files):
    content = "text,user_id,label\n" + "".join(f"text {at},u{at % 3},pos\n" for at in range(12))
    assert [len(files.followed(content, words).annotations) for words in ("who labelled", "who wrote")] == [3, 1]
    assert not files.pooled(content + "text 0,u1,neg\n").warnings


@pytest.mark.parametrize("flags", [[], ["--labels=1,2,3,unsure"]])
def test_an_answer_that_is_off_the_scale_is_never_its_top_step(files, capsys, flags):
    path = str(files.write("text,label_1,label_2\na,1,2\nb,3,unsure\nc,2,3\n"))
    assert main(["stats", path, "--ordered", *flags]) == 2
    assert "unsure" in capsys.readouterr().err
    assert main(["stats", path, "--ordered", "--discard=unsure"]) == 0
