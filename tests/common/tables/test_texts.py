"""Annotators see an item's texts, and only the columns that are asked for."""

from pathlib import Path

import openpyxl
import pytest

from flead.cli import main
from flead_common.errors import UserError
from flead_common.items.annotations import Example, item_key
from flead_common.study.labels import LabelRules
from flead_common.tables import ReadOptions, read_labels, read_texts, write_annotator_sheet
from flead_common.tables.sheets import write_label_sheet
from tests.support.tiny_tasks import save_image

CASES = Path(__file__).with_name("cases")
CONTEXTS = CASES / "texts-same-text-other-context.csv"
RULES = LabelRules(("good", "bad"))


def texts(source, **options):
    return read_texts(source, RULES, ReadOptions(**options))


@pytest.mark.parametrize("name", ["coded-labels", "class-and-counts", "follow-up-label", "personal-columns"])
def test_no_other_column_is_shown_unless_it_is_named(name):
    path = CASES / f"texts-{name}.csv"
    _, first, *others = path.read_text().splitlines()[0].split(",")
    items = texts(path)
    assert (len(items), {item.extras for item in items}, items.report.ignored) == (12, {()}, [first, *others])
    assert all(f'"--show={column}"' in str(items.report) for column in (first, *others))
    items = texts(path, show=(first,))
    assert ({name for item in items for name, _ in item.extras}, items.report.ignored) == ({first}, others)


def test_every_column_that_is_not_shown_is_listed_in_full():
    names = [f"A rather long name for a column, which has the number {at}" for at in range(40)]
    report = str(texts([dict.fromkeys(["text", "label", "annotator", "gold", *names], "good")]).report)
    assert all(f"'{name}'" in report for name in ("label", "annotator", "gold", *names))


def test_a_misspelt_column_is_refused():
    with pytest.raises(UserError, match=r"--show: there is no column 'Seting'\. Did you mean 'Setting'"):
        texts(CONTEXTS, show=("Seting",))


@pytest.mark.parametrize("options", [{"show": ("Setting",)}, {"text_columns": ("text", "Setting")}])
def test_a_text_in_another_context_is_another_item_and_gets_its_own_label(tmp_path, options):
    items = texts(CONTEXTS, **options)
    labels = {item_key(item.texts): "good" for item in items}
    write_annotator_sheet(tmp_path / "a.xlsx", items, RULES, "text_classification", labels=labels)
    examples = read_labels(tmp_path / "a.xlsx", RULES, ReadOptions()).examples
    assert [example.texts for example in examples] == [item.texts for item in items] and len(examples) == 8


def test_rows_that_differ_are_not_dropped_in_silence():
    warning = texts(CONTEXTS).warnings[0]
    assert all(words in warning for words in ("differ in 'Setting'", "2 of 8 rows", '"--show=Setting"'))
    assert (
        "1 record with an earlier text under a different id"
        in texts([{"id": at, "text": "a"} for at in "12"]).warnings[0]
    )
    with pytest.raises(UserError, match="--text-column=aspect"):
        texts([{"text": text, "aspect": aspect} for text in "abc" for aspect in ("food", "price")])
    assert not texts([{"text": "a", "source": "web"}] * 2).warnings


@pytest.mark.parametrize(
    "name", ["Label", "rater_1", "gold", "user", "hypothesis", "sentiment", "votes_good", "mood_label"]
)
def test_a_shown_column_has_no_role_in_the_sheet_that_comes_back(tmp_path, name):
    items = texts([{"words": "a", name: "bad"}, {"words": "b", name: "good"}], text_columns=("words",), show=(name,))
    write_annotator_sheet(tmp_path / "a.xlsx", items, RULES, "text_classification", labels={item_key(("a",)): "good"})
    assert read_labels(tmp_path / "a.xlsx", RULES, ReadOptions()).examples == [Example(("a",), "good")]


def test_a_sheet_that_shows_earlier_judges_is_still_read_by_its_own_column(tmp_path):
    write_label_sheet(tmp_path / "a.xlsx", ["text", "Judge 1", "Judge 2"], [["a", "bad", "bad", "good"]], RULES.labels)
    assert read_labels(tmp_path / "a.xlsx", RULES, ReadOptions()).examples == [Example(("a",), "good")]


def test_init_add_and_sheet_take_the_flag(tmp_path, capsys):
    study, personal = str(tmp_path / "study"), str(CASES / "texts-personal-columns.csv")
    assert main(["init", study, "--labels=good,bad", "--texts", personal, "--show=_city"]) == 0
    assert "--show=_ip" in capsys.readouterr().out
    assert main(["add", study, str(CONTEXTS), "--show=Setting"]) == 0
    assert main(["sheet", study, personal, "--show=_city", "--out", str(tmp_path / "a.xlsx")]) == 0
    assert next(openpyxl.load_workbook(tmp_path / "a.xlsx")["Items"].values) == ("text", "_city", "label")


def test_a_folder_hands_out_each_image_once_and_counts_the_copies(tmp_path):
    with pytest.raises(UserError, match="no images"):
        texts(tmp_path, task="images")
    image = save_image(tmp_path / "a" / "one.png")
    (tmp_path / "copy.png").write_bytes(image.read_bytes())
    (tmp_path / "notes.csv").write_text("text\nnone\n")
    items = texts(tmp_path, task="images")
    assert [item.texts.path for item in items] == [str(image.resolve())]
    assert (items.report.rows, [skipped.count for skipped in items.report.skipped.values()]) == (2, [1])
    with pytest.raises(UserError, match="--show"):
        texts(tmp_path, task="images", show=("size",))


def test_an_empty_column_of_texts_is_named():
    with pytest.raises(UserError, match="'text' is empty"):
        texts([{"id": "1", "text": ""}, {"id": "2", "text": ""}])
