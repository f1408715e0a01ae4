"""Each guide opens with its common case, as a block of commands. They are run here, on a tiny model and on loopback."""

import re
import shlex
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from flead import Study, helper, take_part
from flead_common.tables.sheets import write_csv
from tests.support.processes import Process, free_port
from tests.support.tiny import LABELS, labelled

ROOT = Path(__file__).resolve().parents[2]
SENTIMENTS = dict(zip(LABELS, ("positive", "negative", "neutral"), strict=True))
NAMES = ("ana", "bo", "cy", "di")
VOTES = {name: [(text, SENTIMENTS[label]) for text, label in labelled(120, name, dissent=0.1)] for name in NAMES}
GUIDES = (
    "README.md",
    *(f"docs/{name}.md" for name in ("annotators", "operators", "links", "deploying", "lab", "privacy")),
)


def first_block(page, language):
    return re.search(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.S | re.M)[1]


def first_commands(page):
    """The arguments of each `flead` command. Other lines install software or a service, which a test may not."""
    for line in first_block(page, "sh").replace("\\\n", " ").splitlines():
        if found := re.search(r"(?:^|/bin/)flead (.*)", line):
            yield shlex.split(found[1], comments=True)


class Reader:
    """Types a guide's commands, and plays the annotators and the helper that its server waits for."""

    def __init__(self, flead, model, running):
        self.flead, self.running, self.study = flead, running, None
        self.small = [f"--set=model={model}", "--set=dimensions=4", "--set=rounds=1"]

    def type(self, command, *arguments):
        getattr(self, command, lambda *_: self.flead(command, *arguments))(*arguments)

    def init(self, folder, *flags):
        local = [
            f"--set=address=127.0.0.1:{free_port()}",
            f"--set=web_bind=127.0.0.1:{free_port()}",
            "--set=final_wait=0s",
        ]
        self.flead("init", folder, *flags, *self.small, *local)

    def compare(self, *arguments):
        self.flead("compare", *arguments, *self.small, "--only-fold=0")

    def simulate(self, *arguments):
        self.flead("simulate", *arguments, *self.small)

    def audit(self, *arguments):
        self.flead("audit", *arguments, *self.small, "--epsilons=none")

    def server(self, folder):
        self.study = Study(folder)
        self.running.enter_context(self.study.serve(monitor=f"127.0.0.1:{free_port()}"))

    def helper(self, kit):
        self.flead("helper", kit, "--once")

    def join(self, kit):
        page = Process(Path("join.log"), "join", kit, "--no-browser")
        try:
            page.wait_for("http://127.0.0.1:")
        finally:
            page.kill()

    def export(self, *arguments):
        visits = [partial(helper, kit) for kit in Path().glob("partner.kit")]
        for name in NAMES:
            labels = [{"text": text, "label": label} for text, label in VOTES[name]]
            visits.append(partial(take_part, f"{name}.kit", labels, threads=1))
        for visit in visits * 3:
            if self.study.status().state != "finished":
                visit(once=True)
        self.study.wait(timeout=120)
        self.flead("export", *arguments)


@pytest.fixture
def reader(flead, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("FLEAD_STATE_DIR", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "state"))
    pooled = [(name, *vote) for name in NAMES for vote in VOTES[name]]
    for name in ("texts.csv", "new.csv"):
        write_csv(tmp_path / name, ["text"], [[text] for text, _ in VOTES["ana"]])
    for name in ("labels.csv", "new-labels.csv"):
        write_csv(tmp_path / name, ["annotator", "text", "label"], pooled)
    (tmp_path / "guidelines.md").write_text("Go by the adjectives.")
    with ExitStack() as running:
        yield Reader(flead, tiny_model, running)


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDES)
def test_the_first_commands_of_a_guide_work(page, reader):
    commands = list(first_commands(page))
    assert commands
    if commands[0][0] != "init":
        reader.type("init", "study", f"--labels={','.join(SENTIMENTS.values())}", "--texts=texts.csv")
        reader.type("invite", "study", "ana", "--out=ana.kit")
    for command in commands:
        reader.type(*command)


@pytest.mark.slow
def test_the_first_program_of_the_python_api_works(reader, tiny_model, monkeypatch, capsys):
    frame = pd.DataFrame({"text": text, "label": "yes" if label == "good" else "no"} for text, label in labelled(40))
    frame.to_csv("ana.csv", index=False)
    monkeypatch.setattr(Study, "create", partial(Study.create, model=tiny_model, address=f"127.0.0.1:{free_port()}"))
    exec(first_block("docs/python-api.md", "python"), {"frame": frame})
    assert capsys.readouterr().out.endswith("\n1\n") and Path("model", "model.safetensors").exists()
