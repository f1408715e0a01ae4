"""The files of each task, as people and tools write them."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flead_common.errors import UserError
from flead_common.items.annotations import Span, Word, item_key
from flead_common.study.labels import LabelRules
from flead_common.tables import ReadOptions, read_items, read_labels, read_pooled
from flead_common.tables.item_cells import item_table
from flead_common.tables.sheets import write_csv
from tests.support.tiny_tasks import save_image

LABELS = {"token_tagging": ("DET", "NOUN", "VERB", ","), "preference": ("first", "second")}


@pytest.fixture
def write(tmp_path):
    def written(content, name="labels"):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return written


@pytest.fixture
def read(write):
    def rows(task, content, **options):
        reading = read_labels(
            write(content), LabelRules(LABELS.get(task, ("a", "b"))), ReadOptions(task=task, **options)
        )
        return [(*example.texts, example.label) for example in reading.examples]

    return rows


@pytest.mark.parametrize(
    "content",
    [
        "text,label\nAnn saw [[the cat]] there,a\n",
        "text,label\nAnn saw[[ the cat ]]there,a\n",
        "text,span,label\nAnn saw the cat there,the cat,a\n",
        "mention;sentence;label\nThe  cat;Ann saw the cat there;a\n",
        "text,start,end,label\nAnn saw the cat there,8,15,a\n",
        [{"text": "  Ann saw the cat there", "span": "the cat", "start": 10, "label": "a"}],
        "text,target\nAnn saw [[the cat]] there,a\n",
    ],
)
def test_a_span(read, content):
    assert read("span_classification", content) == [("Ann saw ", "the cat", " there", "a")]


TAGGED = [
    ("The cat purrs", "1", "DET"),
    ("The cat purrs", "3", "VERB"),
    ("Go , cat", "2", ","),
    ("Go , cat", "3", "NOUN"),
]
UNIVERSAL = "\t_" * 6


@pytest.mark.parametrize(
    "content",
    [
        'sentence,tags\nThe cat purrs,DET _ VERB\n"Go , cat","_ , NOUN"\nNot yet,\n',
        "sentence\ttags\nThe cat purrs\tDET, _, VERB\nGo , cat\t_ , NOUN\n",
        [
            {"tokens": ["The", "cat", "purrs"], "pos_tags": ["DET", None, "VERB"], "ner_tags": ["O", "O", "O"]},
            {"tokens": ["Go", ",", "cat"], "pos_tags": ["_", ",", "NOUN"], "ner_tags": ["O", "O", "O"]},
        ],
        "tokens;labels\n['The', 'cat', 'purrs'];['DET', None, 'VERB']\n['Go' ',' 'cat'];['_' ',' 'NOUN']\n",
        'word,tag\nThe,DET\ncat,\npurrs,VERB\n,\nGo,_\n",",","\ncat,NOUN\n',
        "Sentence #;Word;Tag\nSentence: 1;The;DET\n;cat;\n;purrs;VERB\nSentence: 2;Go;\n;,;,\n;cat;NOUN\n",
        "id;token;label\n7;The;DET\n7;cat;\n7;purrs;VERB\n8;Go;\n8;,;,\n8;cat;NOUN\n",
        "sentence_id;position;word;label\n1;0;The;DET\n1;2;purrs;VERB\n2;1;,;,\n2;2;cat;NOUN\n1;1;cat;\n2;0;Go;\n",
        "sentence;position;label\nThe cat purrs;1;DET\nThe cat purrs;3;VERB\nGo , cat;2;,\nGo , cat;3;NOUN\n",
        "sentence;word;label\nThe cat purrs;The;DET\nThe cat purrs;purrs;VERB\nGo , cat;,;,\nGo , cat;cat;NOUN\n",
        "# two sentences of ours\nThe DET\ncat\npurrs VERB\n\nGo _\n, ,\ncat NOUN\n",
        "word\ttag\nThe\tDET\ncat\t\npurrs\tVERB\n\nGo\t_\n,\t,\ncat\tNOUN\n",
        "-DOCSTART- -X- O\r\n\r\nThe DET O\r\ncat _ O\r\npurrs VERB O\r\n\r\nGo _ O\r\n, , O\r\ncat NOUN O\r\n",
        "1\tThe\tDET\n2\tcat\t_\n3\tpurrs\tVERB\n\n1\tGo\t_\n2\t,\t,\n3\tcat\tNOUN\n",
        f"# sent_id = a\n# text = The cat purrs\n1-2\tThecat\t_\t_{UNIVERSAL}\n1\tThe\tthe\tDET{UNIVERSAL}\n"
        f"2\tcat\tcat\t_{UNIVERSAL}\n3\tpurrs\tpurr\tVERB{UNIVERSAL}\n3.1\tis\tbe\tVERB{UNIVERSAL}\n\n"
        f"1\tGo\tgo\t_{UNIVERSAL}\n2\t,\t,\t,{UNIVERSAL}\n3\tcat\tcat\tNOUN{UNIVERSAL}\n",
    ],
)
def test_words_of_which_some_are_tagged(read, content):
    assert read("token_tagging", content) == TAGGED


def test_a_first_line_of_jsonl_is_one_sentence(read):
    assert read("token_tagging", [{"tokens": ["The", "cat", "purrs"], "tags": ["DET", "_", "VERB"]}]) == TAGGED[:2]


def test_conll_words_that_look_like_syntax(read):
    rows = read("token_tagging", 'word NOUN\n" DET\n# NOUN\n=) VERB\n')
    assert [(sentence, tag) for sentence, _, tag in rows[1:3]] == [('word " # =)', "DET"), ('word " # =)', "NOUN")]


@pytest.mark.parametrize(
    "content",
    [
        "id,sentence,ana,bo,gold\ns,The cat,DET NOUN,_ NOUN,DET NOUN\n",
        "id,sentence,annotator,tags,gold\ns,The cat,ana,DET NOUN,DET NOUN\ns,The cat,bo,_ NOUN,DET NOUN\n",
        "sentence_id,word,annotator,tag,gold\ns,The,ana,DET,DET\ns,The,bo,,DET\ns,cat,ana,NOUN,NOUN\ns,cat,bo,NOUN,NOUN\n",
        "sentence_id,position,word,annotator,tag,gold\ns,1,The,ana,DET,DET\ns,2,cat,ana,NOUN,\ns,2,cat,bo,NOUN,NOUN\n",
    ],
)
def test_pooled_tags(write, content):
    people = ("ana", "bo") if ",ana,bo," in content else ()
    pooled = read_pooled(write(content), None, ReadOptions(task="token_tagging", label_columns=people))
    assert [(item.id, item.gold) for item in pooled.items] == [("s:1", "DET"), ("s:2", "NOUN")]
    assert {name: pooled.votes(name) for name in pooled.annotations} == {
        "ana": {0: "DET", 1: "NOUN"},
        "bo": {1: "NOUN"},
    }


@pytest.mark.parametrize(
    "content", ["The cat\nA dog\n", "The\ncat\n\nA\ndog\n", "The DET\ncat NOUN\n\nA DET\ndog NOUN\n"]
)
def test_words_to_predict(write, content):
    items = read_items(write(content, "new.txt"), ReadOptions(task="token_tagging"))
    assert [item.texts for item in items] == [Word(text, at) for text in ("The cat", "A dog") for at in "12"]


@pytest.mark.parametrize(
    "content",
    [
        "first,second,label\nOne joke,Another,second\nThis,That,tie\n",
        "text_a,text_b,winner\nOne joke,Another,B\n",
        "model_a,model_b,joke1,joke2,label\nm,n,One joke,Another,2\n",
        "left,right,choice\nOne joke,Another,right\n",
        "text,text_pair,label\nOne joke,Another,2\n",
    ],
)
def test_a_choice(read, content):
    assert read("preference", content) == [("One joke", "Another", "second")]


def test_choices_numbered_from_zero_are_not_misread(read):
    content = "first,second,label\nx y,y z,0\nx y,z z,1\n"
    for aliases in ((), (("0", "first"),)):
        with pytest.raises(UserError, match="is not a label"):
            read("preference", content, aliases=aliases)
    rows = read("preference", content, aliases=(("0", "first"), ("1", "second")))
    assert [label for *_, label in rows] == ["first", "second"]


def test_people_who_choose_opposite_texts_label_one_item(write):
    pooled = read_pooled(write("chosen,rejected,annotator\nx,y,ana\ny,x,bo\n"), None, ReadOptions(task="preference"))
    [item] = pooled.items
    chosen = {name: item.texts[pooled.labels.index(pooled.votes(name)[0])] for name in pooled.annotations}
    assert chosen == {"ana": "x", "bo": "y"}


@pytest.mark.parametrize(
    "content",
    [
        "vector,label\n-0.5 2 1e-3,a\n",
        'id,x,label\n7,"[-0.5, 2.0, 0.001]",a\n',
        "features,label\n[-0.5    2.     0.001],a\n",
        "vector\tlabel\n-0,5; 2; 0,001\ta\n",
        [{"embedding": [-0.5, 2, 0.0010000000474974513], "label": "a"}],
        ",0,1,2,label\n0,-0.5,2,0.001,a\n",
        "id;height;age;rate;note;class\n1;2;−0,5;0,001;seen twice;a\n",
        "f10,f1,f2,label\n0.001,-0.5,2,a\n",
    ],
)
def test_a_vector(read, content):
    assert read("features", content) == [("-0.5 2.0 0.001", "a")]


def test_numbered_columns_leave_the_annotators_theirs(write):
    pooled = read_pooled(
        write("f1,f2,ana,bo\n0.5,1,0,1\n0.25,3,1,1\n"), None, ReadOptions(task="features", label_columns=("ana", "bo"))
    )
    assert (pooled.items[0].texts, list(pooled.annotations)) == (("0.5 1.0",), ["ana", "bo"])


def test_an_image_is_known_by_its_content(read, tmp_path):
    image = save_image(tmp_path / "photos" / "one.png")
    (tmp_path / "copy.png").write_bytes(image.read_bytes())
    assert [row[::2] for row in read("images", "image,label\nphotos\\one.png,a\n")] == [(str(image), "a")]
    assert [row[-1] for row in read("images", "photo,label\nphotos/one.png,a\ncopy.png,b\n")] == ["b"]
    assert len(read_items(tmp_path, ReadOptions(task="images"))) == 2
    image.write_bytes(image.read_bytes()[:-30])
    with pytest.raises(UserError, match=r"row 3: .*one\.png is damaged"):
        read("images", "image,label\ncopy.png,a\nphotos/one.png,a\n")


@pytest.mark.parametrize(
    ("task", "content", "words"),
    [
        ("span_classification", "text,label\n[[a]] b,a\nno marks,b\n", "row 3: no span is marked"),
        ("span_classification", "text,label\n[[a]] [[b]],a\n", "row 2: its marks are not one pair"),
        ("span_classification", "text,span,label\nto be or not to be,be,a\n", "row 2: 'be' stands 2 times"),
        ("span_classification", "text,span,label\nto be,go,a\n", "row 2: the span 'go' is not in"),
        ("span_classification", "text,span,start,end,label\nto be or,be,4,6,a\n", "row 2: from 4 to 6"),
        ("span_classification", "text,start,end,label\nto be,3,9,a\n", "row 2: 3 to 9 is no span"),
        ("token_tagging", "sentence,tags\nThe cat,DET NOUN\nA cat.,DET\n", "row 3: .* 2 words, but 'tags' has 1 tag"),
        ("token_tagging", "sentence,tags\nThe cat,DET NUON\n", r"row 2, .*'NOUN'.*\[\[cat\]\]"),
        (
            "token_tagging",
            "sentence,position,word,label\nThe cat,1,cat,DET\nThe cat,2,cat,\n",
            "row 2: word 1 .* 'The'",
        ),
        ("token_tagging", "The DET\n" * 20 + "big cat NOUN\n", "line 21 has 3 columns"),
        ("token_tagging", "word,tag\n" + "cat,NOUN\n" * 5001, "row 2 is over the limit of 5,000 words"),
        ("preference", "first,second,label\nx y,,first\n", "row 2: one of its two texts is blank"),
        ("preference", "text,label\nx y,first\n", "between two texts"),
        ("preference", "first,second,votes_first,votes_second\nx,y,1,2\n", "one person's labels"),
        ("features", "vector,label\n1 2 3,a\n1 2,b\n", "row 3: its vector has 2 numbers, but the first row has 3"),
        ("features", "f1,f2,label\n1,2,a\n1,,b\n", "row 3: column 'f2' is blank"),
        ("features", "f1;f2;label\n1;2;a\n1,234;2;b\n", "row 3: column 'f1' is '1,234'"),
        ("features", "f1;f2;label\n1,234.5;2;a\n", "row 2: column 'f1' is '1,234.5'"),
        ("features", "vector,label\n1 nan,a\n", "row 2: number 2 of the vector is 'nan'"),
        ("features", "vector,label\n1 1e39,a\n", "row 2: number 2"),
        ("features", "vector,label\n[],a\n", "row 2: its vector has 0 numbers"),
        ("images", "image,label\nnone.png,a\n", "row 2: there is no image 'none.png'"),
        ("images", "image,label\nlabels,a\n", "row 2: .* is not an image"),
        ("images", "image,label\n.,a\n", "row 2: .* is not a file"),
        ("images", "image,label\nhttps://example.org/a.png,a\n", "row 2: .* is a web address"),
    ],
    ids=lambda value: value[:40],
)
def test_an_error_names_the_row(read, task, content, words):
    with pytest.raises(UserError, match=words):
        read(task, content)


def test_a_vector_must_fit_the_model(read):
    with pytest.raises(UserError, match="row 2: its vector has 2 numbers, but the model takes 3"):
        read("features", "vector,label\n1 2,a\n", vector_size=3)


def test_counted_votes_are_all_kept_and_favour_no_name(write):
    rows = "".join(f"text {number},3,2\n" for number in range(200))
    pooled = read_pooled(write(f"text,votes_yes,votes_no\n{rows}text 0,1,\n"), None, ReadOptions())
    assert pooled.is_anonymous and pooled.counts == {"no": 400, "yes": 601}
    assert sum(len(pooled.votes(name)) for name in pooled.annotations) == 1001
    assert math.isclose(list(pooled.votes("vote 1").values()).count("yes"), 120, abs_tol=25)
    with pytest.raises(UserError, match="row 3, column 'votes_no'"):
        read_pooled(write("text,votes_yes,votes_no\nx,1,2\ny,1,0.5\n"), None, ReadOptions())


_NAMES = ["id", "text", "word", "tags", "label", "position", "sentence_id", "start", "end", "span", "f1", "f2"]
_NAMES += ["first", "second", "image", "votes_a", "votes_b"]
_WORDS = st.lists(st.text("ab[]'\",=-_#1é", min_size=1, max_size=3), min_size=1, max_size=5)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(_WORDS, st.data())
def test_any_word_or_span_that_is_written_reads_back(tmp_path_factory, words, data):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    word = Word(" ".join(words), str(data.draw(st.integers(1, len(words)))))
    for task, item in (("token_tagging", word), ("span_classification", word.as_span)):
        write_csv(path, *item_table([item], task, path.parent))
        [back] = read_items(path, ReadOptions(task=task))
        assert isinstance(back.texts, Word | Span) and item_key(back.texts) == item_key(item)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.sampled_from(["span_classification", "token_tagging", "preference", "features", "images"]),
    st.lists(st.sampled_from(_NAMES)),
    st.lists(st.lists(st.sampled_from(["", "a", "b a", "0", "1", "2.5", "[[a]]", "_", "[1", "-1", "²"]), max_size=5)),
    st.sampled_from([",", "\t", " "]),
)
def test_any_table_is_read_or_refused_with_a_message(tmp_path_factory, task, header, rows, separator):
    path = tmp_path_factory.getbasetemp() / "any"
    path.write_text("\n".join(separator.join(row) for row in [header[:5], *rows]), encoding="utf-8")
    for reader in (lambda options: read_pooled(path, None, options).items, lambda options: read_items(path, options)):
        try:
            assert all(item.texts for item in reader(ReadOptions(task=task)))
        except UserError as error:
            assert str(error).startswith(str(path))
