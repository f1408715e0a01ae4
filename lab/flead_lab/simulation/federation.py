"""A study in one process: the server's own round loop, and the client's own app for each annotator."""

import random
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from flwr.app import Context, RecordDict

from flead_client.training.annotator import Annotator
from flead_common.errors import FleadError, UserError
from flead_common.items.annotations import Example, Texts, item_key
from flead_common.one_visit.features import Vectors
from flead_common.protocol.codes import Outcome
from flead_common.protocol.messages import Answer, Instruction
from flead_common.seeds import derive_seed, digest
from flead_common.study.label_noise import LabelNoise
from flead_common.study.settings import Settings
from flead_common.weights import Weights
from flead_lab.simulation.one_visit import Answers, SimulatedVisit
from flead_lab.simulation.runtime import Runtime, StageProgress, quietly
from flead_server.events import Events, Kind
from flead_server.membership.roster import FIRST_NODE
from flead_server.rounds.coordinator import RoundCoordinator
from flead_server.rounds.direct import DirectTransport
from flead_server.rounds.loop import FederatedAveraging
from flead_server.rounds.one_visit import commit_head
from flead_server.server_state import ServerState
from flead_server.storage.checkpoints import Checkpoint, Checkpoints
from flead_server.storage.history import Record
from flead_server.storage.identity import frozen_settings

Clients = Mapping[str, Sequence[Example]]
"""Each simulated annotator's labels, by name."""
Observer = Callable[[Instruction, str, Answer], None]
"""Is called with each instruction, the annotator's name and their answer: what a server sees."""


@contextmanager
def temporary_checkpoints() -> Iterator[Checkpoints]:
    """An empty store of checkpoints, which is deleted on exit."""
    with tempfile.TemporaryDirectory(prefix="flead-") as folder:
        yield Checkpoints(Path(folder))


def deal_votes(votes: Iterable[Example], clients: int, seed: int) -> dict[str, list[Example]]:
    """Shuffle `votes` by `seed`, and split them evenly among so many `clients`. One may get several on an item."""
    pile = sorted(votes, key=lambda vote: (item_key(vote.texts), vote.label))
    random.Random(derive_seed("dealing", seed)).shuffle(pile)
    return {f"client {number + 1}": pile[number::clients] for number in range(clients)}


@dataclass
class Federation:
    """A simulated study. Each annotator is only a list of labels, and all take turns on the runtime's network."""

    clients: Clients
    settings: Settings
    runtime: Runtime
    progress: StageProgress = quietly
    observer: Observer = quietly

    def _label_secret(self, name: str) -> bytes:
        """The seed of an annotator's label noise. A real one is secret, but a simulation must repeat."""
        return digest("label noise", self.settings.seed, name).encode()

    def annotator(self, name: str) -> Annotator:
        """The real client's training code, over the labels of `name`."""
        models, secret = self.runtime.load(self.settings).models, self._label_secret(name)
        terms, machine, examples = self.runtime.terms(self.settings), models.machine, self.clients[name]
        return Annotator(name, terms, machine, lambda: examples, quietly, shared=models, label_secret=secret)

    @property
    def items(self) -> list[Texts]:
        """All labelled items, sorted by hash so that the order of a file's rows changes nothing."""
        return sorted({example.texts for examples in self.clients.values() for example in examples}, key=item_key)

    def vectors(self, items: Sequence[Texts]) -> Vectors:
        """One visit's vectors for `items`: the encoder's if the server has the texts, else the public projection's."""
        from flead_common.learning.fitting import projections_of, vectors_of

        loaded = self.runtime.load(self.settings, items, self.progress)
        loaded.network.load(loaded.start)
        return (vectors_of if self.settings.has_texts else projections_of)(loaded.network, items).numpy()

    def answers(self, clients: Clients, items: Sequence[Texts]) -> dict[str, Answers]:
        """The one-visit answers, with any label noise, of each of `clients` who has labels. They index `items`."""
        noise, places = LabelNoise.of(self.runtime.terms(self.settings)), {each: at for at, each in enumerate(items)}
        given = {name: noise.apply(own, self._label_secret(name)) if noise else own for name, own in clients.items()}
        return {
            name: Answers(np.array([places[each.texts] for each in own]), [each.label for each in own])
            for name, own in given.items()
            if own
        }

    def visit(self) -> tuple[SimulatedVisit, dict[str, Answers]]:
        """Set up a one-visit study, and return it with each annotator's answers."""
        answers, fewest = self.answers(self.clients, items := self.items), self.settings.fewest_in_a_sum
        if len(answers) < fewest:
            raise UserError(
                f"privacy: a secure sum needs the labels of {fewest} annotators, and there are those of "
                f"{len(answers)}. Use --set privacy=plain, which has no noise and no privacy bound."
            )
        return SimulatedVisit(self.settings, self.vectors(items)), answers

    def _one_visit(self, store: Checkpoints, start: Checkpoint, events: Events) -> Checkpoint:
        visit, answers = self.visit()
        counts = {name: len(own.items) for name, own in answers.items()}
        last = commit_head(store, start, self.settings, visit.solver.solve([visit.opened(answers)]), counts)
        expected = last.record.curve[-1].sums
        events.emit(Kind.SCORED, f"By its own estimate, the model has a cross-entropy of {expected.cross_entropy:.3f}.")
        return store.amend(replace(last.record, finished=True))

    def _answer(self, asked: Instruction, name: str) -> Answer:
        annotator, message = self.annotator(name), asked.message(FIRST_NODE)
        answer = Answer.read(annotator.app()(message, Context(0, FIRST_NODE, {}, RecordDict(), {})))
        if not (answer.outcome.is_accepted or answer.outcome == Outcome.NO_LABELS):
            raise FleadError(f"The training of {name} failed ({annotator.problem}).")
        return answer

    def _ask(self, asked: Instruction, names: Sequence[str]) -> Iterator[Answer]:
        for done, name in enumerate(names):
            if not asked.is_final:
                self.progress("Training", (asked.round - 1) * len(names) + done, self.settings.rounds * len(names))
            self.observer(asked, name, answer := self._answer(asked, name))
            yield answer

    def _round_zero(self, store: Checkpoints, start: Weights) -> Checkpoint:
        settings = self.settings
        record = Record(0, time.time(), self.runtime.pin(settings), frozen_settings(settings), settings.resolved())
        return store.commit_weights(record, start)

    def run(self, store: Checkpoints, events: Events | None = None, start: Checkpoint | None = None) -> Checkpoint:
        """Run the study into an empty `store`, and return its last checkpoint.

        Args:
            store: Gets the checkpoints.
            events: Gets the server's events.
            start: The checkpoint to go on from. By default, a new round 0.
        """
        settings, terms = self.settings, self.runtime.terms(self.settings)
        items = dict.fromkeys(example.texts for examples in self.clients.values() for example in examples)
        self.runtime.load(settings, list(items), self.progress)
        start = start or self._round_zero(store, Weights.of(self.runtime.start(settings, items)))
        if settings.one_visit:
            return self._one_visit(store, start, events or Events())
        coordinator = RoundCoordinator(
            DirectTransport(settings, list(self.clients), self._ask), ServerState(Events()), Events()
        )
        rounds = FederatedAveraging(settings, terms.fingerprint, store, coordinator, events or Events())
        return rounds.run(start)
