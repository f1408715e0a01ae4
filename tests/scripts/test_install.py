"""What the installer asks of pip. It runs in a checkout of its own, and pip only records."""

import importlib
import sys
from pathlib import Path

import pytest


@pytest.fixture
def installer(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "scripts")
    module = importlib.import_module("install")
    programs = tmp_path / ".venv" / "bin"
    programs.mkdir(parents=True)
    (tmp_path / "flead").mkdir()
    for path in (programs / "pip", tmp_path / "pyproject.toml", tmp_path / "flead" / "code.py"):
        path.touch()
    calls = []
    replaced = {"ROOT": tmp_path, "PROGRAMS": programs, "STAMP": programs.parent / "installed"}
    replaced["pip_install"] = lambda *arguments, **_: calls.append(arguments) or True
    replaced["is_installed"] = lambda package: package == "torch"
    for name, value in replaced.items():
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(module.shutil, "which", lambda _: None)

    def run(*flags, platform="linux-x86_64", python="3.13"):
        calls.clear()
        monkeypatch.setattr(module, "this_platform", lambda: platform)
        monkeypatch.setattr(module.platform, "python_version_tuple", lambda: (*python.split("."), "0"))
        monkeypatch.setattr(sys, "argv", ["install.py", *flags])
        module.main()
        return calls

    return run


def test_it_installs_a_copy_and_again_only_when_the_source_has_changed(installer, tmp_path):
    assert installer() == [(".",)]
    assert installer() == []
    (tmp_path / "flead" / "code.py").write_text("changed = True")
    assert installer() == [(".",)]


def test_a_later_plain_run_leaves_a_developers_install_editable(installer, tmp_path):
    assert installer("--dev") == [("--editable", ".[dev]")]
    (tmp_path / "flead" / "code.py").write_text("changed = True")
    assert installer() == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a separate CPU build")
def test_vision_takes_torchvision_from_the_index_of_cpu_builds(installer):
    torch, flead = installer("--vision")
    assert {"https://download.pytorch.org/whl/cpu", "torchvision"} <= set(torch)
    assert flead == (".[vision]",)


@pytest.mark.parametrize(
    ("platform", "python", "words"),
    [
        ("win-amd64", "3.14", "Install Python 3.13"),
        ("macos-arm64", "3.15", "Install Python 3.13"),
        ("linux-x86_64", "3.10", "needs Python 3.11 to 3.14"),
        ("macos-x86_64", "3.12", "Intel Macs"),
        ("win-arm64", "3.12", "Windows on ARM"),
        ("linux-riscv64", "3.12", "linux-riscv64"),
    ],
)
def test_a_platform_without_wheels_is_told_why_before_anything_is_installed(
    installer, platform, python, words, tmp_path
):
    with pytest.raises(SystemExit, match=words):
        installer(platform=platform, python=python)
    assert not (tmp_path / ".venv" / "installed").exists()
