"""The released version, built from the repository's history, to run beside the present code."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "0dd516a"


def _output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@dataclass(frozen=True)
class Release:
    """Its packages come before the checkout's. Its dependencies are this environment's."""

    path: Path

    @property
    def env(self):
        """What a `Process` needs to run the release. Python would otherwise look in the working folder first."""
        return {"PYTHONPATH": str(self.path), "PYTHONSAFEPATH": "1"}

    def run(self, *arguments, **options):
        """Runs `flead ARGUMENTS`, which must succeed, and returns its standard output."""
        return _output(sys.executable, "-m", "flead", *arguments, env=os.environ | self.env, **options)

    def python(self, code, *arguments, **options):
        return _output(sys.executable, "-c", code, *arguments, env=os.environ | self.env, **options)


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    source, release = folder / "source.tar", Release(folder / "installed")
    try:
        _output("git", "-C", ROOT, "archive", "--output", source, RELEASE)
    except (AssertionError, FileNotFoundError):
        if os.environ.get("CI"):
            raise
        pytest.skip(f"the git history, with commit {RELEASE}, is not here")
    _output(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", release.path, source)
    homes = release.python("import flead, flead_common; print(flead.__file__); print(flead_common.__file__)")
    assert all(Path(home).is_relative_to(release.path) for home in homes.splitlines())
    return release
