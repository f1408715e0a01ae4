import pytest

from flead_common.errors import UserError
from flead_common.tables.ambiguity import AmbiguousColumns
from tests.common.tables.conftest import offers

LONG = "text,annotator,label\na,ana,pos\na,bob,neg\nb,ana,neg\nb,bob,\n"
WIDE = "id,text,label_1,label_2,majority_vote,final_label\n1,a,pos,neg,pos,neg\n2,b,neg,,neg,neg\n"
VOTES = {"ana": {"a": "pos", "b": "neg"}, "bob": {"a": "neg"}}


def offered(files, content, **options):
    return list(offers(files.refusal(content, **options)).values())


def test_a_long_file_is_never_one_person(files):
    assert "2 annotators: 'ana', 'bob'" in files.refusal(LONG)
    assert files.rows(LONG, annotator="bob") == [("a", "neg")]
    assert "'bob'?" in files.refusal(LONG, annotator="bobb")
    assert files.votes(LONG) == VOTES


def test_a_wide_file_is_never_one_person(files):
    assert "--label-column=label_1" in files.refusal(WIDE)
    assert offered(files, WIDE, label_columns=("label_1", "label_2")) == [
        ["--annotator=label_1"],
        ["--annotator=label_2"],
    ]
    assert files.rows(WIDE, label_columns=("LABEL 2",)) == files.rows(WIDE, annotator="label_2") == [("a", "neg")]
    assert [(item.id, item.gold) for item in files.pooled(WIDE).items] == [("1", "neg"), ("2", "neg")]
    assert files.votes(WIDE) == {"label_1": VOTES["ana"], "label_2": VOTES["bob"]}


@pytest.mark.parametrize("labels", [None, ("pos", "neg")])
def test_columns_named_after_people(files, labels):
    content = "text,topic,ana,bob,predicted\na,x,pos,neg,pos\nb,y,neg,,pos\n"
    pooled = files.followed(content, "'ana', 'bob' are annotators", labels=labels)
    assert {name: pooled.votes(name) for name in pooled.annotations} == {"ana": {0: "pos", 1: "neg"}, "bob": {0: "neg"}}
    assert "--label-column=predicted" not in files.refusal(content)


@pytest.mark.parametrize("column", ["who", "person_id"])
def test_annotators_under_an_unknown_name_are_noticed(files, column):
    content = f"{column},text,label\nana,a,pos\nana,b,neg\nbob,a,pos\nbob,b,neg\n"
    assert f"--annotator-column={column}" in files.refusal(content)
    with pytest.raises(AmbiguousColumns):
        files.pooled(content)
    assert files.read(content, keep_last=True).labelled == 4
    assert files.read(content, annotator_column=column, annotator="bob").labelled == 2


def test_a_user_column_may_be_the_texts_author(files):
    content = "text,user,label\na,kim,pos\nb,lee,neg\n"
    assert "--no-annotator-column" in files.refusal(content)
    assert files.read(content, no_annotator_column=True).labelled == 2


def test_labels_by_nobody_are_not_given_to_somebody(files):
    content = "text,annotator,label\na,ana,pos\nb,,neg\n"
    assert "nobody" in files.refusal(content)
    with pytest.raises(UserError, match="row 3 has a label but does not say whose"):
        files.pooled(content)


def test_a_name_is_the_same_however_its_accents_are_stored(files):
    assert files.read("text,annotator,label\na,Jos\xe9,pos\nb,Jose\u0301 ,neg\n").annotator == "José"


def test_names_that_differ_in_case_stay_apart_with_a_warning(files):
    pooled = files.pooled("text,annotator,label\na,Ana,pos\nb,ana,neg\n")
    assert list(pooled.annotations) == ["Ana", "ana"]
    assert "different annotators" in pooled.warnings[0]


def test_the_last_label_counts_and_a_blank_does_not_erase_it(files):
    content = "id,text,label\n1,a b,pos\n2,c,pos\n3,a  b,neg\n4,c,\n"
    reading = files.read(content)
    assert [example.label for example in reading.examples] == ["neg", "pos"]
    assert (reading.labelled, reading.counts) == (3, {"pos": 2, "neg": 1})
    assert reading.report.changed == 1 and "last label" in reading.warnings[0]
    assert files.pooled(content).examples("labels") == reading.examples


def test_ids_tell_equal_texts_apart_unless_they_only_number_the_rows(files):
    by_item = "id,text,annotator,label\n1,a,ana,pos\n1,a,bob,neg\n2,a,ana,neg\n"
    by_row = "id,text,annotator,label\n1,a,ana,pos\n2,a,bob,neg\n3,b,ana,neg\n"
    assert [item.id for item in files.pooled(by_item).items] == ["1", "2"]
    assert len(files.pooled(by_row).items) == 2
    assert files.votes(by_row) == VOTES


@pytest.mark.parametrize(
    "content",
    [
        "text,pos,neg\na,1,0\nb,0,1\nc,0,0\n",
        "text,mood.neg,mood.pos,spam\na,,x,1\nb,X,,0\nc,,,1\n",
        "text,is_pos,is_neg\na,TRUE,FALSE\nb,FALSE,TRUE\n",
    ],
)
def test_one_hot_columns(files, content):
    assert files.rows(content) == [("a", "pos"), ("b", "neg")]


def test_one_hot_columns_with_two_ticks_or_a_stray_value(files):
    assert "row 3, column 'pos / neg'" in files.refusal("text,pos,neg\na,1,0\nb,1,1\n")
    assert "'2 under pos'" in files.refusal("text,pos,neg\na,1,0\nb,2,0\nc,0,1\n")


def test_one_hot_groups_are_found_without_a_study_and_chosen_by_prefix(files):
    content = "text,mood.pos,mood.neg,tone.dry,tone.warm\na,1,0,0,1\nb,0,1,0,1\n"
    with pytest.raises(AmbiguousColumns) as caught:
        files.pooled(content)
    assert list(offers(caught.value).values()) == [["--label-column=mood"], ["--label-column=tone"]]
    assert files.votes(content, label_columns=("mood",)) == {"mood": {"a": "pos", "b": "neg"}}


@pytest.mark.parametrize("labels", [None, ("0", "1")])
def test_binary_annotators_are_not_taken_for_one_hot_columns(files, labels):
    content = "text,label_0,label_1\na,1,0\nb,1,1\nc,0,0\n"
    assert list(files.votes(content, labels)) == ["label_0", "label_1"]


def test_two_annotators_who_always_disagree_are_still_two(files):
    assert list(files.votes("text,label_1,label_2\na,1,0\nb,0,1\n")) == ["label_1", "label_2"]


def test_a_file_that_is_both_long_and_wide_is_asked_about(files):
    content = "text,annotator,label_1,label_2\na,ana,pos,neg\n"
    assert offered(files, content) == [
        ["--label-column=label_1"],
        ["--label-column=label_2"],
        ["--no-annotator-column"],
    ]


def test_pairs_of_texts(files):
    content = "hypothesis,premise,label\nh,p,pos\n"
    assert files.rows(content) == [("p", "h", "pos")]
    assert files.rows(content, text_columns=("hypothesis", "premise")) == [("h", "p", "pos")]
    assert "one text or a pair" in files.refusal("a,b,c,label\n", text_columns=("a", "b", "c"))


@pytest.mark.parametrize(
    ("content", "options", "remedy"),
    [
        ("tweet,review,label\na,b,pos\n", {}, "--text-column"),
        ("text,label,label_text\na,1,pos\n", {}, "Labels also stand in 'label_text'"),
        ("text,gold\na,pos\n", {"gold_column": "gold"}, "--label-column"),
        ("text,label\na,pos\n", {"label_columns": ("lable",)}, "Did you mean 'label'?"),
        ("text,label,label\na,pos,neg\n", {"label_columns": ("label",)}, "as 2 or 3"),
    ],
)
def test_an_unclear_column_names_the_flag(files, content, options, remedy):
    assert remedy in files.refusal(content, **options)


def test_gold_on_another_scale_is_not_read(files):
    pooled = files.pooled("text,label_1,label_2,gold\na,1,2,high\nb,2,2,low\n")
    assert (pooled.labels, pooled.items[0].gold) == (("1", "2"), None)
    assert "gold" in pooled.warnings[0]
