"""Flower's stock runtime and Ray, each a real one, where nothing but loopback can be reached."""

import json
import shutil
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

import flead as api
from tests.support.namespace import NoNamespace, Programs, sealed
from tests.support.pools import NAMES, flags, write_pool
from tests.support.processes import wait_until
from tests.support.superlink import federation
from tests.support.tiny import LABELS

pytestmark = pytest.mark.slow
APP = Path(__file__).resolve().parents[3] / "deploy" / "flower"
SETTINGS = {"rounds": 2, "weighting": "examples"}
OWN_ADDRESS, SEVERAL_NODES = "192.0.2.1", {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}


@pytest.fixture
def prefix():
    with ExitStack() as stack:
        try:
            inside = stack.enter_context(sealed())
        except NoNamespace as reason:
            pytest.skip(str(reason))
        yield inside


@pytest.fixture
def expected(tiny_model, tmp_path):
    """The checkpoint of a simulation with the labels that `Study.labels` writes."""
    pooled = api.read(write_pool(tmp_path / "pool.csv", 60, NAMES[:2], dissent=0.1), labels=LABELS)
    settings = {"model": str(tiny_model), **SETTINGS}
    return api.simulate(pooled, tmp_path / "model", settings, hardware=api.Hardware(threads=1)).checkpoint


def test_the_flower_app_gives_the_same_model_on_a_superlink(tiny_study, expected, tmp_path):
    study = tiny_study(*NAMES[:2], privacy="plain", **SETTINGS)
    with federation(tmp_path) as running:
        for name in NAMES[:2]:
            running.add_node(kit=study.kit(name), labels=study.labels(name), flags="--threads=1")
        stranger = running.add_node(kit=tmp_path / "a secret name.kit", labels=study.labels(NAMES[0]))
        # The run waits only for invited annotators, so it would not meet a stranger who connects after them.
        wait_until(
            lambda: "SuperNode ID" in running.programs.output(stranger), lambda: running.programs.output(stranger)
        )
        log = running.run(APP, {"study": study.folder.path})
        assert study.status().checkpoint == expected, log
        assert "a secret name" in running.programs.output(stranger).partition("Error:")[2]
        assert "a secret name" not in log + running.programs.output("link")
    assert len(study.status().curve) == 3


def test_the_flower_app_gives_the_same_model_in_flowers_simulation(tiny_study, expected, prefix, tmp_path):
    study, files = tiny_study(*NAMES[:2], privacy="plain", **SETTINGS), tmp_path / "annotators"
    files.mkdir()
    for name in NAMES[:2]:
        shutil.copy(study.kit(name), files / f"{name}.kit")
        shutil.copy(study.labels(name), files / f"{name}.csv")
    with federation(tmp_path, simulation=True, prefix=prefix) as running:
        config = {"study": study.folder.path, "annotators": files, "flags": "--threads=1"}
        log = running.run(APP, config, {"num-supernodes": 2})
    assert study.status().checkpoint == expected, log


def test_a_comparison_on_two_ray_nodes_equals_the_local_one(flead, tiny_model, prefix, tmp_path):
    command = ["compare", write_pool(tmp_path / "pool.csv"), "--folds=3", *flags(tiny_model)]
    flead(*command, "--out", tmp_path / "local")
    # Ray finds a node's address from its default route. This one leads back to loopback, inside the namespace.
    for step in (f"address add {OWN_ADDRESS}/32 dev lo", f"route add default dev lo src {OWN_ADDRESS}"):
        subprocess.run([*prefix, shutil.which("ip") or "/usr/sbin/ip", *step.split()], check=True)
    with closing(Programs(tmp_path, prefix)) as programs:
        node = ["ray", "start", "--block", "--num-cpus=1", "--object-store-memory=100000000"]
        roles = {
            "head": ["--head", "--port=6379", "--include-dashboard=false", "--disable-usage-stats"],
            "worker": [f"--address={OWN_ADDRESS}:6379"],
        }
        for name, role in roles.items():
            started = programs.start(name, *node, *role, env={"FLEAD_CACHE_DIR": str(tmp_path / name), **SEVERAL_NODES})
            wait_until(lambda n=name, s=started: "Ray runtime started" in programs.output(n) or s.poll() is not None)
            assert started.poll() is None, programs.output(name)
        elsewhere = ["--out", tmp_path / "ray", f"--ray={OWN_ADDRESS}:6379"]
        spread = programs.start("compare", "flead", *command, *elsewhere, env=SEVERAL_NODES)
        assert spread.wait(300) == 0, programs.output("compare")
    local, remote = (json.loads((tmp_path / name / "results.json").read_text()) for name in ("local", "ray"))
    assert remote["methods"] == local["methods"]
    assert all((tmp_path / name / "activations.sqlite").exists() for name in ("head", "worker"))
