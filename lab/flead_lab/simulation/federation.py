"""A study in one process: the server's own round loop, and the client's own app for each annotator."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from flwr.app import Context, RecordDict

from flead_client.training.annotator import Annotator
from flead_common.averaging.optimizer import MODEL
from flead_common.errors import FleadError
from flead_common.items.annotations import Example
from flead_common.protocol.messages import Answer, Instruction
from flead_common.protocol.words import Outcome
from flead_common.seeds import digest, is_held_out
from flead_common.study.settings import Settings
from flead_common.weights import Weights, spans
from flead_lab.simulation.runtime import Runtime, StageProgress, quietly
from flead_server.events import Events
from flead_server.membership.roster import FIRST_NODE
from flead_server.rounds.coordinator import RoundCoordinator
from flead_server.rounds.direct import DirectTransport
from flead_server.rounds.loop import FederatedAveraging
from flead_server.stage import Stage
from flead_server.storage.checkpoints import Checkpoint, Checkpoints
from flead_server.storage.history import Record
from flead_server.storage.identity import frozen_settings

Clients = Mapping[str, Sequence[Example]]
Observer = Callable[[Instruction, str, Answer], None]
"""Is shown each answer, as a server would be."""


@dataclass
class Federation:
    """An annotator is only their labels. All of them train at the runtime's one network."""

    clients: Clients
    settings: Settings
    runtime: Runtime
    progress: StageProgress = quietly
    observer: Observer = quietly

    def annotator(self, name: str) -> Annotator:
        models = self.runtime.load(self.settings).models
        # A simulation has nothing to hide and must repeat, so here alone the noise on labels follows the seed.
        secret = digest("label noise", self.settings.seed, name).encode()
        terms, machine, examples = self.runtime.terms(self.settings), models.machine, self.clients[name]
        return Annotator(name, terms, machine, lambda: examples, quietly, shared=models, label_secret=secret)

    def training(self, name: str) -> list[Example]:
        """The labels that this annotator does not hold out."""
        seed, holdout = self.settings.seed, self.settings.holdout
        return [example for example in self.clients[name] if not is_held_out(example.texts, seed, holdout)]

    def _answer(self, asked: Instruction, name: str) -> Answer:
        annotator, message = self.annotator(name), asked.message(FIRST_NODE)
        answer = Answer.read(annotator.app()(message, Context(0, FIRST_NODE, {}, RecordDict(), {})))
        if not (answer.outcome.is_final or answer.outcome == Outcome.NO_LABELS):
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
        return store.commit(record, start.layout, ({MODEL: start.block(span)} for span in spans(start.layout)))

    def run(self, store: Checkpoints, events: Events | None = None, start: Checkpoint | None = None) -> Checkpoint:
        """All the rounds, or those after `start`, into an empty `store`."""
        settings, terms = self.settings, self.runtime.terms(self.settings)
        items = dict.fromkeys(example.texts for examples in self.clients.values() for example in examples)
        self.runtime.load(settings, list(items), self.progress)
        coordinator = RoundCoordinator(
            DirectTransport(settings, list(self.clients), self._ask), Stage(Events()), Events()
        )
        rounds = FederatedAveraging(settings, terms.fingerprint, store, coordinator, events or Events())
        return rounds.run(start or self._round_zero(store, Weights.of(self.runtime.start(settings, items))))
