"""A study that the released version began is finished by the present server, with old clients or with new ones."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import flead
from tests.support.processes import free_port
from tests.support.tiny import LABELS, labelled, write_labels

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="forks after importing torch")]
TOGETHER = Path(__file__).with_name("together.py").read_text(encoding="utf-8")
LEVELS = ("plain", "secure")
NAMES = ("ana", "bo", "cy")
TEXTS = [text for text, _ in labelled(80)[70:]]


def clients(*flags):
    common = ["--state-dir=state", "--threads=1", *flags]
    return [["client", f"{level}-{name}.kit", f"{name}.csv", *common] for level in LEVELS for name in NAMES]


def run_present(commands, folder):
    subprocess.run([sys.executable, "-P", "-c", TOGETHER, json.dumps(commands)], cwd=folder, check=True)


@pytest.fixture(scope="module")
def begun(released, tiny_model, tmp_path_factory):
    """Both studies have done the first of two rounds, and that round is exported."""
    folder, commands = tmp_path_factory.mktemp("begun"), []
    for name in NAMES:
        write_labels(folder / f"{name}.csv", labelled(60, name, dissent=0.1))
    for level in LEVELS:
        settings = {"model": tiny_model, "address": f"127.0.0.1:{free_port()}", "privacy": level, "holdout": 0.3}
        settings |= {"rounds": 2, "round_interval": "1d", "min_annotators": 3, "learning_rate": 5e-3}
        flags = [f"--set={key}={value}" for key, value in settings.items()]
        commands.append(["init", level, f"--labels={','.join(LABELS)}", *flags])
        commands += [["invite", level, name, f"--out={level}-{name}.kit"] for name in NAMES]
    in_turn = "import json, sys; from flead.cli import main; sys.exit(any(map(main, json.loads(sys.argv[1]))))"
    released.python(in_turn, json.dumps(commands), cwd=folder)
    servers = [["server", level, "--stay"] for level in LEVELS]
    released.python(TOGETHER, json.dumps([*servers, *clients("--once")]), cwd=folder)
    write_labels(folder / "new.csv", [(text, "") for text in TEXTS])
    uses = [["export", "plain", "model", "--round=1"], ["predict", "model", "new.csv", "--out=predictions.csv"]]
    released.python(in_turn, json.dumps(uses), cwd=folder)
    return folder


@pytest.mark.parametrize("version", ["old", "new"])
def test_the_present_server_finishes_both_studies(begun, released, version, tmp_path):
    folder = shutil.copytree(begun, tmp_path / "copy")
    for level in LEVELS:
        settings = folder / level / "study.yaml"
        settings.write_text(settings.read_text(encoding="utf-8").replace("interval: 1d", "interval:"), encoding="utf-8")
    plain, secure = studies = [flead.Study(folder / level) for level in LEVELS]
    assert [study.status().round for study in studies] == [1, 1]
    assert secure.settings.secure_sum == "together"

    with plain.serve(), secure.serve():
        if version == "old":
            released.python(TOGETHER, json.dumps(clients()), cwd=folder)
        else:
            run_present(clients(), folder)
        statuses = [study.wait(timeout=120) for study in studies]

    for study, status in zip(studies, statuses, strict=True):
        assert [(point.round, point.annotators) for point in status.curve] == [(0, 3), (1, 3), (2, 3)]
        assert status.curve[2].cross_entropy < status.curve[0].cross_entropy
        assert study.export(model := tmp_path / study.path.name, round="last").round == 2
        assert {row["label"] for row in flead.predict(model, TEXTS)} <= set(LABELS)


def test_a_released_export_predicts_as_it_did(begun):
    header, *rows = (line.split(",") for line in (begun / "predictions.csv").read_text("utf-8-sig").splitlines())
    for then, now in zip(rows, flead.predict(begun / "model", TEXTS), strict=True):
        assert list(now) == header
        assert list(now.values()) == pytest.approx([*then[:2], *map(float, then[2:])], abs=1e-5)
