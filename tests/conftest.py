import ast
import os
import random
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from flead.cli import main
from flead_server.membership import administration
from tests.support.processes import SHORT_WAITS, Process
from tests.support.study import Study
from tests.support.tiny import save_encoder

# A shell leaves SIGINT ignored in what it starts in the background, and the tests' processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for _name in [name for name in os.environ if name.lower() == "no_proxy"] or ["no_proxy"]:
    os.environ[_name] = ",".join(filter(None, [os.environ.get(_name), "127.0.0.1,localhost"]))


@pytest.fixture(scope="session", autouse=True)
def one_parse_at_a_time():
    """Many tests run their clients as threads, and NumPy parses the header of each array that they load.

    Before 3.11.8, a parse raises SystemError if another thread parses while the garbage collector runs Python code
    (CPython's gh-106905). Hypothesis leaves the collector a callback.
    """
    parse, lock = ast.parse, threading.RLock()

    def alone(*arguments, **options):
        with lock:
            return parse(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        if sys.version_info < (3, 11, 8):
            patch.setattr(ast, "parse", alone)
        yield


@pytest.fixture(scope="session", autouse=True)
def lab_cache(tmp_path_factory):
    """The lab's activation cache stays out of the user's own folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLEAD_CACHE_DIR", str(tmp_path_factory.mktemp("lab-cache")))
        yield


@pytest.fixture(autouse=True)
def seeded_study_ids(request):
    """A study's id decides its open sample and who gets which text, so a test gets the same ids in every run."""
    draw = random.Random(request.node.nodeid)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(administration, "secrets", SimpleNamespace(token_hex=lambda size: draw.randbytes(size).hex()))
        yield


@pytest.fixture(autouse=True)
def quick_servers(request, monkeypatch):
    """Tests of one part fork their servers and shorten their polls. Tests of whole studies run them as users do."""
    if request.path.relative_to(Path(__file__).parent).parts[0] in ("server", "client", "links", "formats"):
        monkeypatch.setattr(Process, "forks_servers", sys.platform == "linux")
        for name, seconds in SHORT_WAITS.items():
            monkeypatch.setattr(name, seconds)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("tiny-bert"))


@pytest.fixture(scope="session")
def unloadable_model(tmp_path_factory):
    """Files that can be pinned, for studies whose annotators are scripted and in which nothing opens the model."""
    folder = tmp_path_factory.mktemp("unloadable")
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_bytes(b"")
    return folder


@pytest.fixture
def new_study(tmp_path_factory):
    """Makes studies, and ends their processes after the test."""
    with ExitStack() as studies:
        yield lambda model, **settings: studies.enter_context(
            Study(tmp_path_factory.mktemp("study"), model, **settings)
        )


@pytest.fixture
def scripted_study(new_study, unloadable_model):
    """Makes a study that starts from a few zeros, with these annotators invited. A `Scripted` one cannot mask."""
    return lambda *names, privacy="plain", **settings: (
        new_study(unloadable_model, privacy=privacy, **settings).start_from().invite(*names)
    )


@pytest.fixture
def tiny_study(new_study, tiny_model):
    """Makes a study of the tiny model, for real clients. Round 0 is built here, where torch is loaded already."""
    return lambda *names, **settings: new_study(tiny_model, **settings).start_from_model().invite(*names)


@pytest.fixture
def flead(capsys):
    """Runs a command in this process, and checks its exit status.

    Returns its standard output or, if it is to fail, its standard error. Both are kept, as `stdout` and `stderr`.
    """

    def run(*arguments, status=0):
        capsys.readouterr()
        actual = main(list(map(str, arguments)))
        run.stdout, run.stderr = capsys.readouterr()
        assert actual == status, run.stdout + run.stderr
        return run.stderr if status else run.stdout

    return run


@pytest.fixture(scope="session")
def shared_datasets():
    folder = Path(__file__).resolve().parents[2] / "shared" / "datasets"
    if not folder.is_dir():
        pytest.skip("the public datasets are not at ../shared/datasets")
    return folder
