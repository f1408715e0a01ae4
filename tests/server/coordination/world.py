"""A whole secure study on one thread: the real coordinator, study folder, key holders and uploaders, with no sockets.

A script is a generator. Each `yield` gives the server one turn of its loop.
"""

import hashlib
import os
import queue
import random
import shutil
from collections import namedtuple
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from flead_client.responder import work_key
from flead_client.secure.holder import KeyHolder
from flead_client.secure.uploader import Uploader
from flead_common.protocol.codes import Outcome, Place
from flead_common.protocol.envelope import Envelope, open_envelope
from flead_common.protocol.messages import UPLOAD, Answer, Instruction
from flead_common.scoring.sums import Sums
from flead_common.secure.masking import WORD, to_words, upload_id
from flead_common.secure.messages import read_openings, read_upload, slots_of
from flead_common.weights import Weights
from flead_server.coordination import transitions
from flead_server.coordination.policy import RoundPolicy
from flead_server.events import Events, Kind
from flead_server.membership import administration
from flead_server.membership.ledger import Ledger
from flead_server.membership.roster import Roster, RosterEntry
from flead_server.monitoring import closing, standings
from flead_server.monitoring.live import Live
from flead_server.monitoring.status import read_status
from flead_server.rounds import loop
from flead_server.rounds.coordinator import RoundCoordinator
from flead_server.rounds.network import NetworkTransport, ServerHooks
from flead_server.rounds.startup import starting_point
from flead_server.server_state import ServerState
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.transport.mailbox import Delivery, Presence
from flead_server.withdrawal import erasure
from flead_server.withdrawal.erasure import WithdrawalBegun, WithdrawalQueue
from tests.support.summing import counted

NAMES = [f"a{number:02d}" for number in range(24)]
"""Each moves one weight of their own, so a model shows whose labels are in it."""
BALLOT_LENGTH = 6
_MOST_TRANSITIONS = 50

Upload = namedtuple("Upload", "sender purpose slot keys sealed masked clear")
"""One part of an upload that reached the server, with the values that it hides."""
Opened = namedtuple("Opened", "key purpose uploads total")


class Killed(BaseException):
    pass


class _Over(BaseException):
    pass


class _NoWait(queue.SimpleQueue):
    def get(self, timeout):
        return self.get_nowait()


class Client:
    def __init__(self, world, name):
        self.name, self.terms, self.state = name, world.terms, SimpleNamespace(path=world.path / name)
        self.state.path.mkdir()
        self.holder, self.has_labels, self.has_held_out = KeyHolder(self.terms.study, self.state), True, True
        self.kept, self.clear, self._fresh = (None, None), {}, world.draw

    def lose_key(self):
        self.holder = KeyHolder(self.terms.study, self.state, renew=True)

    def tally(self, ballot):
        self.clear["ballot"] = votes = np.array(random.Random(self.name).choices(range(2), k=BALLOT_LENGTH))
        return votes

    def answer(self, asked, fresh):
        """As training does, it depends on the name and the shared model alone, unless it is `fresh`."""
        if not self.has_labels:
            return Answer(Outcome.NO_LABELS)
        same = random.Random(self.name + hashlib.sha256(asked.weights["own"].tobytes()).hexdigest())
        sums = counted(Sums(200, 100, same.uniform(100, 300)), self.terms.counted_classes)
        sums = sums if self.has_held_out else Sums()
        self.clear["scores"] = sums.labels and sums.to_vector(self.terms.counted_classes)
        if asked.is_final:
            return Answer(Outcome.SCORES, sums)
        weights = np.array(asked.weights["own"])
        weights[NAMES.index(self.name)] += (self._fresh if fresh else same).uniform(1, 2)
        self.clear["update"] = np.array([1, *np.subtract(weights, asked.weights["own"], dtype=np.float64)])
        return Answer(Outcome.UPDATE, sums, 10, Weights.of({"own": weights}))

    def reply(self, message):
        if self.kept[0] != message.metadata.message_id:
            reply = Uploader(self, self, SimpleNamespace(state=self.state, tell_holders=len, listen=bool)).respond(
                message
            )
            self.kept = (None if reply.has_error() else message.metadata.message_id), reply
        return self.kept[1]


class World:
    new_client, algorithm = Client, loop.FederatedAveraging

    def __init__(self, template, path, patch, seed=0, **settings):
        self.path, self.terms, self.draw, self.now = path, template.terms, random.Random(seed), 2e9
        self.settings = replace(template.settings, **settings)
        shutil.copytree(template.path, path / "study")
        self.folder = type("Folder", (StudyFolder,), {"settings": lambda _: self.settings})(path / "study")
        self.store = Checkpoints(self.folder.checkpoints)
        self.clients, self.online, self.uploads, self.openings, self.warnings = {}, {}, {}, [], []
        self._roster, self.gone = Roster(self.folder.roster), set()
        """Those in `gone` never connect again."""
        self.writes_left, self.on_checkpoint = None, lambda checkpoint: None
        self._is_script, self._then, self._answered, self._transitions = False, None, {}, 0
        for module in (loop, closing, standings):
            patch.setattr(module, "time", SimpleNamespace(time=lambda: self.now))
        unlink, rows = os.unlink, transitions.TRANSITIONS
        patch.setattr(os, "fsync", lambda descriptor: self._writing())
        patch.setattr(os, "unlink", lambda *file, **options: self._writing() or unlink(*file, **options))
        patch.setattr(transitions, "TRANSITIONS", [row._replace(then=self._limited(row.then)) for row in rows])

    def _limited(self, then):
        def limited(state):
            self._transitions += 1
            assert self._transitions < _MOST_TRANSITIONS, f"settle does not end: {then.__name__}"
            return then(state)

        return limited

    def _writing(self):
        """Just before and after each write, which is where a kill falls once `writes_left` are used up."""
        if self.writes_left is not None and not self._is_script:
            self.writes_left -= 1
            if self.writes_left < 0:
                self.writes_left = None
                raise Killed

    def play(self, script):
        self._script = script
        with suppress(_Over):
            while True:
                with suppress(Killed, WithdrawalBegun):
                    self._serve()
                self.online, (then, self._then) = {}, (self._then, None)
                self._is_script = True
                if then:
                    then()
                self._is_script = False

    def _serve(self):
        folder, settings = self.folder, self.settings
        folder.spool.mkdir(exist_ok=True)
        erasure.finish_pending(folder, settings)
        events = Events(self._hear, AuditLog(folder.audit).record)
        self.server_state, self._withdrawals = ServerState(events), WithdrawalQueue(folder, events)
        hooks = ServerHooks(self._turn, lambda: "Paused." * folder.pause_mark.exists(), votes=self)
        policy = RoundPolicy(settings, Ledger.read(folder).sampling)
        self.network = NetworkTransport(folder, policy, events, replace(hooks, clock=lambda: self.now))
        self.network.mailbox.events = _NoWait()
        coordinator = RoundCoordinator(self.network, self.server_state, events)
        algorithm = self.algorithm(settings, self.terms.fingerprint, self.store, coordinator, events)
        while True:
            algorithm.run(starting_point(folder, settings, self.terms, events))
            algorithm.linger(lambda: False)

    def _hear(self, event):
        if event.kind == Kind.WARNING:
            self.warnings.append(event.text)
        elif event.kind == Kind.ROUND_CLOSED and event.facts["round"]:
            self.on_checkpoint(self.store.open(event.facts["round"]))

    def _turn(self):
        self._withdrawals.check()
        self._is_script, self._transitions, self.now = True, 0, self.now + 0.001
        if next(self._script, _Over) is _Over:
            raise _Over
        self._is_script = False
        if self._then:
            raise Killed

    def ballot(self):
        return "sample", BALLOT_LENGTH

    def is_wanted(self):
        return not (self.folder.path / "totals").exists()

    def receive(self, total, members):
        assert np.array_equal(total, sum(self.clients[name].clear["ballot"] for name in members))
        (self.folder.path / "totals").touch()

    @property
    def state(self):
        return self.network.mailbox.board.state

    @property
    def kits(self):
        return self._roster.with_kits()

    def status(self):
        live = replace(Live.of(self.server_state, ""), online=tuple(self.online))
        return read_status(self.folder, self.settings, live)

    def invite(self, *names, helper=False):
        for name in names:
            roster = Roster(self.folder.roster)
            node = roster.next_node()
            roster.put(RosterEntry(name, node, {f"{node:064x}": 4e9}, "", is_helper=helper))
            AuditLog(self.folder.audit).note(Kind.INVITED, annotator=name, is_helper=helper)
            self.clients[name] = self.clients.get(name) or self.new_client(self, name)

    def join(self):
        """Invite a newcomer, or someone who was revoked."""
        taken = self.kits.keys() | self.gone
        self.invite([name for name in NAMES if name not in taken][self.draw.randrange(2)])

    def revoke(self, name):
        self.hang_up(name)
        administration.revoke(self.folder, name)

    def kill(self, then=lambda: None):
        """`then` happens while the server is down."""
        self._then = then

    def back_up(self):
        shutil.rmtree(self.path / "backup", ignore_errors=True)
        shutil.copytree(self.folder.path, self.path / "backup")

    def restore(self):
        self.kill(lambda: shutil.rmtree(self.folder.path) or shutil.copytree(self.path / "backup", self.folder.path))

    def connect(self, name):
        if name not in self.online and (kit := self.kits.get(name)):
            self.online[name], self._answered[name] = kit.node, None
            AuditLog(self.folder.audit).note(Kind.CONNECTED, annotator=name)
            self.network.mailbox.events.put(Presence(name, kit.node, True, self.clients[name].holder.public_key))

    def hang_up(self, name):
        if name in self.online:
            self.network.mailbox.events.put(Presence(name, self.online.pop(name), False))

    def respond(self, name):
        """Send what the board asks of a client who is online. Whether it asked for anything."""
        board, node, client = self.network.mailbox.board, self.online.get(name), self.clients[name]
        if node is None or not (notice := board.notice(name, node)).asked or self._answered[name] == work_key(notice):
            return False
        self._answered[name], request = work_key(notice), board.request(name, node, notice.asked)
        message = open_envelope(b"".join(request.envelope(node).chunks()))
        if notice.place == Place.OPENING:
            for purpose, opening in read_openings(reply := client.holder.answer(message)).items():
                self.note_opening(client.holder, purpose, opening)
        elif (reply := client.reply(message)).has_content() and UPLOAD in reply.content:
            self._note_upload(client, Instruction.read(message), reply)
        path = self.folder.spool / f".{name}.partial"
        path.write_bytes(b"".join(Envelope(reply).chunks()))
        outcome, judged = request.judge(node, path, check=True)
        assert outcome.is_accepted or outcome in (Outcome.NO_LABELS, Outcome.LABELLING)
        self.network.mailbox.events.put(Delivery(name, node, notice.asked, outcome, path, judged))
        return True

    def note_opening(self, holder, purpose, opening):
        total = np.frombuffer(bytes(opening.total[:]), WORD)
        self.openings.append(Opened(holder.public_key, purpose, frozenset(opening.uploads.values()), total))

    def _note_upload(self, client, asked, reply):
        for purpose, part in read_upload(reply).items():
            masked, clear = np.frombuffer(bytes(part.words[:]), WORD), to_words(client.clear[purpose].astype(float))
            slot = slots_of(asked, self.terms)[purpose]
            upload = Upload(client.name, purpose, slot, asked.secure.keys, part.sealed, masked, clear)
            former = self.uploads.setdefault(upload_id(part.sealed), upload)
            assert np.array_equal(former.masked, masked), "one seed has masked two vectors"

    def quiet(self):
        """Until those who are online have done all that is asked of them."""
        for _ in range(_MOST_TRANSITIONS):
            yield
            if not sum(map(self.respond, list(self.online))):
                return
        raise AssertionError(f"those who are online are asked without end: {self.state.setback}")

    def visit(self, *names):
        """One after the other, as with --once."""
        for name in names:
            self.hang_up(name)
            self.connect(name)
            yield from self.quiet()
            self.hang_up(name)
            yield

    def opened_sums(self):
        """Each list for which the server has had the answer of every holder, with those answers."""
        totals = {}
        for each in self.openings:
            former = totals.setdefault(each.uploads, {}).setdefault(each.key, each.total)
            assert np.array_equal(former, each.total), "a holder has answered one list in two ways"
        lists = (([self.uploads[each] for each in ids], by_key) for ids, by_key in totals.items())
        return [
            (sent, list(by_key.values())) for sent, by_key in lists if all({*each.keys} == {*by_key} for each in sent)
        ]
