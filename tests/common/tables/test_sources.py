import openpyxl
import pytest

from flead_common.errors import UserError
from flead_common.items.annotations import item_key
from flead_common.study.labels import LabelRules
from flead_common.tables import (
    ReadOptions,
    read_items,
    read_labels,
    read_pooled,
    read_texts,
    write_annotator_sheet,
)

RULES = LabelRules(("pos", "neg"), discard=("unsure",))
OPTIONS = ReadOptions()


def rows(source, **options):
    return [(*example.texts, example.label) for example in read_labels(source, RULES, ReadOptions(**options)).examples]


def test_a_frame_reads_like_its_file():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(
        {"id": [7, 8, 9], "text": ["a", "b", "c"], "label_1": [1, None, 0], "label_2": pandas.array([None, 1, 1])}
    )
    pooled = read_pooled(frame.set_index("id"), None, OPTIONS)
    assert [item.id for item in pooled.items] == ["7", "8", "9"]
    assert (pooled.votes("label_1"), pooled.votes("label_2")) == ({0: "1", 2: "0"}, {1: "1", 2: "1"})
    assert repr(pooled) == "<Pooled: 3 items, 2 annotators, 4 labels ('0', '1')>"
    assert read_pooled(frame.to_dict("records"), None, OPTIONS).annotations == pooled.annotations
    with pytest.raises(UserError, match="several columns are called 'text'"):
        read_pooled(frame[["text", "text", "label_1"]], None, OPTIONS)


def test_records_and_their_errors():
    records = [{"text": "a", "label": "pos"}, {"text": "b", "label": None}]
    assert rows(records) == rows(iter(records)) == rows({"text": ["a"], "label": ["pos"]}) == [("a", "pos")]
    with pytest.raises(UserError, match=r"(?s)the records: .*record 3, column 'label'"):
        rows([*records, {"text": "c", "label": "what"}])
    for wrong in (None, 3, b"text,label", [("a", "pos")]):
        with pytest.raises(UserError, match="Give a path, a pandas DataFrame"):
            rows(wrong)


def test_a_list_of_strings_holds_texts_where_no_labels_are_read():
    assert [item.texts for item in read_items(["a.csv", "b, c"], OPTIONS)] == [("a.csv",), ("b, c",)]
    assert [item.texts for item in read_items([("p", "h")], OPTIONS)] == [("p", "h")]
    assert read_items([[1, 2.5]], ReadOptions(task="features"))[0].texts == ("1.0 2.5",)


def test_a_folder_is_read_in_the_order_of_its_names(tmp_path):
    (tmp_path / "batch10.csv").write_text("tweet;sentiment\nb;neg\nc;pos\n")
    (tmp_path / "batch2.csv").write_text("text,label\na,pos\nb,pos\n")
    for name in ("~$batch2.xlsx", ".DS_Store", "ana.kit", "batch3.ods"):
        (tmp_path / name).write_text("x")
    expected = [("a", "pos"), ("b", "neg"), ("c", "pos")]
    assert rows(tmp_path) == rows([str(tmp_path / "batch2.csv"), tmp_path / "batch10.csv"]) == expected
    report = read_labels(tmp_path, RULES, OPTIONS).report
    assert (report.rows, report.merged, report.changed, len(report.parts)) == (4, 1, 1, 2)
    assert report.passed_over == ["ana.kit", "batch3.ods"]
    assert "'batch3.ods' is not read" in report.warnings[0]
    (tmp_path / "batch4.csv").write_text("text,label\nd,what\n")
    with pytest.raises(UserError, match=r"batch4\.csv: 1 cell"):
        rows(tmp_path)


def test_a_sheet_shows_extra_columns_and_guidelines_and_reads_back(tmp_path):
    given = [
        {"text": "a", "content_warning": "violence", "label": "neg", "predicted": "neg"},
        {"text": "b"},
        {"text": "a"},
        {"text": "c"},
    ]
    items = read_texts(given, RULES, ReadOptions(show=("content_warning",)))
    assert [(*item.texts, item.extras) for item in items[:2]] == [("a", (("content_warning", "violence"),)), ("b", ())]
    assert items.report.ignored == ["label", "predicted"]
    path, labels = tmp_path / "ana.xlsx", {item_key(("a",)): "pos", item_key(("c",)): "unsure"}
    write_annotator_sheet(path, items, RULES, "text_classification", labels=labels, guidelines="# Rules\n=pos\ntext")
    book = openpyxl.load_workbook(path)
    assert list(book["Items"].values)[:2] == [("text", "content_warning", "label"), ("a", "violence", "pos")]
    assert [(cell.value, cell.data_type) for cell in book["Guidelines"]["A"][:2]] == [("Rules", "s"), ("=pos", "s")]
    assert rows(path) == [("a", "pos")]
    rules = LabelRules((*RULES.labels, "unsure"))
    assert [example.label for example in read_labels(path, rules, OPTIONS).examples] == ["pos", "unsure"]


def test_the_files_of_a_folder_are_annotators_unless_they_name_their_own(tmp_path):
    (tmp_path / "ana.csv").write_text("id,text,label\n1,a,pos\n2,b,neg\n")
    (tmp_path / "bo.csv").write_text("text,label\nb,pos\n")
    pooled = read_pooled(tmp_path, None, OPTIONS)
    assert (pooled.votes("ana"), pooled.votes("bo"), pooled.warnings) == ({0: "pos", 1: "neg"}, {1: "pos"}, [])
    assert len(read_pooled(tmp_path, None, ReadOptions(no_annotator_column=True)).annotations) == 1
    assert rows(tmp_path, annotator="bo") == [("b", "pos")]
    (tmp_path / "ana.csv").write_text("text,annotator,label\na,kim,pos\n")
    (tmp_path / "bo.csv").write_text("text,annotator,label\nb,lee,neg\n")
    assert list(read_pooled(tmp_path, None, OPTIONS).annotations) == ["kim", "lee"]
    assert rows(tmp_path, annotator="lee") == [("b", "neg")]
    with pytest.raises(UserError, match="mixes the labels of 2 annotators"):
        rows(tmp_path)
    with pytest.raises(UserError, match="no row is by 'max'"):
        rows(tmp_path, annotator="max")


def workbook(path, **tabs):
    book = openpyxl.Workbook()
    for name, content in tabs.items():
        sheet = book.create_sheet(name)
        for row in content:
            sheet.append(row)
    book.save(path)
    return path


def test_every_tab_of_labels_is_read_and_the_others_are_named(tmp_path):
    path = workbook(
        tmp_path / "mine.xlsx",
        Codebook=[["label", "meaning"], ["pos", "good"], ["neg", "bad"]],
        Source=[["id", "text"], [1, "z"]],
        May=[["text", "label"], ["a", "pos"], ["b", "pos"], ["c", "pos"]],
        June=[["Second batch"], ["id", "tweet", "sentiment"], [1, "c", "neg"], [2, "d", "neg"]],
        July=[["e", "pos"], ["f", "neg"], ["g", "neg"]],
    )
    assert rows(path) == [("a", "pos"), ("b", "pos"), ("c", "neg"), ("d", "neg")]
    for report in (read_labels(path, RULES, OPTIONS).report, read_pooled(path, RULES, OPTIONS).account):
        assert (report.labels, report.merged, report.passed_over) == (5, 1, ["Codebook", "Source", "July"])
        assert "sheet 'July'" in report.warnings[0]
    assert list(read_pooled(path, None, OPTIONS).annotations) == ["mine"]


def test_tabs_of_the_same_items_are_different_people(tmp_path):
    tabs = {name: [["text", "label"], ["a", label], ["b", label]] for name, label in (("Ana", "pos"), ("Bo", "neg"))}
    path = workbook(tmp_path / "all.xlsx", **tabs)
    with pytest.raises(UserError, match="--sheet=Bo"):
        rows(path)
    assert (
        rows(path, keep_last=True)
        == rows(path, sheet="Bo")
        == rows(path, annotator="Bo")
        == [("a", "neg"), ("b", "neg")]
    )
    assert list(read_pooled(path, None, OPTIONS).annotations) == ["Ana", "Bo"]
