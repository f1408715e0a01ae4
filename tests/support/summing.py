"""Secure annotators that train nothing, so that a test knows each update and can choose when one drops out."""

import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from flwr.app import Context, RecordDict

from flead_client.participation import contributor_of
from flead_client.secure.key import MaskKey
from flead_client.session import Session
from flead_client.state import StateFolder
from flead_client.training.annotator import Annotator, Machine
from flead_client.transport.connection import Connection
from flead_client.witness import Witness
from flead_common.errors import FleadError
from flead_common.items.annotations import Example
from flead_common.protocol.messages import Answer
from flead_common.protocol.words import Outcome
from flead_common.scoring.sums import Sums
from flead_common.study.kit import Kit
from flead_common.weights import Weights
from tests.support.processes import PATIENCE

SUMS = Sums(20, 10, 15.25)


class Vanishes(BaseException):
    """Ends a client with no goodbye."""


def counted(sums, classes):
    """As if every label were the first, and the model chose the second whenever it was wrong."""
    if not (classes and sums.labels):
        return sums
    rest, wrong = (0,) * (classes - 2), sums.labels - sums.correct
    return replace(
        sums, given=(sums.labels, 0, *rest), chosen=(sums.correct, wrong, *rest), right=(sums.correct, 0, *rest)
    )


def steer(annotator, step=1.0, examples=10, sums=SUMS):
    """Make it move every weight by `step`. Returns a list that says, for each training, whether it was fresh."""
    trainings, held_out = [], sums

    def answer(asked, fresh=None):
        sums = counted(held_out, annotator.terms.counted_classes)
        if asked.is_final:
            return Answer(Outcome.SCORES, sums)
        if not examples:
            return Answer(Outcome.NO_LABELS)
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
            self.annotator = Annotator(kit.name, kit.terms, Machine(root), list, print)
        self.key = MaskKey.of(self.state)
        self.contributor = contributor_of(kit, self, self.state, self.key)(self.annotator)
        self.trainings, self._app = steer(self.annotator, **behaviour), self.annotator.app(self.contributor.respond)

    def __call__(self, message):
        return self._app(message, Context(0, message.metadata.dst_node_id, {}, RecordDict(), {}))


class Summer(threading.Thread):
    """A real session over a real connection. `meddle(step, reply)` may replace a step's reply, or raise `Vanishes`.

    Under `anytime`, the step is the message that is answered.
    """

    def __init__(
        self, study, name, meddle=lambda step, reply: reply, once=False, home="state", renew=False, **behaviour
    ):
        super().__init__(daemon=True)
        kit = self._kit = Kit.read(study.kit(name))
        self._once, self.said, self.last = once, [], None
        self._examples = (Example(("a text",), kit.terms.labels[0]),) * behaviour.get("examples", 10)
        self.state = StateFolder(kit, study.path / home)
        self.state.path.mkdir(parents=True, exist_ok=True)
        key = None if kit.terms.aggregator == "clear" else MaskKey.of(self.state, renew=renew)
        self._connection = Connection(
            kit, kit.address, self.listen, lambda: PATIENCE, Witness(self.state), key.public.hex() if key else ""
        )
        machine, contributor = Machine(Path(kit.terms.model.name)), contributor_of(kit, self, self.state, key)
        session = Session(kit, self, machine, self.state, self._connection, self.listen, contributor)
        self._session, self.trainings, app = session, steer(session._annotator, **behaviour), session._app

        def meddled(message, context):
            reply, step = app(message, context), getattr(session._contributor, "step", message)
            return meddle(step, reply) if step else reply

        session._app = meddled
        self.start()

    def run(self):
        try:
            with suppress(Vanishes), self.state.held(), self._connection:
                self.last = self._session.run(once=self._once)
        except FleadError as error:
            self.said.append(str(error))

    def finish(self):
        self.join(PATIENCE)
        assert not self.is_alive(), self.said
        return "\n".join(self.said)

    def close(self):
        self._connection.failure = Vanishes()
        self._connection.news.set()
        self.finish()

    def examples(self):
        return self._examples

    def listen(self, event):
        self.said.append(event.text)
