"""A study from `init` to `predict`, with nothing but the commands."""

import csv
import json
import shutil
import signal
import subprocess
import sys

import pytest

from flead_client.wording import OVER
from tests.support.processes import Process, free_port
from tests.support.tiny import LABELS, labelled, write_labels

STOCK_PIPELINE = """
import json, sys
sys.modules.update(dict.fromkeys(["flead", "flead_common", "peft"]))
from transformers import pipeline
print(json.dumps(pipeline("text-classification", model=sys.argv[1], top_k=None)(json.loads(sys.argv[2]))))
"""


@pytest.mark.slow
def test_three_annotators_train_a_model_that_plain_transformers_opens(flead, tiny_model, tmp_path, request):
    def start(name, *arguments):
        process = Process(tmp_path / f"{name}.log", *arguments, env={"FLEAD_STATE_DIR": str(tmp_path / "state")})
        request.addfinalizer(process.kill)
        return process

    study, copy, port = tmp_path / "study", shutil.copytree(tiny_model, tmp_path / "copy"), free_port()
    settings = [f"model={tiny_model}", f"address=localhost:{port}", f"bind=127.0.0.1:{port}"]
    flead(
        "init", study, f"--labels={','.join(LABELS)}", *(f"--set={each}" for each in [*settings, "learning_rate=5e-3"])
    )
    flead("invite", study, "partner", "--helper", "--out", tmp_path / "partner.kit")
    helper, clients = start("partner", "helper", tmp_path / "partner.kit"), []
    for name in ("ana", "bo", "Çi 李"):
        kit, file = tmp_path / f"{name}.kit", write_labels(tmp_path / f"{name}.csv", labelled(200, name, dissent=0.1))
        flead("invite", study, name, "--out", kit)
        assert json.loads(flead("check", kit, file, "--json"))["labelled"] == 200
        clients.append(start(name, "client", kit, file, "--model-dir", copy))
    clients[0].wait_for("Nothing is listening")
    start("server", "server", study).finish()
    for client in clients:
        said = " ".join(client.finish().split())
        assert "Stays on this computer" in said and "help of partner" in said and "yours among them" in said
    assert OVER in helper.finish()

    status = json.loads(flead("status", study, "--json"))
    assert (status["state"], status["round"], len(status["annotators"])) == ("finished", status["rounds"], 3)
    assert status["curve"][-1]["cross_entropy"] < 0.7 * status["curve"][0]["cross_entropy"]
    assert f"{status['curve'][-1]['cross_entropy']:.3f}" in flead("status", study)

    assert f"round {status['best_round']} " in flead("export", study, tmp_path / "model")
    card = (tmp_path / "model" / "README.md").read_text(encoding="utf-8")
    assert "3 annotators" in card and "Çi" not in card
    assert not any(str(tiny_model).encode() in path.read_bytes() for path in (tmp_path / "model").iterdir())
    unseen = labelled(240)[200:]
    flead("predict", tmp_path / "model", write_labels(tmp_path / "new.csv", unseen), "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert sum((row["text"], row["label"]) == pair for row, pair in zip(rows, unseen, strict=True)) >= 32
    command = [sys.executable, "-c", STOCK_PIPELINE, tmp_path / "model", json.dumps([text for text, _ in unseen])]
    for row, stock in zip(rows, json.loads(subprocess.check_output(command)), strict=True):
        assert {each["label"]: each["score"] for each in stock} == pytest.approx(
            {label: float(row[f"p_{label}"]) for label in LABELS}, abs=1e-5
        )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)])
def test_a_training_client_and_the_server_stop_cleanly(tiny_study, number, status):
    study = tiny_study("ana", "bo", local_epochs=1000, privacy="plain")
    server, client = study.server(), study.client("ana")
    client.wait_for("working with your 60 labels")
    for process in (client, server):
        process.popen.send_signal(number)
        assert "Stopped." in process.finish(status)


def test_light_commands_load_neither_torch_nor_flower(scripted_study):
    study = scripted_study("ana")
    for command in (["--help"], ["status", study.folder.path], ["check", study.kit("ana"), study.labels("ana")]):
        run = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "flead", *command], capture_output=True, text=True
        )
        loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in run.stderr.splitlines()}
        assert run.returncode == 0 and "flead" in loaded
        assert not loaded & {"torch", "flwr", "transformers"}


@pytest.mark.parametrize("console", ["cp437", "cp932", "ascii"])
def test_a_console_that_lacks_a_character_shows_an_escape(scripted_study, console):
    study = scripted_study("Çi 李", labels="好,😀")
    file = write_labels(study.path / "étiquettes.csv", [("\x1b[2J Ünïcode", "😀")])
    output = study.run("check", study.kit("Çi 李"), file, env={"PYTHONIOENCODING": console}).finish()
    assert "\\U0001f600" in output and "\x1b" not in output
