"""With the same seed, settings and labels, the present code ends on the same bits as the released ones.

Settings that are newer than the release have the values that a study stored by it gets.
"""

import json

import pytest

from flead_common.study.migration import SETTINGS_STEPS, upgraded
from tests.support.tiny import labelled, write_labels
from tests.support.tiny_tasks import NEW_TASKS, VECTOR_SIZE, save_backbone, write_task_file

CASES = [
    *(
        {"task": task, "tuning": each}
        for task in ("text_classification", *NEW_TASKS)
        for each in ("head", "lora", "full")
    ),
    {"task": "text_classification", "label_epsilon": 2},
    {"task": "text_classification", "server_optimizer": "fedadam", "weighting": "examples"},
    {"task": "text_classification", "tuning": "head", "rounds": 4, "averaged_rounds": 3},
]

SIMULATIONS = """
import hashlib, json, sys
from pathlib import Path

import flead

folder, results = Path(sys.argv[1]), []
for number, settings in enumerate(json.loads(sys.argv[2])):
    pooled = flead.read(folder.parent / f"{settings['task']}.csv", flead.ReadOptions(task=settings["task"]))
    hardware, model = flead.Hardware(device="cpu", threads=1, cache=folder), folder / f"model-{number}"
    done = flead.simulate(pooled, model, settings, clients=2, hardware=hardware)
    exported = hashlib.sha256((model / "model.safetensors").read_bytes()).hexdigest()
    results.append([done.checkpoint, done.round, exported, [point.cross_entropy for point in done.curve]])
(folder / "results.json").write_text(json.dumps(results))
"""


@pytest.mark.slow
def test_each_task_and_tuning_gives_the_released_weights_scores_and_export(released, tiny_model, tmp_path, monkeypatch):
    write_labels(tmp_path / "text_classification.csv", labelled(100, dissent=0.2))
    for task in NEW_TASKS:
        write_task_file(tmp_path / f"{task}.csv", task, 40)
    models = {"features": f"mlp-{VECTOR_SIZE}", "images": save_backbone(tmp_path / "resnet")}
    # The second release was held to the first in every case, so a few do for that one.
    chosen = CASES if released.has_anytime else CASES[:3]
    cases = [
        {"model": str(models.get(each["task"], tiny_model)), "rounds": 2, "holdout": 0.4, **each} for each in chosen
    ]

    released.python(SIMULATIONS, tmp_path / "then", json.dumps(cases))
    as_released = cases if released.has_anytime else [upgraded(case, 1, SETTINGS_STEPS) for case in cases]
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "now"), json.dumps(as_released)])
    exec(SIMULATIONS, {})

    then, now = (json.loads((tmp_path / name / "results.json").read_text()) for name in ("then", "now"))
    assert len({checkpoint for checkpoint, *_ in then}) >= len(chosen) - 2 * released.has_anytime
    assert list(zip(chosen, now, strict=True)) == list(zip(chosen, then, strict=True))
