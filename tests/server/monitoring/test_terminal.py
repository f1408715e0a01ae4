"""`flead status --watch`, recent events, and the JSON log."""

import json
import math
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from flead_server.events import Kind
from flead_server.membership.administration import revoke, set_paused
from flead_server.monitoring.live import Live
from flead_server.monitoring.recent import recent_events
from flead_server.storage.audit_log import AuditLog
from tests.server.monitoring.watching import page_url, run
from tests.support.processes import wait_until


@contextmanager
def terminal(folder, *arguments):
    """Yields a function that waits for some words on a screen of 80 by 24, and returns the screen."""
    tmux = ("tmux", "-S", folder / "tmux", "-f", "/dev/null")
    command = shlex.join([sys.executable, "-m", "flead", *map(str, arguments)]) + '; echo "status $?"; cat'
    run(*tmux, "new-session", "-d", "-x", 80, "-y", 24, "sh", "-c", command)

    def screen():
        return run(*tmux, "capture-pane", "-p")

    try:
        yield lambda words: wait_until(lambda: words in (now := screen()) and now, screen)
    finally:
        run(*tmux, "kill-server")


@pytest.mark.slow
def test_watch_follows_a_study_in_a_small_terminal_to_its_end(scripted_study, tmp_path):
    crowd = [f"worker-{number:02}" for number in range(30)]
    study = scripted_study("[red]x", "bo", *crowd, rounds=1)
    study.server().wait_for("is open for")
    first, bo = study.scripted("[red]x"), study.scripted("bo")
    with terminal(tmp_path, "status", study.folder.path, "--watch") as showing:
        showing("waiting for 32 annotators (offline: 30, working:")
        screen = showing("[red]x and bo connected.")
        assert screen.startswith("0 of 1 rounds done. Round 1 is waiting for 32 annotators")
        for name in crowd:
            revoke(study.folder, name)
        first.answer(1)
        showing("waiting for bo (working).")
        showing("[red]x  online   sent an update")
        bo.answer(1)
        first.answer(2, loss=10.0)
        bo.answer(2, loss=10.0)
        screen = showing("status 0")
    assert screen.count("rounds done") == 1
    assert "1 of 1 rounds done. Finished" in screen
    assert "      1          2      40     0.500  0.500" in screen


@pytest.mark.slow
def test_watch_with_json_writes_a_line_for_each_change(scripted_study):
    study = scripted_study("ana", "bo")
    watch = study.run("status", study.folder.path, "--watch", "--json")
    watch.wait_for('"paused": false')
    set_paused(study.folder, True)
    watch.wait_for('"paused": true')
    watch.popen.send_signal(signal.SIGINT)
    assert [json.loads(line)["paused"] for line in watch.finish().splitlines()] == [False, True]


def test_watch_loads_neither_torch_nor_flower():
    code = "import sys, flead.terminal.watch, flead.cli.commands.control; print({'torch', 'flwr'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_recent_events_fold_a_crowd_and_pass_over_what_they_cannot_read(scripted_study):
    study = scripted_study()
    log = AuditLog(study.folder.audit)
    study.folder.audit.write_bytes(b"x" * 2**20 + b'\n[]\n{"event": "from the future"}\n\xff\n')
    for name in ("{0}", "b", "c", "d", "e"):
        log.note(Kind.CONNECTED, annotator=name)
    log.note(Kind.REJECTED, annotator="{0}", reason="late", answer="final score")
    log.note(Kind.REJECTED, annotator="b", reason="duplicate", answer="update")
    log.note(Kind.INVITED, annotator="hal", is_helper=True)
    live = Live("training", warnings=((2e10, "The disk is full."),))
    assert [(event.text, event.is_problem) for event in recent_events(study.folder, live, 10)] == [
        ("The disk is full.", True),
        ("Invited hal as a helper.", False),
        ("Did not use a second update of b: this kit had already answered, and that answer counts.", False),
        ("Did not use the final score of {0}: it came after the server had stopped asking for it.", True),
        ("b, c and 3 others connected.", False),
    ]


def test_the_json_log_is_json_throughout(scripted_study):
    name = 'a "quoted" é'
    study = scripted_study(name, "bo", rounds=1)
    server = study.server("--json")
    annotators = [study.scripted(name), study.scripted("bo")]
    annotators[0].answer(1, step=math.inf)
    for number in (1, 2):
        for annotator in annotators:
            annotator.answer(number)
    for annotator in annotators:
        annotator.close()
    entries = [json.loads(line) for line in server.finish().splitlines()]
    assert all({"time", "level", "event", "message"} <= entry.keys() for entry in entries)
    last = {entry["event"]: entry for entry in entries}
    assert (last["rejected"]["annotator"], last["rejected"]["level"]) == (name, "warning")
    assert last["started"]["monitor"] == page_url(server)
    assert (last["scored"]["cross_entropy"], entries[-1]["event"]) == (0.75, "stopped")
    assert "seconds" not in last["answered"]


def test_a_failure_is_in_the_json_log_too(flead, tmp_path):
    flead("server", tmp_path, "--json", status=2)
    entry = json.loads(flead.stdout)
    assert (entry["level"], "'flead init'" in entry["message"]) == ("error", True)
