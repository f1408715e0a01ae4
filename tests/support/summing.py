"""Secure annotators that train nothing, so that a test knows each update and can choose when one drops out."""

import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
from flwr.app import Context, RecordDict

from flead_client.annotator import Machine
from flead_client.connection import Connection
from flead_client.secure.annotator import SecureAnnotator
from flead_client.secure.session import SecureSession
from flead_client.secure.vault import Vault
from flead_client.state import StateFolder
from flead_common.errors import FleadError
from flead_common.kit import Kit
from flead_common.messages import Answer
from flead_common.protocol import Outcome
from flead_common.scores import Sums
from flead_common.weights import Weights
from tests.support.processes import PATIENCE

SUMS = Sums(20, 10, 15.25)


class Vanishes(BaseException):
    """Ends a client with no goodbye."""


def steer(annotator, step=1.0, examples=10, sums=SUMS):
    """Make it move every weight by `step`. Returns a list that says, for each training, whether it was fresh."""
    trainings = []

    def answer(asked, fresh=None):
        if asked.is_final:
            return Answer(Outcome.SCORES, sums)
        trainings.append(fresh is not None)
        weights = Weights.of({name: values + np.float32(step) for name, values in asked.weights.items()})
        return Answer(Outcome.UPDATE, sums, examples, weights)

    annotator.answer = answer
    return trainings


class Bare:
    """A secure annotator with no connection, to hand messages to."""

    def __init__(self, kit, root, **behaviour):
        self.state = StateFolder(kit, root)
        with self.state.held():
            self.annotator = SecureAnnotator(kit.name, kit.terms, Machine(root), list, print, vault=Vault(self.state))
        self.trainings, self._app = steer(self.annotator, **behaviour), self.annotator.app()

    def __call__(self, message):
        return self._app(message, Context(0, message.metadata.dst_node_id, {}, RecordDict(), {}))


class Summer(threading.Thread):
    """A real session over a real connection. `meddle(step, reply)` may replace a step's reply, or raise `Vanishes`."""

    def __init__(self, study, name, meddle=lambda step, reply: reply, once=False, **behaviour):
        super().__init__(daemon=True)
        self._kit, self._once, self.said = Kit.read(study.kit(name)), once, []
        self._state = StateFolder(self._kit, study.path / "state")
        self._state.path.mkdir(parents=True, exist_ok=True)
        self._connection = Connection(self._kit, self._kit.address, self, lambda: PATIENCE)
        session = self._session = SecureSession(
            self._kit, self, Machine(Path(self._kit.terms.model.name)), self._state, self._connection, self
        )
        self.trainings, app = steer(session._secure, **behaviour), session._app

        def meddled(message, context):
            reply = app(message, context)
            return meddle(session._secure.step, reply) if session._secure.step else reply

        session._app = meddled
        self.start()

    def run(self):
        try:
            with suppress(Vanishes), self._state.held(), self._connection:
                self._session.run(once=self._once)
        except FleadError as error:
            self.say(str(error))

    def finish(self):
        self.join(PATIENCE)
        assert not self.is_alive(), self.said
        return "\n".join(self.said)

    def close(self):
        self._connection.failure = Vanishes()
        self._connection.news.set()
        self.finish()

    def examples(self):
        return ()

    def say(self, text):
        self.said.append(text)

    warn = say

    def progress(self, *_):
        pass
