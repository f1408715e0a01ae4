"""The Compose files, as Compose reads them, with each service's own command run in a stand-in for its container."""

import json
import os
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from flead.demo import ANNOTATORS, HELPER
from flead_client.wording import OVER
from flead_common.study.kit import Kit
from tests.deploy.containers import DEPLOY, Spec, image, machine
from tests.server.monitoring.watching import run
from tests.support.processes import wait_until

COMPOSE = DEPLOY / "compose"


def services(*files, **variables):
    named = (f"--file={COMPOSE / file}" for file in files)
    config = run("docker-compose", *named, "config", "--format=json", env=os.environ | variables)
    return json.loads(config)["services"]


def up(host, service):
    base = image(service["build"]["target"]) if "build" in service else Spec(["prometheus"], workdir="/prometheus")
    mounts = [
        (
            host.volume(each["source"]) if each["type"] == "volume" else each["source"],
            each["target"],
            "read_only" in each,
        )
        for each in service["volumes"]
    ]
    entrypoint, env = service["entrypoint"] or base.entrypoint, base.env | service.get("environment", {})
    return host.start(replace(base, entrypoint=entrypoint, command=service["command"], env=env, mounts=mounts))


def mounted(service, path):
    """The file on this machine that a service sees at `path`."""
    mount = next(each for each in service["volumes"] if Path(path).is_relative_to(each["target"]))
    return Path(mount["source"], Path(path).relative_to(mount["target"]))


def test_only_a_real_study_s_annotators_port_is_public():
    everything = {"demo": services("compose.yaml"), "real": services("server.yaml"), "helper": services("helper.yaml")}
    public = [
        (file, port["target"])
        for file, found in everything.items()
        for service in found.values()
        for port in service.get("ports", ())
        if port.get("host_ip") != "127.0.0.1"
    ]
    assert public == [("real", 9092)]


def test_grafana_is_given_the_dashboard():
    grafana = services("compose.yaml")["grafana"]
    providers = yaml.safe_load(mounted(grafana, "/etc/grafana/provisioning/dashboards/flead.yml").read_text())
    provided = list(mounted(grafana, providers["providers"][0]["options"]["path"]).glob("*.json"))
    home = mounted(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert provided == [home] == [DEPLOY / "grafana" / "dashboard.json"]


@pytest.mark.slow
def test_the_demo_runs_to_its_end_and_starts_again(tmp_path, tiny_model):
    demo = services("compose.yaml", FLEAD_DEMO_SETTINGS=shlex.join([f"model={tiny_model}", "rounds=2"]))
    sources = yaml.safe_load(mounted(demo["grafana"], "/etc/grafana/provisioning/datasources/flead.yml").read_text())
    prometheus = sources["datasources"][0]["url"]
    with machine(tmp_path, demo, tiny_model) as host:
        advice = up(host, demo["setup"]).finish()
        up(host, demo["prometheus"])
        first = up(host, demo[ANNOTATORS[0]])
        first.wait_for("You are")
        assert not first.is_healthy()
        server = up(host, demo["server"])
        wait_until(server.is_healthy, lambda: server.output)
        wait_until(first.is_healthy, lambda: first.output)
        for client in [first, *(up(host, demo[name]) for name in (HELPER, *ANNOTATORS[1:]))]:
            assert OVER in client.finish()
        host.query(prometheus, 'flead_state{job="flead", state="finished"} == 1')
        assert host.query(prometheus, "flead_training_duration_seconds_count") == [6]
        assert "FleadServerDown" in host.get(f"{prometheus}/api/v1/rules")

        password = server.exec(*advice.partition("docker compose exec server ")[2].split()).strip()
        assert host.get("http://server:9093/") is None
        status = json.loads(host.get("http://server:9093/status.json", "-u", f"me:{password}"))
        assert (status["round"], status["privacy"], status["holders"][0]["name"]) == (2, "secure", HELPER)
        server.stop()

        before = {path: path.read_bytes() for path in host.volume("shared").glob("*.*")}
        up(host, demo["setup"]).finish()
        assert {path: path.read_bytes() for path in before} == before
        up(host, demo["server"]).wait_for("finished at round 2")


@pytest.mark.slow
def test_a_real_study_is_created_on_the_first_start_and_keeps_its_volume(tmp_path, tiny_model):
    settings = tmp_path / "study.yaml"
    settings.write_text((COMPOSE / "study.example.yaml").read_text() + f"model: {json.dumps(str(tiny_model))}\n")
    service = services("server.yaml", FLEAD_SETTINGS=str(settings))["server"]
    with machine(tmp_path, ["flead.example.org"], tiny_model) as host:
        server = up(host, service)
        server.wait_for("Created a new study")
        server.exec("flead", "invite", "study", "ana", "--out", "ana.kit")
        server.exec("flead", "invite", "study", "partner", "--helper", "--out", "partner.kit")
        wait_until(server.is_healthy, lambda: server.output)
        server.stop()

        partner = services("helper.yaml")["helper"]
        # Compose gives each project volumes of its own.
        partner["volumes"][0]["source"] = "partners-data"
        (host.volume("data") / "partner.kit").rename(host.volume("partners-data") / "helper.kit")
        helper = up(host, partner)
        server, client = up(host, service), image("client")
        (host.volume("data") / "ana.kit").rename(host.volume("laptop") / "annotator.kit")
        (host.volume("laptop") / "labels.csv").write_text("text,label\ngreat,positive\n")
        annotator = host.start(replace(client, mounts=[(host.volume("laptop"), "/data", False)]))
        server.wait_for("ana is connected")
        assert Kit.read(host.volume("laptop") / "annotator.kit").address.port == int(service["ports"][0]["published"])
        helper.wait_for("Your key is registered")
        assert helper.is_healthy()
        annotator.stop()
        helper.stop()
        assert "Created" not in server.stop()
