"""Each task from label files to predictions. The server is a process of its own, and the clients reach it over TLS."""

import ast
import csv
import json
import re

import pytest

from flead_common.tables import ReadOptions, read_labels
from tests.support.tiny_tasks import NEW_TASKS, labels_of, save_image, write_task_file

ROUNDS = 2
SETTINGS = {
    "features": {"tuning": "full"},
    "images": {"tuning": "head", "sam_radius": 0.05},
    "span_classification": {"tuning": "full", "learning_rate": 3e-3},
    "preference": {"learning_rate": 5e-3},
}
CARD_ITEMS = {
    "span_classification": "text\nWe saw [[the film]] today\n",
    "token_tagging": "sentence\nWe saw the film today\n",
    "preference": "text\nA great film\nA plain film\n",
    "features": "vector\n1 1 1 1 1 1\n",
    "images": "image\nphoto.png\n",
}


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def card_output(model, capsys):
    """What the model card's own code prints."""
    code = re.search(r"```python\n(.*?)```", (model / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    exec(code.replace("path/to/this/folder", model.as_posix()), {})
    return ast.literal_eval(re.sub(r"np\.float32\((.*?)\)", r"\1", capsys.readouterr().out))


def assert_card_agrees(task, stock, rows):
    own = [float(rows[0].get(f"p_{label}", "nan")) for label in labels_of(task)]
    if task == "preference":
        assert [each["score"] for each in stock] == pytest.approx([float(row["score"]) for row in rows], abs=1e-4)
    elif task == "token_tagging":
        assert [each["entity"] for each in stock] == [row["label"] for row in rows]
        best = [float(row[f"p_{row['label']}"]) for row in rows]
        assert [each["score"] for each in stock] == pytest.approx(best, abs=1e-4)
    elif task == "features":
        assert stock == pytest.approx(own, abs=1e-4)
    else:
        scores = {each["label"]: each["score"] for each in stock}
        assert [scores[label] for label in labels_of(task)] == pytest.approx(own, abs=1e-3)


@pytest.mark.parametrize("task", NEW_TASKS)
@pytest.mark.slow
def test_two_annotators_train_a_model(task, model_for, new_study, flead, tmp_path, capsys, monkeypatch):
    settings = {"rounds": ROUNDS, "local_epochs": 4, "learning_rate": 1e-2, **SETTINGS.get(task, {})}
    study = new_study(model_for(task), task=task, labels=labels_of(task), privacy="plain", **settings)
    study.start_from_model().invite("ana", "bo")
    for name in ("ana", "bo"):
        file = write_task_file(study.kit(name).with_suffix(".csv"), task, 100, seed=name)
        checked = json.loads(flead("check", study.kit(name), file, "--json"))
        assert checked["labelled"] == (200 if task == "token_tagging" else 100) and not checked["warnings"]
    server = study.server()
    # In this process, where torch is loaded already. The last turn scores the final model.
    for number in range(1, ROUNDS + 2):
        for name in ("ana", "bo"):
            flead(*study.client_command(name, "--once"))
        study.wait_for_round(min(number, ROUNDS))
    server.finish()

    model, out = tmp_path / "model", tmp_path / "out.csv"
    flead("export", study.folder.path, model)
    unseen = write_task_file(tmp_path / "unseen.csv", task, 40, seed="unseen")
    flead("predict", model, unseen, "--out", out)
    predicted, wanted = (read_labels(file, study.settings.rules, ReadOptions(task=task)) for file in (out, unseen))
    assert len(set(predicted.examples) & set(wanted.examples)) >= 0.8 * len(wanted.examples)
    assert json.loads(flead("score", out, unseen, "--task", task, "--json"))["accuracy"] >= 0.8

    monkeypatch.chdir(tmp_path)
    save_image(tmp_path / "photo.png")
    (tmp_path / "card.csv").write_text(CARD_ITEMS[task])
    flead("predict", model, "card.csv", "--out", out)
    assert_card_agrees(task, card_output(model, capsys), table(out))
