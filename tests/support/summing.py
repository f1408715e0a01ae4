"""Secure annotators that train nothing, so that a test knows each update and can choose when one drops out."""

import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from flead_client.context import ClientContext, Options
from flead_client.labelling import Labels
from flead_client.responder import Responder
from flead_client.session import AnnotatorSession, HelperSession
from flead_client.state import StateFolder
from flead_client.training.annotator import Machine
from flead_common.errors import FleadError
from flead_common.items.annotations import Example
from flead_common.protocol.codes import Outcome
from flead_common.protocol.messages import Answer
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
    """Make it move every weight by `step`. Returns a list that says, for each training, whether it was private_rng."""
    trainings, held_out = [], sums

    def answer(asked, private_rng=None):
        sums = counted(held_out, annotator.terms.counted_classes)
        if asked.is_final:
            return Answer(Outcome.SCORES, sums)
        if not examples:
            return Answer(Outcome.NO_LABELS)
        trainings.append(private_rng is not None)
        weights = Weights.of({name: values + np.float32(step) for name, values in asked.weights.items()})
        return Answer(Outcome.UPDATE, sums, examples, weights)

    annotator.answer = answer
    return trainings


class Summer(threading.Thread, Labels):
    """A real session, an annotator's or a helper's, over a real connection.

    `meddle(message, reply)` may replace an annotator's reply to an instruction, or raise `Vanishes`.
    In a study with texts, `share` is the annotator's `AssignmentClient`.
    """

    def __init__(
        self,
        study,
        name,
        meddle=lambda message, reply: reply,
        once=False,
        home="state",
        renew=False,
        address=None,
        share=None,
        **behaviour,
    ):
        super().__init__(daemon=True)
        kit, self.said, self.last, self.trainings = Kit.read(study.kit(name)), [], None, []
        self._examples = (Example(("a text",), kit.terms.labels[0]),) * behaviour.get("examples", 10)
        self.state = StateFolder(kit, study.path / home)
        self.state.path.mkdir(parents=True, exist_ok=True)
        options = Options(once, PATIENCE, address=address, take_over=renew)
        client = ClientContext(kit, self.state, options, self.listen)
        self.duties, self._connection = client.duties, client.connection
        if kit.is_helper:
            self._session = HelperSession(client)
        else:
            responder = Responder(client, share or self, Machine(Path(kit.terms.model.name)))
            self.trainings, app = steer(responder.annotator, **behaviour), responder._app
            responder._app = lambda message, context: meddle(message, app(message, context))
            self._session = AnnotatorSession(client, responder)
        self.start()

    def run(self):
        try:
            with suppress(Vanishes), self.state.held(), self._connection:
                self.last = self._session.run()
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
