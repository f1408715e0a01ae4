"""The real round loop and study folder with no network, so that a test can afford many whole studies."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from flead_common.protocol.codes import Outcome
from flead_common.protocol.envelope import Envelope
from flead_common.protocol.messages import Answer, Instruction, message_to
from flead_common.scoring.sums import Sums
from flead_common.seeds import derive_seed
from flead_common.weights import Weights
from flead_server.coordination.policy import RoundPolicy
from flead_server.events import Events, Kind
from flead_server.membership.ledger import Ledger
from flead_server.membership.roster import Roster
from flead_server.rounds.coordinator import RoundCoordinator
from flead_server.rounds.loop import FederatedAveraging
from flead_server.rounds.network import NetworkTransport, ServerHooks
from flead_server.server_state import ServerState
from flead_server.storage.audit_log import AuditLog
from flead_server.transport.mailbox import Delivery, Presence


class Stop(Exception):
    pass


def trained(name, asked, loss=None):
    """Depends on the name, the round and the shared model, as training does."""
    random = np.random.default_rng(derive_seed(name, asked.round, asked.checkpoint))
    sums = Sums(20, 10, loss or float(random.uniform(10, 30)))
    if asked.is_final:
        return Answer(Outcome.SCORES, sums)
    moved = {
        key: asked.weights[key] + random.standard_normal(asked.weights.layout[key]) for key in sorted(asked.weights)
    }
    return Answer(Outcome.UPDATE, sums, int(random.integers(10, 99)), Weights.of(moved))


def play(study, during=None, answer=trained):
    """Run to the end, or until `Stop`. `during` has what happens in a round; the final scoring counts as one more."""
    folder, settings, during = study.folder, study.settings, dict(during or {})
    roster, events = Roster(folder.roster), Events(AuditLog(folder.audit).record)
    folder.spool.mkdir(exist_ok=True)
    server_state, idle, seen = ServerState(events), [0], set()

    def answer_one():
        """It is called before each look at the queue, and puts something there, so that no look has to wait."""
        during.pop(server_state.position[1] + 1, lambda: None)()
        mailbox = network.mailbox
        for name, annotator in roster.invited().items():
            if (key := mailbox.board.notice(name, node := annotator.node).asked) and key not in seen:
                request, path = mailbox.board.request(name, node, key), folder.spool / "upload.partial"
                message = message_to(node, request.group, request.kind, request.content())
                reply = answer(name, Instruction.read(message)).reply_to(message)
                path.write_bytes(b"".join(piece for _, piece in Envelope(reply).pieces()))
                events.emit(Kind.CONNECTED, annotator=name)
                outcome, reply = request.judge(node, path, check=True)
                mailbox.events.put(Delivery(name, node, key, outcome, path, reply))
                seen.add(key)
                idle[0] = 0
                return
        mailbox.events.put(Presence("", 0, is_online=False))
        idle[0] += 1
        assert idle[0] < 5, f"the study is stuck at {server_state.position}"

    policy = RoundPolicy(settings, Ledger.read(folder).sampling)
    network = NetworkTransport(folder, policy, events, ServerHooks(answer_one, why_paused=str))
    with suppress(Stop):
        rounds = FederatedAveraging(settings, "", study.store, RoundCoordinator(network, server_state, events), events)
        rounds.run(study.store.resume(events.warn))
    return study


def stop():
    raise Stop


def lacking_labels(misses):
    """`misses` has pairs of a name and a round."""

    def answer(name, asked):
        is_missed = (name, asked.round) in misses and not asked.is_final
        return Answer(Outcome.NO_LABELS) if is_missed else trained(name, asked)

    return answer


def outcome(study):
    """All that the last record says but for the clock, and the model that export would take."""
    record = study.store.newest_record()
    assert record.finished
    best, why = record.best_round(study.store.rounds())
    return replace(record, time=0, seconds=0), best, why, study.store.open(best).hash


def stored_bytes(study):
    return {
        path: path.read_bytes() for path in study.folder.path.rglob("*") if path.is_file() and path.suffix != ".lock"
    }
