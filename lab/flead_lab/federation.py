"""A study in one process: the server's own round loop, and the client's own app for each annotator."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from flwr.app import Context, RecordDict

from flead_client.annotator import Annotator
from flead_common.annotations import Example
from flead_common.averaging.optimizer import MODEL
from flead_common.errors import FleadError
from flead_common.messages import Answer, Instruction
from flead_common.protocol import Outcome
from flead_common.seeds import digest
from flead_common.settings import Settings
from flead_common.weights import Weights, spans
from flead_lab.bench import Bench
from flead_server.checkpoints import Checkpoint, Checkpoints
from flead_server.direct import DirectCollector
from flead_server.events import Events
from flead_server.history import Record
from flead_server.identity import frozen_settings
from flead_server.roster import FIRST_NODE
from flead_server.rounds import Rounds
from flead_server.stage import Stage

Progress = Callable[[str, int, int], None]
Clients = Mapping[str, Sequence[Example]]
Observer = Callable[[Instruction, str, Answer], None]
"""Is shown each answer, as a server would be."""


def quietly(*_: object) -> None:
    """Nothing is shown."""


@dataclass
class Federation:
    """An annotator is only their labels. All of them train at the bench's one network."""

    clients: Clients
    settings: Settings
    bench: Bench
    progress: Progress = quietly
    observer: Observer = quietly

    def annotator(self, name: str) -> Annotator:
        workbench = self.bench.load(self.settings).workbench
        # A simulation has nothing to hide and must repeat, so here alone the labels' noise follows the seed.
        secret = digest("label noise", self.settings.seed, name).encode()
        terms, machine, examples = self.bench.terms(self.settings), workbench.machine, self.clients[name]
        return Annotator(name, terms, machine, lambda: examples, quietly, shared=workbench, label_secret=secret)

    def _answer(self, asked: Instruction, name: str) -> Answer:
        annotator, (message,) = self.annotator(name), asked.messages([FIRST_NODE])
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

    def run(self, store: Checkpoints, events: Events | None = None) -> Checkpoint:
        """All the rounds, into an empty `store`."""
        from flead_common.learning.fitting import fill_cache

        settings, terms, events = self.settings, self.bench.terms(self.settings), events or Events()
        loaded = self.bench.load(settings)
        items = dict.fromkeys(example.texts for examples in self.clients.values() for example in examples)
        fill_cache(loaded.network, list(items), self.progress)
        start = Weights.of(loaded.start)
        record = Record(0, time.time(), terms.model, frozen_settings(settings), settings.resolved())
        first = store.commit(record, start.layout, ({MODEL: start.block(span)} for span in spans(start.layout)))
        collector = DirectCollector(settings, list(self.clients), self._ask, Stage(Events()))
        return Rounds(settings, terms.fingerprint, store, collector, events).run(first)
