"""The package as a user gets it: outside the checkout, from a wheel or from a git URL."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from flead.client_wheel import write_client_wheel
from flead_common.install import FULL_ONLY
from tests.support.tiny import labelled, write_labels

ROOT = Path(__file__).resolve().parents[2]
pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="looks for programs in bin/")]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(source, folder):
    """A new environment that borrows this one's dependencies, but not its link to the checkout."""
    venv.create(folder, symlinks=True)
    run(sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", "--no-deps", source)
    (packages,) = folder.glob("lib/*/site-packages")
    files = {path.relative_to(packages) for path in packages.glob("flead*/**/*") if "-info" not in str(path)}
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return files


def test_the_demo_runs_from_a_wheel_and_learns(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    files = installed(next(tmp_path.glob("*.whl")), tmp_path / "from-wheel")
    if (ROOT / ".git").exists():
        assert installed(f"git+{ROOT.as_uri()}", tmp_path / "from-git") == files

    output = run(tmp_path / "from-wheel" / "bin" / "flead", "demo", "--out", "demo", cwd=tmp_path)
    accuracies = [int(percent) for percent in re.findall(r"(\d+)% #", output)]
    assert accuracies[0] < 50 and accuracies[-1] > 75
    assert re.search(r"\d%\s+(9\d|100)%\s+\d%\s+Do you open on Sundays", output)
    assert "model-written and model-labelled" in output


def test_an_annotator_follows_the_invitation_of_an_operator_who_has_no_checkout(tmp_path, unloadable_model):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path / "built", ROOT)
    files = installed(next(tmp_path.glob("built/*.whl")), tmp_path / "operator")
    flead, mail = tmp_path / "operator" / "bin" / "flead", tmp_path / "mail"
    labels = write_labels(tmp_path / "texts.csv", labelled(30))
    run(
        flead,
        "init",
        "s",
        "--labels=good,bad,so-so",
        "--texts",
        labels,
        f"--set=model={unloadable_model}",
        cwd=tmp_path,
    )
    *_, line, _ = run(flead, "invite", "s", "ana", "--out", mail / "ana.kit", cwd=tmp_path).splitlines()
    for wheel in (next(mail.glob("*.whl")), write_client_wheel(tmp_path / "from-checkout")):
        names = {Path(name) for name in zipfile.ZipFile(wheel).namelist() if "-info" not in name}
        assert names == {path for path in files if path.suffix not in ("", ".pyc")}

    # This Python stands in for the one that uv would download.
    command = [sys.executable if word == "3.13" else word for word in shlex.split(line)]
    places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    run(sys.executable, "-m", *command, cwd=mail, env=os.environ | places)
    assert "Nothing was sent" in run(tmp_path / "bin" / "flead", "check", "ana.kit", labels, cwd=mail)
    assert not {path.name for path in tmp_path.glob("tools/*/lib/*/site-packages/*")} & set(FULL_ONLY)
    assert sum(path.lstat().st_size for path in (tmp_path / "tools").rglob("*")) < 300e6
