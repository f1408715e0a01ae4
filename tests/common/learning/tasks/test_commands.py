"""What `sheet` and `split` write for each task, a client reads with no flags."""

import json

import openpyxl
import pytest

from flead_common.items.annotations import item_key
from flead_common.tables import ReadOptions, read_items, read_labels
from tests.support.tiny_tasks import NEW_TASKS, labels_of, write_task_file


def keyed(examples):
    return {item_key(example.texts): example.label for example in examples}


@pytest.mark.parametrize("task", NEW_TASKS)
def test_a_filled_in_sheet_and_a_split_file(task, new_study, unloadable_model, flead, tmp_path):
    model = "mlp-6" if task == "features" else unloadable_model
    study = new_study(model, task=task, labels=labels_of(task)).invite("ana")
    source, options = write_task_file(tmp_path / "pooled.csv", task, 12), ReadOptions(task=task)
    rules, sheet = study.settings.rules, tmp_path / "out" / "sheet.xlsx"

    flead("split", source, tmp_path / "parts", "--task", task)
    wanted = keyed(read_labels(source, rules, options).examples)
    assert keyed(read_labels(tmp_path / "parts" / "pooled.csv", rules, options).examples) == wanted

    flead("sheet", study.folder.path, source, "--out", sheet)
    assert json.loads(flead("check", study.kit("ana"), sheet, "--json"))["labelled"] == 0
    book = openpyxl.load_workbook(sheet)
    for row, item in zip(book.active.iter_rows(min_row=2), read_items(source, options), strict=True):
        row[-1].value = wanted.get(item_key(item.texts))
    book.save(sheet)
    assert keyed(read_labels(sheet, rules, options).examples) == wanted
    assert "First item" in flead("check", study.kit("ana"), sheet)


def test_split_says_that_counted_votes_are_dealt_out(flead, tmp_path):
    (tmp_path / "votes.csv").write_text("text,votes_yes,votes_no\nOne text,2,1\n")
    flead("split", tmp_path / "votes.csv", tmp_path / "parts")
    assert "FL-random" in flead.stderr
    assert len(list((tmp_path / "parts").iterdir())) == 3
