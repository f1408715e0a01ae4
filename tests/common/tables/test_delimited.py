import pytest

CLEAN = [("good, very", "pos"), ("bad", "neg")]
SAVED = {
    "semicolons": "text;label\ngood, very;pos\nbad;neg\n",
    "tabs": "text\tlabel\ngood, very\tpos\nbad\tneg\n",
    "pipes": "text|label\ngood, very|pos\nbad|neg",
    "excel's hint": "sep=^\r\ntext^label\r\ngood, very^pos\r\nbad^neg\r\n",
    "old mac": 'text,label\r"good, very",pos\rbad,neg\r',
    "spaces and case": ' TEXT , Label \n "good, very" , POS \nbad,  Neg\n',
    "title": "Batch 3, May\n\ntext;label\ngood, very;pos\nbad;neg\n",
    "title that names a column": "Text;\nAnnotator:;Ana\n;\ntext;label\ngood, very;pos\nbad;neg\n",
    "title in brackets": "[draft] batch 3\ntext;label\ngood, very;pos\nbad;neg\n",
    "empty and short rows": "text;label;note\n\ngood, very;pos\n;;\n  \nlater\nbad;neg;;;\n",
    "unnamed index": ";text;label\n0;good, very;pos\n1;bad;neg\n",
    "joined files": "text;label\ngood, very;pos\ntext;label\nbad;neg\n",
    "code fence": "```csv\ntext;label\ngood, very;pos\nbad;neg\n```\n",
    "other language": "Étiquette;Texte\npos;good, very\nneg;bad\n",
    "no-break space": "text;label\ngood,\xa0very;pos\nbad\x00;neg\n",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(files, content):
    assert files.rows(content) == CLEAN
    assert not files.read(content).warnings


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("text;label\ngood, very;pos\nbad;neg\nTotal;2\n", "totals"),
        ("text;label\ngood, very;pos\nbad;neg\n;pos\n", "no text"),
        ("text;label\ngood, very;pos\nbad;neg\ncut sho", "stops short"),
        ("text;label;bob\ngood, very;pos;neg\nbad;neg;neg\n", "'bob'"),
    ],
)
def test_what_is_left_out_gets_a_warning(files, content, warning):
    assert files.rows(content) == CLEAN
    assert warning in " ".join(files.read(content).warnings)


@pytest.mark.parametrize("labels", [None, ("pos", "neg")])
@pytest.mark.parametrize(
    ("top", "answers"),
    [("ok then;pos\n", ["not a header"]), ("Opinion;Vote\n", ["Opinion", "Vote"]), ("Mine\n\nA;B\n", ["'A'", "'B'"])],
)
def test_a_file_without_known_names_is_read_by_the_flags_that_are_offered(files, top, answers, labels):
    pooled = files.followed(top + "good, very;pos\nbad;neg\n", *answers, labels=labels)
    [given] = pooled.annotations.values()
    assert [(*pooled.items[item].texts, label) for item, label in given] == [("ok then", "pos")] * ("ok" in top) + CLEAN


def test_a_decimal_comma_in_a_semicolon_file(files):
    assert files.rows("text;label\na;1,0\nb;−1,0\n", ("-1", "1")) == [("a", "1"), ("b", "-1")]


def test_labels_that_are_also_column_names_do_not_move_the_header(files):
    content = "Sentence;Class\nWhy is that;question\nI like it;comment\n"
    assert files.rows(content, ("question", "comment")) == [("Why is that", "question"), ("I like it", "comment")]


def test_an_open_quotation_in_unquoted_tsv_swallows_no_rows(files):
    content = 'text\tlabel\n"it starts\tpos\nmiddle\tneg\nit ends"\tpos\n'
    assert files.rows(content) == [('"it starts', "pos"), ("middle", "neg"), ('it ends"', "pos")]


def test_a_quoted_text_in_tsv_may_hold_a_tab_and_a_line_break(files):
    assert files.rows('text\tlabel\n"a\tb\nc"\tpos\n') == [("a\tb\nc", "pos")]


def test_a_text_may_start_with_a_quotation(files):
    assert files.rows('text,label\n"No" she said,neg\nok,pos\n') == [('"No" she said', "neg"), ("ok", "pos")]


def test_line_ends_inside_a_text_do_not_depend_on_the_system(files):
    assert files.rows('text,label\r\n"a\r\nb",pos\r\n') == [("a\nb", "pos")]


def test_a_header_alone_is_a_file_with_no_labels_yet(files):
    reading = files.read("id,text,label\n")
    assert (reading.examples, reading.counts) == ([], {"pos": 0, "neg": 0})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ('label,text\npos,"cut sho', "row 2 opens a quotation"),
        ('text,label\n"open,pos\nb,neg\n"c",pos\n', "row 2 opens a quotation"),
        ("label,text\npos,good, very\n", "row 2 has 3 cells"),
        (b"text,label\na,pos\n" + bytes(100), "half saved"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old Excel"),
        (bytes(range(256)) * 4, "not a table"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(files, content, cause):
    assert cause in files.refusal(content)


def test_a_path_that_is_no_file(files, tmp_path):
    assert "no such file" in files.refusal(files.folder / "missing")
    assert "CSV, xlsx" in files.refusal(tmp_path)


def test_a_locked_file(files, monkeypatch):
    def locked(_):
        raise PermissionError(13, "in use by another process")

    path = files.write("text,label\n")
    monkeypatch.setattr(type(path), "read_bytes", locked)
    assert "locked" in files.refusal(path)


def test_a_file_that_is_saved_during_the_reading(files, monkeypatch):
    def read_while_saving(path):
        path.write_text("text,label\na,pos\nb,neg\n")
        return b"text,label\n"

    path = files.write("text,label\n")
    monkeypatch.setattr(type(path), "read_bytes", read_while_saving)
    assert "changed while" in files.refusal(path)


def test_flags_settle_an_odd_layout(files):
    options = {"separator": "~", "no_header": True, "text_columns": ("3",), "label_columns": ("1",)}
    assert files.rows("pos~x~a\nneg~y~b\n", **options) == [("a", "pos"), ("b", "neg")]


@pytest.mark.parametrize("name", ["texts.txt", "texts"])
def test_plain_text_has_one_item_a_line_whatever_its_commas(files, name):
    content = 'Well, no\n"Open, and more, too\n\nWell, no\n'
    assert files.items(content, name) == [(None, "Well, no"), (None, '"Open, and more, too'), (None, "Well, no")]


def test_no_line_of_plain_text_is_lost_as_a_header(files):
    assert len(files.items("Question\nwhy\nid, label\n", "texts.txt")) == 3


def test_items_keep_every_row_and_ignore_the_labels(files):
    content = "id,text,label\n007,a,???\n8,,\n9,a,pos\n"
    assert files.items(content, "texts.txt") == [("007", "a"), ("8", ""), ("9", "a")]


def test_a_column_of_texts_under_a_header(files):
    assert files.items('text\nWell, no\nyes; sure\n"a\nb"\n', "t.csv") == [
        (None, "Well, no"),
        (None, "yes; sure"),
        (None, "a\nb"),
    ]
