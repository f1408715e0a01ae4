"""Studies that a released version was killed in, in the middle of a round, are finished by the present code."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import flead
from flead_client.page.folder import Enrolment
from flead_common.study.kit import Kit
from tests.support.processes import Process, free_port
from tests.support.tiny import LABELS, labelled, write_labels

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="forks after importing torch")]
AT_ONCE = Path(__file__).with_name("at_once.py").read_text(encoding="utf-8")
LEVELS = ("plain", "secure")
NAMES = ("ana", "bo", "cy")
TEXTS = [text for text, _ in labelled(80)[70:]]


def clients(names=NAMES):
    flags = ["--state-dir=state", "--threads=1"]
    return [["client", f"{level}-{name}.kit", f"{name}.csv", *flags] for level in LEVELS for name in names]


def init(level, model):
    settings = {"model": model, "address": f"127.0.0.1:{free_port()}", "privacy": level, "holdout": 0.3}
    settings |= {"rounds": 2, "round_interval": "1d", "deadline": "1d", "min_annotators": 3, "learning_rate": 5e-3}
    return ["init", level, f"--labels={','.join(LABELS)}", *(f"--set={key}={each}" for key, each in settings.items())]


@pytest.fixture(scope="module")
def begun(released, tiny_model, tmp_path_factory):
    """Both studies have done the first of two rounds, and ana has answered the second. Round 1 is exported."""
    folder = tmp_path_factory.mktemp("begun")
    for name in NAMES:
        write_labels(folder / f"{name}.csv", labelled(60, name, dissent=0.1))
    write_labels(folder / "new.csv", [(text, "") for text in TEXTS])
    servers = [["server", level] for level in LEVELS]
    answered = "*-seed-2.step" if released.has_anytime else "*-2.ready"
    steps = [
        {"commands": [init(level, tiny_model) for level in LEVELS]},
        *({"commands": [["invite", each, name, f"--out={each}-{name}.kit"] for each in LEVELS]} for name in NAMES),
        {"commands": [*servers, *clients()], "until": [f"{level}/checkpoints/round-000001" for level in LEVELS]},
        {
            "edits": [(f"{level}/study.yaml", "interval: 1d", "interval:") for level in LEVELS],
            "commands": [*servers, *clients(["ana"])],
            "until": ["plain/spool/round2-*-2.update", f"secure/spool/round2-{answered}"],
        },
        {"commands": [["export", "plain", "model", "--round=1"]]},
        {"commands": [["predict", "model", "new.csv", "--out=predictions.csv"]]},
    ]
    released.python(AT_ONCE, json.dumps(steps), cwd=folder)
    return folder


@pytest.fixture
def folder(begun, tmp_path):
    return shutil.copytree(begun, tmp_path / "copy")


def test_the_present_code_finishes_both_studies(folder, released, tmp_path):
    before = [json.loads((folder / level / "spool" / "round.json").read_text()) for level in LEVELS]
    plain, secure = studies = [flead.Study(folder / level) for level in LEVELS]
    for study, opened, updates in zip(studies, before, (1, 0), strict=True):
        status = study.status()
        assert (study.settings.privacy, status.round, status.open_round.updates) == (study.path.name, 1, updates)
        assert status.open_round.deadline_at == pytest.approx(opened["opened_at"] + 86400, abs=1)

    with plain.serve(), secure.serve():
        steps = json.dumps([{"commands": clients()}])
        subprocess.run([sys.executable, "-P", "-c", AT_ONCE, steps], cwd=folder, check=True)
        statuses = [study.wait(timeout=120) for study in studies]

    # Under anytime, ana's scores of round 1 had left for a sum. They enter no other, and two are too few for one.
    scored = [(0, 1, 2), (0, 2) if released.has_anytime else (0, 1, 2)]
    for study, status, rounds in zip(studies, statuses, scored, strict=True):
        assert [(point.round, point.annotators) for point in status.curve] == [(number, 3) for number in rounds]
        assert study.export(model := tmp_path / study.path.name, round="last").round == 2
        assert {row["label"] for row in flead.predict(model, TEXTS)} <= set(LABELS)
    assert statuses[0].curve[2].cross_entropy < statuses[0].curve[0].cross_entropy
    records = [json.loads(path.read_text())["updates"] for path in folder.glob("state/*/sent.json")]
    assert [each["round-1"] for each in records] == [["pairwise"]] * 3
    assert not [path for old in ("sum*-v1", "mask-v1.secret", "summand*", "keys.json") for path in folder.rglob(old)]


def test_old_kits_are_not_outdated_and_only_a_secure_consent_is_asked_again(folder):
    for level in LEVELS:
        roster = folder / level / "annotators.json"
        agreed_to = json.loads(roster.read_text())["annotators"][0]["terms"]
        terms = Kit.read(folder / f"{level}-ana.kit").terms
        assert Enrolment(agreed_to).has_agreed_to(terms) == (level == "plain")
        flead.Study(folder / level)
        assert {each["terms"] for each in json.loads(roster.read_text())["annotators"]} == {terms.fingerprint}


def test_a_running_old_server_keeps_its_study_and_an_old_client_is_told_to_upgrade(folder, released):
    old_server = Process(folder / "server.log", "server", "plain", env=released.env, cwd=folder)
    try:
        old_server.wait_for("Listening on")
        settings = (folder / "plain" / "study.yaml").read_bytes()
        with pytest.raises(flead.UserError, match=r"earlier FLEAD is running .* Stop it"):
            flead.Study(folder / "plain")
        assert (folder / "plain" / "study.yaml").read_bytes() == settings
    finally:
        old_server.kill()

    with flead.Study(folder / "plain").serve():
        said = Process(folder / "client.log", *clients(["bo"])[0], env=released.env, cwd=folder).finish(status=2)
    assert " ".join(said.split()).endswith("incompatible version of FLEAD. Install the version that it runs.")


def test_a_read_only_study_exports_the_weights_that_the_release_did(folder, tmp_path, monkeypatch):
    # The tests may run as root, whom no permission bit stops.
    monkeypatch.setattr("os.access", lambda path, *_, **__: path != folder / "plain")
    flead.Study(folder / "plain").export(tmp_path / "model", round=1)
    assert len({(each / "model" / "model.safetensors").read_bytes() for each in (folder, tmp_path)}) == 1
    assert json.loads((folder / "plain" / "study.json").read_text())["version"] == 1


def test_a_released_export_predicts_as_it_did(begun):
    header, *rows = (line.split(",") for line in (begun / "predictions.csv").read_text("utf-8-sig").splitlines())
    for then, now in zip(rows, flead.predict(begun / "model", TEXTS), strict=True):
        assert list(now) == header
        assert list(now.values()) == pytest.approx([*then[:2], *map(float, then[2:])], abs=1e-5)
