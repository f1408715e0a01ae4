"""What an operator is told of a study's texts, and what reaches the annotators' page and sheets."""

import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from flead import Study, predict
from flead_client.page.journal_store import as_sheet
from flead_client.state import StateFolder
from flead_client.texts.sheet import SheetClient
from flead_common.items.annotations import Span
from flead_common.learning.tasks.text_classification import TextClassification
from flead_common.study import long_texts, model_pin
from flead_common.study.kit import Kit
from flead_common.study.long_texts import count_cut
from flead_common.study.training_config import TrainingConfig
from flead_common.tables import Item
from flead_server.storage.folder import StudyFolder
from flead_server.texts.adding import add_batch
from flead_server.texts.assignments import assignment_of, current_plan
from flead_server.texts.files import TextFiles
from tests.support.tiny import write_labels

CASES = Path(__file__).parents[1] / "common" / "tables" / "cases"
FOLDER = StudyFolder(Path("study"))


@pytest.fixture
def init(flead, tiny_model, tmp_path, monkeypatch):
    """Makes the study, invites ana, and returns the warnings of 'init'."""
    monkeypatch.chdir(tmp_path)

    def run(name, *flags):
        flead("init", "study", "--labels=good,bad", "--texts", CASES / name, f"--set=model={tiny_model}", *flags)
        Study("study").invite("ana", "ana.kit")
        return flead.stderr

    return run


@pytest.fixture(scope="module")
def exported(tiny_model, tmp_path_factory):
    TextClassification(tiny_model, ["good", "bad"], TrainingConfig()).save(
        folder := tmp_path_factory.mktemp("exported")
    )
    return folder


def plan():
    return current_plan(TextFiles(FOLDER), FOLDER.settings())


def assigned():
    return assignment_of(TextFiles(FOLDER), plan(), "ana")


def sheets(flead):
    """The rows of the operator's sheet for ana, and of the one that her page gives her."""
    flead("sheet", "study", "--annotator=ana", "--out=ana.xlsx", "--force")
    own = as_sheet(assigned(), {}, Kit.read(Path("ana.kit")).terms, Path())
    return [list(openpyxl.load_workbook(each)["Items"].values) for each in ("ana.xlsx", io.BytesIO(own))]


@pytest.mark.parametrize("name", ["coded-labels", "class-and-counts", "follow-up-label", "personal-columns"])
def test_only_named_columns_reach_a_share_and_its_sheets(flead, init, name):
    _, *hidden = (CASES / f"texts-{name}.csv").read_text().splitlines()[0].split(",")
    init(f"texts-{name}.csv")
    assert all(f'"--show={column}"' in flead.stdout for column in hidden)
    assert Study("study").status().shown_columns == []
    assert [rows[0] for rows in sheets(flead)] == [("text", "label")] * 2

    Path("more.csv").write_text("text,warning,secret\nA new text,rude,SECRET\n")
    assert "--show=secret" in flead("add", "study", "more.csv", "--show=warning")
    assert {item.extras for item in assigned().items} == {(), (("warning", "rude"),)}
    assert [rows[0] for rows in sheets(flead)] == [("text", "warning", "label")] * 2
    assert "'warning'" in flead("status", "study")
    assert json.loads(flead("status", "study", "--json"))["shown_columns"] == ["warning"]
    assert "the shown columns differ" in flead("add", "study", "more.csv", "--show=secret")
    assert "--show:" in flead("sheet", "study", "--annotator=ana", "--show=secret", "--out=b.xlsx", status=2)


def test_a_text_too_long_for_a_cell_is_named_and_left_out_of_sheets(flead, init):
    assert "cell (row 4)" in init("texts-over-a-cell.csv")
    flead("sheet", "study", "--annotator=ana", "--out=ana.xlsx")
    assert "1 item" in flead.stderr and "'a2'" in flead.stderr
    others = {item.id for item in assigned().items} - {"a2"}
    assert [{row[0] for row in rows[1:]} for rows in sheets(flead)] == [others] * 2

    votes = {item.key: "good" for item in assigned().items if item.id in others}
    kit = Kit.read(Path("ana.kit"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SheetClient, "_sheet_votes", lambda _: votes)
        assignment = SheetClient(kit, StateFolder(kit, Path("state")), None, None, says_done=False)
        patch.setattr(SheetClient, "current", assigned())
        assert assignment.is_done
        votes.popitem()
        assert not assignment.is_done


def test_a_sheet_that_fails_marks_nothing_as_handed_out(flead, init):
    init("add-first.csv")
    flead("sheet", "study", "--annotator=ana", "--out=ana.kit/ana.xlsx", status=2)
    assert plan().assignments["ana"].fixed == 0
    sheets(flead)
    assert plan().assignments["ana"].fixed == 4


def test_a_known_id_with_another_text_is_refused(flead, init):
    init("add-first.csv")
    output = flead("add", "study", CASES / "add-same-id-new-text.csv", status=2)
    assert "'a1' is in the study already, with another text" in output and len(assigned().items) == 4
    assert "Added 0 items" in flead("add", "study", CASES / "add-first.csv")


def test_another_span_of_a_text_may_have_its_id(tmp_path):
    study = Study.create(tmp_path, ["good", "bad"], task="span_classification", has_texts=True)
    add_batch(StudyFolder(study.path), [Item("a", Span("", "one", " two"))])
    assert add_batch(StudyFolder(study.path), [Item("a", Span("one ", "two", ""))]).total == 2


def test_init_add_and_check_say_how_many_texts_are_cut(flead, init):
    output = init("texts-long.csv", "--set=max_length=16")
    assert (
        "4 of 4 texts are cut at 16 tokens" in output
        and "max_length in study.yaml, up to this model's limit of 64" in output
    )
    write_labels(Path("more.csv"), [("a " * 14, "good"), ("a " * 15, "bad")])
    flead("add", "study", "more.csv")
    assert "1 of 2 texts" in flead.stderr and "16 tokens" in flead.stderr
    assert re.search(r"operator.* max_length", flead("check", "ana.kit", "more.csv"))
    assert json.loads(flead("check", "ana.kit", "more.csv", "--json"))["cut_texts"] == 1


def test_check_loads_no_torch_and_estimates_without_a_tokenizer(init):
    init("add-first.csv", "--set=max_length=16")
    write_labels(Path("long.csv"), [("the film " * 20, "good"), ("the film", "bad")])
    check = "main(['check', 'ana.kit', 'long.csv']);"
    code = f"import sys; from flead.cli import main; sys.modules['tokenizers'] = None; {check}"
    code += f"del sys.modules['tokenizers']; {check} assert 'torch' not in sys.modules"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert (
        "About 1 of 2 texts is cut at 16 tokens (estimated" in output and "1 of 2 texts is cut at 16 tokens," in output
    )


def test_init_estimates_if_the_tokenizer_cannot_be_downloaded(flead, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(model_pin, "_download", None)
    flead("init", tmp_path, "--labels=a,b", "--texts", CASES / "texts-long.csv", "--set=model=not/there")
    assert "About 4 of 4" in flead.stderr and "256 tokens" in flead.stderr and "their length" in flead.stderr


@pytest.mark.parametrize("question", [None, "the film was great"])
@pytest.mark.parametrize("second", [(), ("the trip",)])
def test_the_count_is_that_of_the_texts_that_training_cuts(tiny_model, question, second):
    task = TextClassification(tiny_model, ["good", "bad"], TrainingConfig(max_length=20, question=question))
    items = [("a " * words, *second) for words in (*range(1, 30), 500)]
    cut = sum(task.encode(texts, 20) != task.encode(texts) for texts in items)
    assert count_cut(items, task.name, lambda _: tiny_model, 20, question).count == cut


def test_very_many_texts_are_sampled_and_the_longest_not_missed(tiny_model, monkeypatch):
    monkeypatch.setattr(long_texts, "_MOST_TOKENIZED", 10)
    cut = count_cut([("lovely " * 5,)] * 1000 + [("a " * 50,)], "text_classification", lambda _: tiny_model, 16)
    assert str(cut).startswith("About 1 of 1,001 texts")


def test_a_preference_is_cut_text_by_text(tiny_model):
    cut = count_cut([("a " * 10, "a " * 10), ("a " * 20, "a")], "preference", lambda _: tiny_model, 16)
    assert (cut.count, cut.total) == (1, 4)


def test_predict_says_how_many_texts_pass_the_encoders_limit(flead, exported, tmp_path):
    flead("predict", exported, CASES / "texts-long.csv", "--out", tmp_path / "out.csv")
    assert "4 of 4 texts" in flead.stderr and "64 tokens" in flead.stderr and "own limit" in flead.stderr


def test_a_blank_text_gets_a_blank_label(flead, exported, tmp_path):
    flead("predict", exported, CASES / "predict-blank-text.csv", "--out", out := tmp_path / "out.csv")
    assert "1 item" in flead.stderr and "('a1')" in flead.stderr
    _, first, blank, last = csv.reader(out.read_text().splitlines())
    assert blank == ["a1", "", "", "", ""] and {first[2], last[2]} <= {"good", "bad"}
    records = predict(exported, [{"id": 1, "text": " "}, {"id": 2, "text": last[1]}])
    assert records[0] == {"id": "1", "text": "", "label": "", "p_good": None, "p_bad": None}
    assert records[1]["p_good"] == pytest.approx(float(last[3]), abs=1e-5)
    votes = write_labels(tmp_path / "votes.csv", [(first[1], "good"), (last[1], "bad")])
    assert "accuracy" in flead("score", out, votes).lower()
