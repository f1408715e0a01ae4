import json
import os
import subprocess
import sys

import pytest

from flead_client.page.shortcut import make_shortcut

AWKWARD = "Zoë's $HOME 100% `x`"


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    for name in ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))


@pytest.mark.skipif(os.name != "posix", reason="runs a shell script")
def test_the_macos_shortcut_runs_the_command_word_for_word():
    command = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", AWKWARD]
    path = make_shortcut("FLEAD ana", command, "darwin")
    assert path.name == "FLEAD ana.command"
    assert json.loads(subprocess.check_output([path])) == [AWKWARD]


def test_the_others_quote_as_their_systems_ask():
    entry = make_shortcut("FLEAD ana", ["/bin/flead", AWKWARD], "linux").read_text(encoding="utf-8")
    assert r'''Exec="/bin/flead" "Zoë's \\$HOME 100%% \\`x\\`"''' in entry.splitlines()
    batch = make_shortcut("FLEAD ana", [r"C:\A B\flead", AWKWARD], "win32").read_text(encoding="utf-8")
    assert r""""C:\A B\flead" "Zoë's $HOME 100%% `x`" || pause""" in batch.splitlines()
