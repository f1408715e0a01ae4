"""The released versions, taken from the repository's history, to run beside the present code."""

import os
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FIRST, SECOND = "0dd516a", "f8ec70d"


def _output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@dataclass(frozen=True)
class Release:
    """Its packages come before the checkout's. Its dependencies are this environment's."""

    commit: str
    path: Path

    @property
    def has_anytime(self):
        """The first release made every secure sum with SecAgg+."""
        return self.commit != FIRST

    @property
    def env(self):
        """What a `Process` needs to run the release. Python would otherwise look in the working folder first."""
        roots = [self.path / each for each in ("", "common", "client", "server", "lab")]
        return {"PYTHONPATH": os.pathsep.join(map(str, roots)), "PYTHONSAFEPATH": "1"}

    def python(self, code, *arguments, **options):
        return _output(sys.executable, "-c", code, *arguments, env=os.environ | self.env, **options)


@pytest.fixture(scope="session", params=[FIRST, SECOND])
def released(request, tmp_path_factory):
    return _unpacked(request.param, tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def second_release(tmp_path_factory):
    """The first that had studies with texts, and one visit."""
    return _unpacked(SECOND, tmp_path_factory.mktemp("released"))


def _unpacked(commit, folder):
    source, release = folder / "source.tar", Release(commit, folder / "source")
    try:
        _output("git", "-C", ROOT, "archive", "--output", source, release.commit)
    except (AssertionError, FileNotFoundError):
        if os.environ.get("CI"):
            raise
        pytest.skip(f"the git history, with commit {release.commit}, is not here")
    with tarfile.open(source) as archive:
        archive.extractall(release.path, filter="data")
    homes = release.python("import flead, flead_common; print(flead.__file__); print(flead_common.__file__)")
    assert all(Path(home).is_relative_to(release.path) for home in homes.splitlines())
    return release
