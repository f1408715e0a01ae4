"""One-visit studies of the second release, whose sums had no proven bound, under the present code."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import flead
from flead_client.page.consent import consent_form
from flead_client.page.folder import Enrolment
from flead_common.study.kit import Kit
from flead_server.storage.folder import StudyFolder
from flead_server.texts.assignments import current_plan
from flead_server.texts.files import TextFiles
from flead_server.texts.vectors import TextVectors
from tests.support.processes import PATIENCE, free_port, wait_until
from tests.support.tiny import LABELS, labelled, write_labels

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="forks after importing torch")]
AT_ONCE = Path(__file__).with_name("at_once.py").read_text(encoding="utf-8")
NAMES = ("ana", "bo", "cy")
ROWS = labelled(300)
STUDIES = {
    "pilot": {"privacy": "secure", "tuning": "linear", "dimensions": 1},
    "half": {"privacy": "plain", "tuning": "linear", "dimensions": 2},
    "warm": {"privacy": "plain", "start": "linear", "dimensions": 2, "rounds": 2, "final_wait": "0s"},
}


def client(study, name):
    return ["client", f"{study}-{name}.kit", "labels.csv", f"--state-dir={study}-state", "--threads=1"]


@pytest.fixture(scope="module")
def begun(second_release, tiny_model, tmp_path_factory):
    """All have labelled 60 texts. Only ana has come, except to a copy of `half`, which is finished and exported."""
    folder = tmp_path_factory.mktemp("begun")
    write_labels(folder / "labels.csv", ROWS[:60])
    (folder / "texts.txt").write_text("\n".join(text for text, _ in ROWS[:60]))

    def init(study):
        settings = {"model": tiny_model, "address": f"127.0.0.1:{free_port()}", **STUDIES[study]}
        flags = (f"--set={key}={value}" for key, value in settings.items())
        return ["init", study, f"--labels={','.join(LABELS)}", "--texts=texts.txt", *flags]

    steps = [
        {"commands": list(map(init, STUDIES))},
        *({"commands": [["invite", each, name, f"--out={each}-{name}.kit"] for each in STUDIES]} for name in NAMES),
        {
            "commands": [*(["server", study] for study in STUDIES), *(client(study, "ana") for study in STUDIES)],
            "until": ["pilot/keys.json", "pilot/spool/round.json", "half/spool/*.update", "warm/spool/*.update"],
        },
    ]
    second_release.python(AT_ONCE, json.dumps(steps), cwd=folder)
    for path in list(folder.glob("half*")):
        (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / path.name.replace("half", "finished"))
    steps = [
        {"commands": [["server", "finished"], *(client("finished", name) for name in NAMES)]},
        {"commands": [["export", "finished", "model"]]},
    ]
    second_release.python(AT_ONCE, json.dumps(steps), cwd=folder)
    return folder


@pytest.fixture
def folder(begun, tmp_path, monkeypatch):
    monkeypatch.chdir(copy := shutil.copytree(begun, tmp_path / "copy"))
    return copy


def opened(name, more=()):
    """Reading the texts here spares the server's child the import of torch."""
    study = flead.Study(name)
    if more:
        study.add([text for text, _ in more])
    if study.settings.one_visit:
        TextVectors(TextFiles(StudyFolder(study.path)), study.settings).read_texts()
    return study


def come_until_finished(study, rows):
    """Returns each one's `in_model`."""
    labels, start = [{"text": text, "label": label} for text, label in rows], study.status().round

    def is_over():
        for name in NAMES:
            flead.take_part(
                f"{study.path}-{name}.kit", labels, once=True, state_dir=f"{study.path}-state", on_event=bool
            )
        return study.status().round > start and study.status().state in ("finished", "scoring")

    with study.serve():
        wait_until(is_over, study.status)
        return [each.in_model for each in study.wait(timeout=PATIENCE).annotators]


def right_share(study, rows):
    study.export("new-model")
    given = flead.predict("new-model", [text for text, _ in rows])
    return sum(each["label"] == label for each, (_, label) in zip(given, rows, strict=True)) / len(rows)


def test_a_finished_study_exports_the_same_model_and_takes_a_new_batch(folder):
    study = flead.Study("finished")
    status = study.status()
    assert (status.state, status.one_visit.epsilon, status.warnings) == ("finished", None, [])
    with study.serve():
        study.wait(timeout=PATIENCE)
    study.export("again")
    then, now = (
        {path.relative_to(root): path.read_bytes() for path in root.rglob("*.safetensors")}
        for root in map(Path, ("model", "again"))
    )
    assert then and now == then and "no proven bound" in Path("again/README.md").read_text()

    assert come_until_finished(opened("finished", ROWS[60:200]), ROWS[:200]) == [200] * 3
    assert right_share(study, ROWS[200:]) > 0.75


def test_a_pilot_of_one_dimension_goes_on_with_its_old_kits_under_new_terms(folder):
    agreed_to = json.loads(Path("pilot/annotators.json").read_text())["annotators"][0]["terms"]
    kit = Kit.read(Path("pilot-ana.kit"))
    assert not Enrolment(agreed_to).has_agreed_to(kit.terms)
    assert "epsilon 3" in json.dumps(consent_form(kit)["terms"])

    study = opened("pilot", ROWS[60:200])
    assert come_until_finished(study, ROWS[:200]) == [200] * 3
    assert (study.settings.dimensions, study.status().one_visit.epsilon) == (1, 3)
    assert right_share(study, ROWS[200:]) > 0.6


def test_whoever_had_sent_is_asked_again_and_no_label_is_lost(folder):
    opened_at = json.loads(Path("half/spool/round.json").read_text())["opened_at"]
    study = opened("half")
    assert (study.status().open_round.opened_at, study.status().open_round.resenders) == (opened_at, ["ana"])
    assert come_until_finished(study, ROWS[:60]) == [60] * 3


def test_items_that_went_to_a_latecomer_still_count_for_whoever_had_them(folder, second_release):
    second_release.python("import flead; flead.Study('half').invite('di', 'di.kit')", cwd=folder)
    shares = json.loads(Path("half/texts/shares.json").read_text())
    # Ana had said that she was done, so nothing of hers moved. This is her share if she had not.
    shares["hands"]["ana"]["items"] = [each for each in range(60) if each not in shares["hands"]["di"]["items"]]
    Path("half/texts/shares.json").write_text(json.dumps(shares))
    study = flead.Study("half")
    deal = current_plan(TextFiles(StudyFolder(study.path)), study.settings)
    assert len(deal.assignments["ana"].items) < 60 == len(deal.offered("ana"))
    assert deal.offered("bo") == deal.assignments["bo"].items


def test_rounds_that_start_from_a_linear_head_go_on(folder):
    study = opened("warm")
    assert study.status().open_round.updates == 0
    assert come_until_finished(study, ROWS[:60]) == [True] * 3
    assert study.export("new-model", round="last").round == 2
