import json
import runpy
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flead
from tests.support.processes import free_port
from tests.support.tiny import LABELS, labelled

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "study.py"


def test_a_study_runs_from_frames_and_records_to_predictions(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"model": tiny_model, "address": f"127.0.0.1:{free_port()}", "learning_rate": 5e-3, "local_epochs": 6}
    study = flead.Study.create("study", labels=LABELS, rounds=1, final_wait=timedelta(0), **settings)
    frame = pd.DataFrame(labelled(200), columns=["tweet", "label"])
    with study.serve() as server:
        assert "Listening" in repr(server)
        partner = study.invite("partner", "partner.kit", helper=True)
        ana, bo, cy = (study.invite(name, f"{name}.kit") for name in ("ana", "bo", "cy"))
        with pytest.raises(TimeoutError):
            study.wait(timeout=0)
        flead.helper(partner, once=True, state_dir="state")
        for kit, labels in ((ana, frame), (bo, frame.to_dict("records")), (cy, frame)):
            step = flead.take_part(kit, labels, once=True, state_dir="state", threads=1)
        flead.helper(partner, once=True, state_dir="state")
        status = study.wait(timeout=120)
    assert [each.in_model for each in status.annotators] == [True] * 3 and status.privacy == "secure"
    assert status.round == 1 and "stopped" in repr(server)
    exported = flead.Study("study").export("model")

    unseen = labelled(240)[200:]
    records = flead.predict("model", [text for text, _ in unseen])
    assert list(pd.DataFrame(records).columns) == ["text", "label", *(f"p_{label}" for label in LABELS)]
    assert sum((record["text"], record["label"]) == pair for record, pair in zip(records, unseen, strict=True)) >= 30
    assert flead.predict("model", pd.DataFrame(unseen, columns=["text", "label"])) == records
    assert all(len(repr(each)) < 1000 for each in (study, step, status, exported, records))


@pytest.mark.slow
def test_the_example_runs(tiny_model, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["study.py", str(tiny_model)])
    runpy.run_path(str(EXAMPLE))
    assert capsys.readouterr().out.count("'p_complaint'") == 2


def test_python_values_become_settings(tmp_path):
    values = {"deadline": timedelta(days=2), "aliases": {"yes": 1}, "ordered": True, "rounds": np.int64(3)}
    settings = flead.Study.create(tmp_path / "study", np.array([0, 1]), **values).settings
    assert (settings.labels, settings.aliases, settings.ordered) == (("0", "1"), {"yes": "1"}, True)
    assert (settings.deadline, settings.rounds) == (172_800, 3)
    with pytest.raises(flead.UserError, match="Did you mean 'rounds'"):
        flead.Study.create(tmp_path / "other", LABELS, round=3)
    with pytest.raises(flead.UserError, match="is not a study"):
        flead.Study(tmp_path / "other")


@pytest.mark.slow
def test_a_server_that_cannot_start_raises_and_leaves_the_study_free(scripted_study):
    made = scripted_study("ana")
    study = flead.Study(made.folder.path)
    with (
        socket.create_server(("127.0.0.1", study.settings.address.port)),
        pytest.raises(flead.UserError, match="in use"),
    ):
        study.serve()
    with pytest.raises(flead.FleadError, match="No server is running"):
        study.wait()
    with study.serve(), pytest.raises(flead.UserError, match="already running"):
        study.serve()


def test_importing_is_light_and_a_serving_program_holds_no_torch(scripted_study):
    program = """
import json, sys
import flead
at_import = sorted({"numpy", "flwr", "flead_common"} & sys.modules.keys())
with (study := flead.Study(sys.argv[1])).serve():
    study.status()
print(json.dumps([*at_import, *{"torch", "pandas", "transformers"} & sys.modules.keys()]))
"""
    assert json.loads(subprocess.check_output([sys.executable, "-c", program, scripted_study("ana").folder.path])) == []
