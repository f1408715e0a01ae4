"""A study with texts, as its operator and annotators with spreadsheets type it."""

import json
import shlex

import openpyxl
import pytest

from flead import Study, predict
from flead.cli.provision import provision
from flead_server.storage.folder import StudyFolder
from tests.support.processes import free_port, wait_until
from tests.support.tiny import LABELS, labelled, write_labels

NAMES = ("ana", "bo", "cy")
TRUTH = dict(labelled(120))


@pytest.fixture(autouse=True)
def in_a_folder_with_texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLEAD_STATE_DIR", str(tmp_path / "state"))
    write_labels(tmp_path / "texts.csv", list(TRUTH.items())[:100])
    write_labels(tmp_path / "more.csv", list(TRUTH.items())[95:])
    (tmp_path / "guidelines.md").write_text("Go by the adjectives.")


def init(flead, *flags, **options):
    return flead("init", "study", f"--labels={','.join(LABELS)}", *flags, **options)


def fill_in(path, unsure_of_open=False, leave_one=False):
    book = openpyxl.load_workbook(path)
    header, *rows = book.worksheets[0].iter_rows()
    for row in rows:
        cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
        if (is_open := "open sample" in cells and cells["open sample"].value) and unsure_of_open:
            cells["label"].value = "unsure"
        elif is_open or not leave_one:
            cells["label"].value = TRUTH[cells["text"].value]
        else:
            leave_one = False
    book.save(path)


def test_init_makes_a_secure_study_and_invite_says_what_to_send(flead, unloadable_model, tmp_path):
    output = init(flead, "--texts=texts.csv", "--guidelines=guidelines.md", f"--set=model={unloadable_model}")
    assert "one visit" in output and "--show=label" in output
    assert (settings := Study("study").settings).one_visit and settings.privacy == "secure"
    *_, install, join = flead("invite", "study", "ana", "--out", "kits/ana b.kit").splitlines()
    assert install.split()[:3] == ["uv", "tool", "install"] and "torch" not in install
    assert (tmp_path / "kits" / shlex.split(install)[-1]).is_file()
    assert join.strip() == 'flead join "ana b.kit"'


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--texts=none.csv"], "none.csv"),
        (["--guidelines=guidelines.md"], "--texts"),
        (["--texts=texts.csv", "--guidelines=Be kind."], "Name a .md"),
        (["--texts=texts.csv", "--guidelines=guide.docx"], "Markdown"),
        (["--texts=texts.csv", "--set=open_sample=100"], "none to train on"),
        (["--texts=texts.csv", "--set=open_sample=5", "--set=privacy=plain"], "privacy: secure"),
        (["--set=texts=texts.csv"], "no such setting"),
        (["--set=consent=guidelines.md"], "no such setting"),
    ],
)
def test_a_faulty_init_leaves_nothing_behind(flead, tmp_path, flags, words):
    (tmp_path / "guide.docx").write_bytes(b"PK\x03\x04\x00\x00")
    assert words in init(flead, *flags, status=2)
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("flags", [["--texts=texts.csv", "--set=tuning=lora"], ["--set=tuning=linear"]])
def test_whoever_runs_the_model_is_invited_to_the_full_install_and_a_helper_never(flead, unloadable_model, flags):
    init(flead, *flags, f"--set=model={unloadable_model}")
    assert "[full]" not in flead("invite", "study", "partner", "--helper", "--out=partner.kit")
    assert '.whl[full]"' in flead("invite", "study", "ana", "--out=ana.kit")


NOTES = {
    "one visit": "sends once.",
    "bound": "delta 1e-06",
    "holders": "ana and bo hold",
    "memory": "Prefer tuning: lora",
    "label noise": "Each annotator is told",
    "language": "--preset one-visit",
    "licence": "non-commercial",
    "question": "set question",
    "vector size": "-512 for 512",
    "loopback": "only this machine",
    "deadline": "After 3 days",
    "open sample": "set open_sample",
    "overlap": "leave overlap empty",
    "rounds": "With --texts and no setting of rounds",
    "pace": "set round_interval",
}


@pytest.mark.parametrize(
    ("flags", "notes"),
    [
        ("--texts=spanish.txt", "one visit, bound, language, licence, question, loopback, open sample"),
        (
            "--texts=spanish.txt --preset=one-visit-multilingual --set=question=Bien. --set=open_sample=1",
            "one visit, bound, licence, loopback",
        ),
        (
            "--texts=texts.csv --set=tuning=full --set=overlap=3 --set=deadline=3d --set=holders=[ana,bo]",
            "holders, memory, loopback, deadline, open sample, overlap, rounds",
        ),
        ("--texts=texts.csv --set=tuning=lora --set=overlap=3 --set=privacy=plain", "loopback, rounds"),
        ("--task=features --set=label_epsilon=2 --set=address=example.org:9092", "label noise, vector size, pace"),
    ],
)
def test_init_gives_just_the_notes_that_apply(flead, tmp_path, monkeypatch, flags, notes):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (tmp_path / "spanish.txt").write_text("Una película preciosa\nQué viaje tan largo\n", "utf-8")
    output = " ".join(init(flead, *flags.split()).split())
    assert [name for name, words in NOTES.items() if words in output] == notes.split(", ")


def test_init_takes_label_sets_and_a_scale(flead):
    assert "good < bad < so-so" in init(flead, "--ordered") and Study("study").settings.ordered
    assert "'none'" in flead("init", "sets", "--labels=a,b", "--task=multi_label", "--texts=texts.csv")
    assert Study("sets").settings.task == "multi_label"


def test_a_list_with_a_name_from_another_group_invites_nobody(flead, unloadable_model):
    init(flead, "--texts=texts.csv", f"--set=model={unloadable_model}")
    flead("invite", "study", "bo", "--group=locals", "--out=bo.kit")
    flead("revoke", "study", "bo")
    assert "locals" in flead("invite", "study", "ana", "bo", "--group=guests", "--out=kits", status=2)
    assert not Study("study").status().annotators


def test_add_refuses_a_study_without_texts(flead):
    init(flead)
    assert "--texts" in flead("add", "study", "more.csv", status=2)


def test_a_settings_file_keeps_what_the_study_was_made_with(flead, unloadable_model, tmp_path):
    source, folder = tmp_path / "settings.yaml", StudyFolder(tmp_path / "study")
    init(flead, "--set=privacy=plain")
    source.write_text(f"labels: [{', '.join(LABELS)}]\nmodel: {unloadable_model}\nrounds: 9\n")
    provision(folder, source)
    assert (folder.settings().rounds, folder.settings().privacy) == (9, "plain")

    source.write_text(f"labels: [a, b]\nmodel: {unloadable_model}\nhas_texts: true\n")
    assert provision(new := StudyFolder(tmp_path / "new"), source) and not provision(new, source)
    assert new.settings().privacy == "secure"
    assert "Added 100 items" in flead("add", "new", "--text-column=text", "texts.csv")


@pytest.mark.slow
def test_annotators_with_sheets_who_never_meet_train_two_batches_and_get_the_model(flead, tiny_model, tmp_path):
    settings = {"model": tiny_model, "address": f"127.0.0.1:{free_port()}", "open_sample": 10, "rounds": 1}
    settings |= {"tuning": "lora", "overlap": 2, "final_wait": "0s", "learning_rate": 5e-3, "local_epochs": 12}
    init(flead, "--texts=texts.csv", *(f"--set={key}={value}" for key, value in settings.items()))
    with (tmp_path / "study" / "study.yaml").open("a") as file:
        file.write("# A note of the operator's.\n")
    for name in NAMES:
        flead("invite", "study", name, f"--out={name}.kit")
    study = Study("study")

    def all_come(batch):
        for name in NAMES:
            sheets = (f"{name}-{each + 1}.xlsx" for each in range(batch))
            flead("client", f"{name}.kit", *sheets, "--once", *["--done"] * (name == "bo"))
        return (status := study.status()).round == batch and status.agreement

    def label_and_come_until_finished(batch):
        for name in NAMES:
            flead("sheet", "study", f"--annotator={name}", f"--out={name}-{batch}.xlsx")
            fill_in(f"{name}-{batch}.xlsx", unsure_of_open=name == "cy", leave_one=(name, batch) == ("bo", 1))
        wait_until(lambda: all_come(batch), study.status)
        study.wait(timeout=120)
        wait_until(lambda: (scores := study.status().agreement.model) and scores.round == batch)

    with study.serve():
        label_and_come_until_finished(1)
        output = flead("client", "ana.kit", "ana-1.xlsx", "--save-model=anas-model")
        assert "70 of the 70" in output and "anas-model" in output
        study.export("model")
        assert "rounds is now 2" in flead("add", "study", "more.csv")
        assert study.status().state != "finished"
        label_and_come_until_finished(2)

    assert predict("anas-model", list(TRUTH)) == predict("model", list(TRUTH))
    assert "A note of the operator's" in (tmp_path / "study" / "study.yaml").read_text()
    status = json.loads(flead("status", "study", "--json"))
    assert sum(each["assigned"] for each in status["annotators"]) == 3 * 10 + 2 * 110
    assert [each["assigned"] - each["labelled"] for each in status["annotators"]] == [0, 1, 0]
    agreement = status["agreement"]
    assert (agreement["krippendorff_alpha"], agreement["unsure_share"]) == (1, pytest.approx(1 / 3))
    assert agreement["model"]["round"] == 2
    assert agreement["model"]["cross_entropy"] < agreement["model"]["baseline_cross_entropy"]

    study.export("second")
    flead("predict", "second", "study/texts/open-sample.csv", "--out=predictions.csv")
    scored = json.loads(flead("score", "predictions.csv", "study/texts/open-sample.csv", "--json"))
    for name in ("cross_entropy", "accuracy", "macro_f1"):
        assert scored[name] == pytest.approx(agreement["model"][name], abs=1e-4)
