"""A study's own consent form under `flead client` and `take_part`, with a real server."""

import io
import sys
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from flwr.app import Context, Message, MessageType, RecordDict
from flwr.supercore.task_identity import TaskIdentity

import flead as api
from flead.flower.client import app as client_app
from flead.flower.server import app as server_app
from flead_client.checkup import checkup
from flead_client.events import Connected
from flead_client.transport.link import Link, ShutOut, call
from flead_common.errors import UserError
from flead_common.protocol.codes import Refusal, Refused
from flead_common.protocol.frames import Notice
from flead_common.study.kit import Kit, version_of
from flead_common.texts.calls import REPORT
from flead_server.storage.consent_form import ConsentForm, consent_history, write_consent_form
from tests.support.served import texts

FIRST, SECOND = "# Tone in reviews\r\n\r\nEthics number 41. Café.\r\n", "# Tone in reviews\n\nEthics number 42."
ROWS = texts(12)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def served(one_visit):
    """Of its kits, only di's carries a form."""
    served = one_visit("ana", "bo", "cy", overlap=None)
    write_consent_form(served.study.folder, FIRST)
    served.study.invite("di")
    served.add(ROWS)
    return served


def agreed(served):
    return [(each.text, each.agreed) for each in consent_history(served.study.folder)]


def test_a_form_is_asked_before_connecting_remembered_and_asked_again(served, flead, tmp_path, monkeypatch):
    (sheet := tmp_path / "labels.csv").write_text("text,label\n" + "".join(f"{r['text']},{r['label']}\n" for r in ROWS))
    command = "client", served.study.kit("di"), sheet, "--once", "--state-dir", tmp_path / "state"
    assert "--agree" in flead(*command, status=2)
    assert flead.stdout.index("number 41") < flead.stdout.index("Stays on this computer")

    served.serve()
    kit = Kit.read(served.study.kit("di"))
    assert {each.step: each.ok for each in checkup(kit, kit.address, None)}.items() >= {("kit", True), ("clock", True)}
    assert agreed(served) == [(FIRST, [])]
    flead(*command, "--agree")
    said = flead(*command)
    assert "number 41" not in said and "Stays on" not in said and "terms.txt" in said

    write_consent_form(served.study.folder, SECOND)
    assert "--agree" in flead(*command, status=2) and "number 42" in flead.stdout
    for typed, status in (("no\n", 2), ("yes\n", 0)):
        monkeypatch.setattr(sys, "stdin", Terminal(typed))
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        assert agreed(served)[1] == (SECOND, [])
        flead(*command, status=status)
        assert "Type yes or no" in flead.stdout and "number 41" not in flead.stdout
    assert agreed(served) == [(FIRST, ["di"]), (SECOND, ["di"])]


def test_the_server_hears_nothing_under_another_version_and_a_flag_covers_no_later_form(served, tmp_path):
    served.serve()
    kit = Kit.read(served.study.kit("ana"))
    for version in ("", version_of(SECOND)):
        with pytest.raises(ShutOut, match="consent form"):
            call(replace(kit, agreed_to=version), kit.address, REPORT, b"{}")
        with closing(Link(replace(kit, agreed_to=version), kit.address)) as link, pytest.raises(Refused) as refused:
            next(frame for frame in link.frames() if isinstance(frame, Notice))
        assert refused.value.refusal == Refusal.NEEDS_CONSENT

    def amend(event):
        if isinstance(event, Connected):
            served.study.folder.consent_form.write_bytes(SECOND.encode())

    with pytest.raises(UserError, match="have not agreed"):
        api.take_part(served.study.kit("ana"), ROWS, done=True, agree=True, state_dir=tmp_path, on_event=amend)
    assert agreed(served) == [(FIRST, ["ana"]), (SECOND, [])]
    status = served.study.status()
    assert status.one_visit.senders == 0 and [each for each in status.warnings if "consent" in each and "ana" in each]


def test_a_form_outlasts_its_file_and_one_that_no_kit_could_carry_is_refused(new_study, unloadable_model):
    folder = new_study(unloadable_model).folder
    assert ConsentForm(folder).present() is None and consent_history(folder) == []
    write_consent_form(folder, FIRST)
    with pytest.raises(UserError, match="100 kB"):
        write_consent_form(folder, "x" * 100_001)
    folder.consent_form.unlink()
    assert ConsentForm(folder).present() == FIRST


def test_a_flower_node_needs_the_flag_and_a_kit_with_the_present_form(tiny_study, monkeypatch):
    study = tiny_study("ana", "bo", tuning="linear", rounds=1, privacy="plain")
    for name in ("run_id", "node_id", "task_id"):
        monkeypatch.setattr(TaskIdentity, f"_{name}", 1)
    write_consent_form(study.folder, FIRST)
    study.invite("ana", renew=True)

    def on_node(message, flags="--agree"):
        name = ("ana", "bo")[(node := message.metadata.dst_node_id) - 2]
        config = {"kit": str(study.kit(name)), "labels": "unread.csv", "flags": flags}
        return client_app(message, Context(0, node, config, RecordDict(), {}))

    assert on_node(Message(RecordDict(), 2, MessageType.QUERY), flags="").has_error()
    grid = SimpleNamespace(get_node_ids=lambda: [2, 3], send_and_receive=lambda sent, **_: list(map(on_node, sent)))
    with pytest.raises(UserError, match="bo has not agreed"):
        server_app(grid, Context(0, 1, {}, RecordDict(), {"study": str(study.folder.path)}))
    assert consent_history(study.folder)[0].agreed == ["ana"]
