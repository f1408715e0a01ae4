"""`flead remove`, the guidelines' versions and later sheets, in studies that load no model."""

import openpyxl
import pytest

from flead_common.errors import UserError
from flead_server.texts.assignments import current_plan
from flead_server.texts.files import TextFiles, guidelines_history

NAMES = ("ana", "bo", "cy", "di")
SECRET = "Jo Bloggs lives at 12 Elm Road, and is ill"
ROWS = [{"id": f"t{number}", "text": f"a text with the number {number}"} for number in range(20)]


def test_a_removed_text_is_in_no_file_and_never_dealt_or_added_again(texts_study, flead):
    study = texts_study(*NAMES, texts=[*ROWS[:5], {"id": "oops", "text": SECRET}, *ROWS[5:]], overlap=4)
    files, settings = TextFiles(study.folder), study.operator.settings
    with study.operator.serve():
        ana = study.annotator("ana")
        ana.votes.update({item.key: "yes" for item in ana.items})
        ana.say_done()
        ana.sync()
        offered = current_plan(files, settings).offered("ana")
        assert "does not undo" in " ".join(flead("remove", study.folder.path, "oops").split())
        ana.sync()
        assert ana.is_done and len(ana.examples()) == 20 and current_plan(files, settings).offered("ana") == offered
        study.made.invite("late")
        assert {item.id for item in study.annotator("late").items} <= {row["id"] for row in ROWS}
    assert not [each for each in study.made.path.rglob("*") if each.is_file() and b"Elm Road" in each.read_bytes()]
    batch = study.operator.add([SECRET, "another"])
    assert (batch.added, batch.removed_before, batch.left_out, batch.total) == (1, 1, 0, 21)


def test_a_text_without_an_id_is_named_by_its_words_and_a_doubt_removes_nothing(texts_study):
    operator = texts_study(*NAMES, texts=[SECRET, *(row["text"] for row in ROWS)]).operator
    for name, why in [("Elm", "No text"), ("a text with the number", "several texts")]:
        with pytest.raises(UserError, match=why):
            operator.remove(SECRET, name)
    done = operator.remove("lives at 12 Elm Road", "a text with the number 1")
    assert ([item.texts[0] for item in done.removed], done.total) == ([SECRET, ROWS[1]["text"]], 19)


def test_each_version_of_the_guidelines_is_kept_with_its_first_batch(texts_study, tmp_path):
    study, path = texts_study(*NAMES), tmp_path / "guidelines.md"
    files = TextFiles(study.folder)

    def add(guidelines, texts=None):
        path.write_text(guidelines)
        study.operator.add(texts, guidelines=path)

    files.guidelines.write_text("as an earlier version stored them")
    add("with batch 2", ["one more", "and another"])
    add("with batch 2")
    add("during batch 2")
    with study.operator.serve():
        ana = study.annotator("ana")
        ana.votes.update({item.key: "yes" for item in ana.items})
        ana.say_done()
        ana.sync()
    add("after batch 2")
    assert [(each.version, each.text, each.first_batch) for each in guidelines_history(files)] == [
        (1, "as an earlier version stored them", 1),
        (2, "with batch 2", 2),
        (3, "during batch 2", 2),
        (4, "after batch 2", 3),
    ]


def test_a_later_sheet_has_only_the_new_rows(texts_study, flead, tmp_path):
    study, out = texts_study(*NAMES, overlap=4), tmp_path / "ana.xlsx"

    def rows(*flags):
        flead("sheet", study.folder.path, "--annotator=ana", "--out", out, "--force", *flags)
        return openpyxl.load_workbook(out).worksheets[0].max_row - 1

    assert [rows(), rows()] == [40, 40]
    study.operator.add(ROWS[:7])
    assert [rows(), rows(), rows("--all")] == [7, 7, 47]
