"""An annotator and a helper who have only the light install. Here its missing packages are blocked from import."""

import zipfile
from email import message_from_bytes

import pytest

from flead import Study, predict
from flead.client_wheel import write_client_wheel
from flead_common.install import FULL_ONLY
from tests.support.light import light_environment
from tests.support.page import Requests, address_of
from tests.support.processes import Process, free_port, wait_until
from tests.support.tiny import LABELS, labelled, write_labels

TRUTH = dict(labelled(60))
UPGRADE = "-py3-none-any.whl[full"


@pytest.fixture
def light(tmp_path):
    """Starts a command of the light install."""
    started, env = [], light_environment(tmp_path) | {"FLEAD_STATE_DIR": str(tmp_path / "state")}

    def start(*arguments):
        started.append(Process(tmp_path / f"{len(started)}.log", *arguments, env=env, cwd=tmp_path))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def test_the_wheel_has_all_of_flead_and_requires_nothing_that_runs_a_model(tmp_path):
    wheel = write_client_wheel(tmp_path)
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        (about,) = (message_from_bytes(archive.read(name)) for name in names if name.endswith("/METADATA"))
    always = " ".join(each for each in about.get_all("Requires-Dist") if "extra" not in each)
    full = " ".join(each for each in about.get_all("Requires-Dist") if "'full'" in each).replace("-", "_")
    assert {"torch", "scipy", "transformers", "pyarrow"} <= set(FULL_ONLY)
    assert "flwr==" in always and all(name in full and name not in always for name in FULL_ONLY)
    assert {"flead_common/page/static/index.html", "flead_lab/datasets/sources.toml", "flead/demo/sample.csv"} <= names
    assert write_client_wheel(tmp_path / "again").read_bytes() == wheel.read_bytes()


@pytest.mark.slow
def test_what_needs_the_model_prints_the_line_that_upgrades(light, new_study, unloadable_model, tmp_path):
    def kit(**settings):
        return new_study(unloadable_model, **settings).start_from().invite("ana").kit("ana")

    rounds, one_visit = kit(has_texts=True, tuning="lora"), kit(has_texts=True, tuning="linear")
    write_labels(tmp_path / "labels.csv", TRUTH.items())
    (tmp_path / "labels.parquet").write_bytes(b"PAR1\0\0\0\0PAR1")
    commands = [
        ("join", rounds, "--no-browser"),
        ("client", kit(tuning="linear"), "labels.csv"),
        ("check", rounds, "labels.csv", "--connect"),
        ("client", one_visit, "labels.csv", "--save-model=model"),
        ("check", one_visit, "labels.parquet"),
        ("status", "study"),
    ]
    for process in [light(*command) for command in commands]:
        assert UPGRADE in process.finish(status=2).splitlines()[-1]


@pytest.mark.slow
def test_a_whole_visit_needs_nothing_more(light, tiny_model, tmp_path):
    settings = {"model": tiny_model, "address": f"127.0.0.1:{free_port()}", "overlap": 3, "decision": "macro_f1"}
    study = Study.create(tmp_path / "study", LABELS, texts=list(TRUTH), **settings)
    study.invite("partner", tmp_path / "partner.kit", helper=True)
    for name in ("ana", "bo", "cy"):
        study.invite(name, tmp_path / f"{name}.kit")
    write_labels(tmp_path / "labels.csv", TRUTH.items())
    with study.serve():
        helper = light("helper", "partner.kit")
        helper.wait_for("Your key is registered")
        assert "accepts your kit" in light("check", "bo.kit", "labels.csv", "--connect").finish()
        for name in ("bo", "cy"):
            assert (
                "The server has your answers, as one sum"
                in light("client", f"{name}.kit", "labels.csv", "--once").finish()
            )
        page = Requests(address_of(light("join", "ana.kit", "--no-browser")))
        page.post("consent")
        page.wait_for(lambda _: page.ids())
        page.upload("labels.csv", (tmp_path / "labels.csv").read_bytes())
        assert page.raw("labels.xlsx")[0] == 200
        page.wait_for(lambda state: "No new answer is sent" in state["detail"])
        assert not any("one sum" in each["text"] for each in page.get("sent")["entries"])
        page.post("finish")
        state = page.wait_for(lambda state: state["headline"] == "The study is finished")
        assert state["model_file"] == "needs_upgrade" and UPGRADE in state["upgrade"]
        assert UPGRADE in page.post("build", status=400)
        differences = wait_until(lambda: (found := page.get("differences"))["compared"] and found)
        text_by_id = {item["id"]: item["parts"][0]["text"][0] for item in page.get("items")["items"]}
        helper.finish()
        assert "The server has your request" in light("leave", "bo.kit").finish()

    study.export(tmp_path / "model")
    exported = dict(zip(TRUTH, predict(tmp_path / "model", list(TRUTH)), strict=True))
    assert differences["compared"] == len(TRUTH)
    assert len(differences["items"]) == sum(exported[text]["label"] != TRUTH[text] for text in TRUTH) > 0
    for item in differences["items"]:
        row = exported[text_by_id[item["id"]]]
        assert item["guess"] == [row["label"]]
        assert item["probability"] == pytest.approx(row[f"p_{row['label']}"], abs=1e-4)
