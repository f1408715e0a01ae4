"""An annotator that a test steers frame by frame, over a real connection. It trains nothing and loads no torch."""

import queue
import threading
from unittest import mock

import numpy as np

from flead_client.transport import link
from flead_common.protocol.codes import WIRE_VERSION, Outcome, Refused
from flead_common.protocol.envelope import Assembly, Envelope, open_envelope
from flead_common.protocol.frames import Fetch, Notice, Piece, Receipt
from flead_common.protocol.messages import Answer, Instruction
from flead_common.scoring.sums import Sums
from flead_common.weights import Weights
from tests.support.processes import PATIENCE, wait_until


class Scripted:
    def __init__(self, kit, folder, version=WIRE_VERSION):
        with mock.patch.object(link, "WIRE_VERSION", version):
            self.link = link.Link(kit, kit.address)
        self._folder, self._replies = folder, queue.Queue(maxsize=64)
        self.notice = self.ending = None
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        try:
            for frame in self.link.frames():
                if isinstance(frame, Notice):
                    self.notice = frame
                elif isinstance(frame, Piece | Receipt):
                    self._replies.put(frame)
        except (Refused, link.Dropped) as ending:
            self.ending = ending
            self._replies.put(ending)
            self.link.close()

    def reply(self):
        if isinstance(reply := self._replies.get(timeout=PATIENCE), Exception):
            raise reply
        return reply

    def close(self):
        self.link.close()

    def wait(self, condition=lambda notice: True, patience=PATIENCE):
        """The first notice that meets the condition."""

        def met():
            has_ended, notice = self.ending, self.notice
            if notice and condition(notice):
                return notice
            if has_ended:
                raise has_ended
            return None

        return wait_until(met, lambda: self.notice, patience)

    def refusal(self):
        """Why the server hung up, or None if it gave no reason."""
        return getattr(wait_until(lambda: self.ending, lambda: self.notice), "refusal", None)

    def fetch(self, number, patience=PATIENCE):
        """The message of round `number`. After the last round, that of the final evaluation."""
        self.link.send(Fetch(self.wait(lambda notice: notice.asked and notice.round == number - 1, patience).asked))
        piece = self.reply()
        assembly = Assembly(self._folder, piece.size)
        while not assembly.add(piece.offset, piece.data):
            piece = self.reply()
        return open_envelope(assembly.finish(durable=False))

    def send(self, reply):
        """The server's verdict on a reply."""
        envelope = Envelope(reply)
        for offset, data in envelope.pieces():
            self.link.send(Piece(reply.metadata.reply_to_message_id, envelope.size, offset, data))
        return self.reply().outcome

    def answer(self, number, step=1.0, **counts):
        """Answer round `number` with the shared weights, each moved by `step`."""
        message = self.fetch(number)
        return self.send(moved(message, step, **counts).reply_to(message))


def moved(message, step=1.0, examples=10, labels=20, correct=10, loss=15.0):
    asked, sums = Instruction.read(message), Sums(labels, correct, loss)
    if asked.is_final:
        return Answer(Outcome.SCORES, sums)
    weights = Weights.of({name: values + np.float32(step) for name, values in asked.weights.items()})
    return Answer(Outcome.UPDATE, sums, examples, weights)
