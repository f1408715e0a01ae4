"""Kits, renewal, a move to another name, and an operator's own CA."""

import os
import shutil
import subprocess

import pytest

from flead import Study
from flead_client.transport.probe import probe
from flead_common.protocol.codes import Outcome, Refusal
from flead_common.study.addresses import Address
from flead_common.study.certificates import hosts
from flead_common.study.kit import Kit
from flead_server.membership.authority import read_server_certificate
from tests.support.processes import free_port, wait_until


def test_a_kit_holds_the_terms_and_is_its_owners_alone(scripted_study):
    study = scripted_study("ana", labels="yes,no,01,-1", aliases={"y": "yes"}, discard="x")
    kit = Kit.read(study.kit("ana"))
    assert (kit.name, kit.address, kit.terms.rules) == ("ana", study.settings.address, study.settings.rules)
    assert (kit.terms.labels, kit.terms.privacy) == (("yes", "no", "01", "-1"), "plain")
    assert set(kit.terms.model.files) == {"config.json", "model.safetensors"}
    if os.name == "posix":
        secrets = [study.kit("ana"), study.folder.server_pem, study.folder.certs / "ca.key"]
        assert {path.stat().st_mode & 0o777 for path in secrets} == {0o600}


@pytest.mark.parametrize(
    ("name", "flags", "words"),
    [
        ("ana", [], "--renew"),
        ("ANA", [], "only in case"),
        ("anna", ["--renew"], "Did you mean 'ana'"),
        ("a\nb", [], "cannot be a name"),
        ("é" * 40, [], "cannot be a name"),
        ("bo", [], "already exists"),
    ],
)
def test_a_mistaken_invitation_changes_nothing(scripted_study, flead, name, flags, words):
    study = scripted_study("ana")
    before = study.kit("ana").read_bytes(), study.folder.roster.read_bytes()
    assert words in flead("invite", study.folder.path, name, "--out", study.kit("ana"), *flags, status=2)
    assert (study.kit("ana").read_bytes(), study.folder.roster.read_bytes()) == before


def test_a_renewed_kit_is_the_same_annotator_and_revoking_ends_both(scripted_study, flead):
    study = scripted_study("ana", "bo")
    study.server()
    old = study.scripted("ana")
    old.answer(1)
    old.wait(lambda notice: not notice.asked)
    new = study.invite("ana", renew=True).scripted("ana")
    assert not new.wait().asked and old.ending is None
    flead("revoke", study.folder.path, "ana")
    assert old.refusal() == new.refusal() == Refusal.REVOKED


@pytest.mark.slow
def test_expiry_is_announced_ahead_and_then_ends_the_connection(scripted_study, flead):
    study = scripted_study("ana").invite("bo", days=20)
    flead("renew", study.folder.path, "--days=10")
    server = study.server()
    server.wait_for("The kit of bo expires on")
    assert "'flead renew'" in server.output and "kit of ana" not in server.output
    assert "bo expires" in flead("status", study.folder.path)
    flead("check", study.kit("bo"), study.labels("bo"))
    assert "Your kit expires on" in flead.stderr
    assert study.invite("cy", days=2 / 86400).scripted("cy").refusal() in (Refusal.EXPIRED, None)


def test_a_running_server_takes_up_a_renewed_certificate(scripted_study, flead):
    study = scripted_study("ana", "bo")
    study.server()
    kit, connected = Kit.read(study.kit("ana")), study.scripted("bo")
    connected.wait()
    Study(study.folder.path).renew(days=-0.5)
    study.scripted("ana").refusal()
    assert "flead renew" in list(probe(kit, kit.address))[-1].text
    flead("renew", study.folder.path)
    assert study.scripted("ana").answer(1) == connected.answer(1) == Outcome.UPDATE


def test_a_new_ca_shuts_old_kits_out_until_they_are_renewed(scripted_study, flead):
    study = scripted_study("ana", "bo")
    study.server()
    flead("renew", study.folder.path, "--new-ca")
    assert "changed its CA" in flead(*study.client_command("ana"), status=2)
    assert study.invite("ana", renew=True).scripted("ana").answer(1) == Outcome.UPDATE


def test_the_server_moves_and_old_kits_follow_with_a_flag(scripted_study, flead):
    study, port = scripted_study("ana", "bo", address="old.invalid:9092"), free_port()
    study.set(address=f"new.invalid:{port}", bind=f"127.0.0.1:{port}")
    study.server()
    assert {"old.invalid", "new.invalid"} <= set(hosts(read_server_certificate(study.folder).certificate))
    study.labels("ana", count=1)
    flead(*study.client_command("ana", "--once", f"--address=localhost:{port}"))
    wait_until(lambda: study.status().annotators[0].answer == Outcome.NO_LABELS, study.status)
    assert Kit.read(study.invite("cy").kit("cy")).address == Address("new.invalid", port)


@pytest.fixture
def institution(tmp_path):
    """A root, an issuing CA and certificates from it, all made by OpenSSL."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")

    def issue(name, issuer, *extensions):
        signing = ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key"] if issuer else []
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}", "-days", "90"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt", *(f"-addext={each}" for each in extensions)]
        subprocess.run([*command, *files, *signing], cwd=tmp_path, check=True, capture_output=True)

    issue("root", None)
    issue("issuer", "root")
    issue("server", "issuer", "basicConstraints=CA:FALSE", "subjectAltName=IP:127.0.0.1", "extendedKeyUsage=serverAuth")
    issue("ana", "issuer", "basicConstraints=CA:FALSE", "extendedKeyUsage=clientAuth")
    (tmp_path / "chain.crt").write_bytes((tmp_path / "issuer.crt").read_bytes() + (tmp_path / "root.crt").read_bytes())
    return tmp_path


@pytest.mark.parametrize("lends_key", [True, False])
def test_an_operators_own_ca(institution, scripted_study, flead, monkeypatch, lends_key):
    monkeypatch.chdir(institution)
    study = scripted_study(min_annotators=1)
    server_flags = ["--ca-key=issuer.key"] if lends_key else ["--cert=server.crt", "--key=server.key"]
    assert "root last" in flead("init", "other", "--labels=a,b", "--ca-cert=issuer.crt", *server_flags, status=2)
    address = f"--set=address={study.settings.address}"
    flead("init", "other", "--labels=a,b", "--ca-cert=chain.crt", address, *server_flags)
    flead("renew", study.folder.path, "--new-ca", "--ca-cert=chain.crt", *server_flags)
    invitation = ("invite", study.folder.path, "ana", "--out=ana.kit")
    if not lends_key:
        assert "--cert and --key" in flead(*invitation, status=2)
        assert "clientAuth" in flead(*invitation, "--cert=server.crt", "--key=server.key", status=2)
    flead(*invitation, *([] if lends_key else ["--cert=ana.crt", "--key=ana.key"]))
    study.server()
    assert study.scripted("ana", Kit.read(institution / "ana.kit")).answer(1) == Outcome.UPDATE
