"""All that a client sends, recorded by a go-between that holds the server's own certificate."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from flead_common.learning import fitting
from flead_common.study.kit import Kit
from flead_server.membership.authority import pem, read_server_certificate
from tests.support.processes import wait_until
from tests.support.summing import Summer
from tests.support.tiny import labelled, write_labels

LABELS = ("zebra-label", "walrus-label")


class Recorder(grpc.GenericRpcHandler):
    def __init__(self, study, kit):
        self.seen = []
        own, roots = read_server_certificate(study.folder), kit.authority.encode()
        credentials = grpc.ssl_channel_credentials(roots, kit.key.encode(), kit.certificate.encode())
        self.channel = grpc.secure_channel(str(kit.address), credentials)
        self.server = grpc.server(ThreadPoolExecutor(4), [self])
        mutual = grpc.ssl_server_credentials([(own.key_pem.encode(), pem(own.chain).encode())], roots, True)
        self.port = self.server.add_secure_port("127.0.0.1:0", mutual)
        self.server.start()

    def service(self, call):
        self.seen.append(repr((call.method, call.invocation_metadata)).encode())

        def forward(requests, context):
            onward = self.channel.stream_stream(call.method)(self.seen.append(each) or each for each in requests)
            context.add_callback(onward.cancel)
            return onward

        return grpc.stream_stream_rpc_method_handler(forward)


@pytest.fixture(params=["secure", "plain"])
def recorded(tiny_study, request):
    is_secure = request.param == "secure"
    others = ["bo", "cy", "partner"] * is_secure
    needed = 3 if is_secure else 1
    study = tiny_study(
        "ana", *others[:2], labels=LABELS, min_annotators=needed, rounds=1, holdout=0.3, privacy=request.param
    )
    study.invite(*others[2:], helper=True).server()
    summers = [Summer(study, name) for name in others]
    wait_until(lambda: all(each.has_key for each in study.status().holders))
    recorder = Recorder(study, Kit.read(study.kit("ana")))
    yield study, recorder
    recorder.server.stop(None)
    recorder.channel.close()
    for summer in summers:
        summer.close()


def test_no_text_label_path_or_exception_message_is_sent(recorded, flead, monkeypatch, tmp_path):
    study, recorder = recorded
    file, state = tmp_path / "my-secret-diary.csv", tmp_path / "hidden-state"
    rows = [(f"{text} narwhal", label) for (text, _), label in zip(labelled(40), itertools.cycle(LABELS))]
    command = ("client", study.kit("ana"), file, "--once", "--state-dir", state, f"--address=127.0.0.1:{recorder.port}")

    write_labels(file, rows[:3])
    assert "at least 10" in flead(*command)
    write_labels(file, rows)
    for error in (ValueError(f"pangolin in {file}: {rows[0]}"), MemoryError("pangolin")):
        with monkeypatch.context() as patch:
            patch.setattr(fitting, "shuffled_batches", lambda *_, error=error: (_ for _ in ()).throw(error))
            assert "pangolin" in flead(*command, status=1)
    flead(*command)
    assert "ana" in study.wait_for_round(1).record.members
    assert "has your scores" in flead(*command)

    sent = b"".join(recorder.seen)
    for proof_of_recording in (b"no_labels", b"failed", b"out_of_memory", b"evaluate"):
        assert proof_of_recording in sent
    is_plain = study.settings.privacy == "plain"
    assert (b"lora_A" in sent) == is_plain
    secrets = ["narwhal", "zebra", "walrus", "pangolin", "ValueError", "secret-diary", "hidden-state", tmp_path.name]
    for secret, encoding in itertools.product([*secrets, "superb", "awful"], ["utf-8", "utf-16-le"]):
        assert secret.encode(encoding) not in sent
    log = next(state.glob("*/sent.log")).read_text(encoding="utf-8")
    assert log.count("sending") == 5
    assert "only the code 'failed'" in log and ("a model update of" if is_plain else "masked") in log
