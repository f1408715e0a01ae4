"""Attacks on a study of FedAvg rounds, by a server that runs every model it sees on the annotators' items."""

import random
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from flead_common.averaging.mean import weight_of
from flead_common.items.annotations import Texts, item_key
from flead_common.learning.fitting import logits_of
from flead_common.learning.network import Network
from flead_common.protocol.messages import Answer, Instruction
from flead_common.seeds import derive_seed, is_held_out
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_common.study.tasks import MULTI_LABEL
from flead_common.weights import Float32s as Values
from flead_lab.auditing.attacks import (
    Attack,
    Consensus,
    Target,
    chosen_targets,
    counted,
    extrapolated,
    recovered,
    strongest,
)
from flead_lab.auditing.findings import Finding, Search, TwoSums
from flead_lab.evaluation.metrics import Reference, scores
from flead_lab.evaluation.results import Floats, Ints
from flead_lab.methods.federated import outcome_of
from flead_lab.methods.pooled_training import by_answer
from flead_lab.methods.trial import Fitted, Trial
from flead_lab.simulation.federation import Clients, Federation
from flead_lab.simulation.runtime import quietly
from flead_server.storage.checkpoints import Checkpoint, Checkpoints

SeenModel = Mapping[str, Values]


@dataclass
class SeenRound:
    """A round's updates. Under `secure` the server has only their total."""

    federation: Federation
    asked: Instruction
    shares: dict[str, int] = field(default_factory=dict)
    total: dict[str, Floats] = field(default_factory=dict)
    """Of each update times its share."""

    def add(self, name: str, answer: Answer) -> None:
        assert answer.weights is not None
        self.shares[name] = weight_of(answer.examples, self.federation.settings.weighting)
        for key, values in answer.weights.items():
            self.total[key] = np.multiply(values, self.shares[name], dtype=np.float64) + self.total.get(key, 0.0)


@dataclass
class Evidence:
    """All figures are log-probabilities, with a row for each item."""

    federation: Federation
    items: Sequence[Texts]
    rows: Mapping[str, Ints]
    """The items of each annotator who is attacked, as places in `items`."""
    shared: dict[int, Floats] = field(default_factory=dict)
    """By the round that made the model."""
    own: dict[str, dict[int, Floats]] = field(default_factory=lambda: defaultdict(dict))
    """Each annotator's trained update, by round, on their own items."""
    exchanges: dict[int, SeenRound] = field(default_factory=dict)
    """Those of the first and the last round."""

    def network(self, model: SeenModel) -> Network:
        network = self.federation.runtime.load(self.federation.settings).network
        network.load(model)
        return network

    def run(self, model: SeenModel, items: Sequence[Texts]) -> Floats:
        logits = by_answer(logits_of(self.network(model), items), self.federation.settings.task == MULTI_LABEL)
        return np.asarray(logits.double().log_softmax(-1).numpy())

    def items_of(self, name: str) -> list[Texts]:
        return [self.items[row] for row in self.rows[name]]

    def see_model(self, number: int, model: SeenModel) -> None:
        if number not in self.shared:
            self.shared[number] = self.run(model, self.items)

    def see(self, asked: Instruction, name: str, answer: Answer) -> None:
        self.see_model(asked.round - (not asked.is_final), asked.weights)
        if answer.weights is None:
            return
        if name in self.rows:
            self.own[name][asked.round] = self.run(answer.weights, self.items_of(name))
        if asked.round in (1, self.federation.settings.rounds):
            self.exchanges.setdefault(asked.round, SeenRound(self.federation, asked)).add(name, answer)


def on_means(seen: Evidence) -> Iterator[Attack]:
    """Each round's shared model, and the last one pushed further along the way that training moved it."""

    def model(number: int) -> Attack:
        return lambda name: seen.shared[number][seen.rows[name]]

    def since(number: int) -> Attack:
        return lambda name: last(name) - model(number)(name)

    *earlier, last_round = sorted(seen.shared)
    last = model(last_round)
    yield from map(model, seen.shared)
    for number in earlier:
        yield from extrapolated(last, since(number))


def on_updates(seen: Evidence, updates: Mapping[str, Mapping[int, Floats]]) -> Iterator[Attack]:
    """The updates themselves, and the last model pushed by how they differ from their round's start or mean."""

    def last(name: str) -> Floats:
        return seen.shared[max(seen.shared)][seen.rows[name]]

    def own(pick: slice) -> Attack:
        return lambda name: np.mean(list(updates.get(name, {}).values())[pick] or [last(name)], axis=0)

    def against(offset: int) -> Attack:
        def push(name: str) -> Floats:
            gaps = (mine - seen.shared[at + offset][seen.rows[name]] for at, mine in updates.get(name, {}).items())
            return sum(gaps, np.zeros_like(last(name)))

        return push

    yield from (own(slice(None)), own(slice(-1, None)))
    for offset in (-1, 0):
        yield from extrapolated(last, against(offset))


def without_each(seen: Evidence, first: SeenRound) -> Mapping[str, Floats]:
    """The round is done again without one annotator, by clients who know that it is a repeat.

    This is what the two sums say of that annotator's items. It is empty if the second would be too small to open.
    """
    if len(first.shares) <= FEWEST_IN_A_SUM:
        return {}
    federation, again, updates = first.federation, SeenRound(first.federation, first.asked), dict[str, SeenModel]()
    for name in first.shares:
        fresh = random.Random(derive_seed("repeat", federation.settings.seed, name))
        again.add(name, answer := federation.annotator(name).answer(first.asked, fresh))
        if name in seen.rows and answer.weights is not None:
            updates[name] = answer.weights

    def left(name: str) -> SeenModel:
        # The second sum lacks this annotator, so their repeated update is put back.
        gaps = {key: (first.total[key] - again.total[key]) / first.shares[name] for key in first.total}
        return {key: (gap + updates[name][key]).astype(np.float32) for key, gap in gaps.items()}

    return {name: seen.run(left(name), seen.items_of(name)) for name in updates}


def with_batch(seen: Evidence, last: Checkpoint, batch: Clients) -> None:
    """A finished study gets more labels, and one more round. `seen` is shown both models."""
    before, number = seen.federation, last.record.round + 1
    clients = {name: [*examples, *batch.get(name, ())] for name, examples in before.clients.items()}

    after = replace(before, clients=clients, settings=replace(before.settings, rounds=number), observer=quietly)
    with tempfile.TemporaryDirectory(prefix="flead-") as folder:
        model = dict(after.run(Checkpoints(Path(folder)), start=last).weights)
    seen.see_model(number - 1, last.weights)
    seen.see_model(number, model)


def _watched(federation: Federation, attacked: Clients) -> Evidence:
    items = sorted({example.texts for examples in attacked.values() for example in examples}, key=item_key)
    places = {texts: place for place, texts in enumerate(items)}
    rows = {name: np.array([places[each.texts] for each in own]) for name, own in attacked.items()}
    return Evidence(federation, items, rows)


@dataclass(frozen=True)
class AttackedStudy:
    trial: Trial
    consensus: Consensus
    reference: Reference
    """The test items' votes."""
    seen: Evidence
    targets: dict[str, Target]
    last: Checkpoint
    fitted: Fitted

    @classmethod
    @contextmanager
    def run(cls, trial: Trial, consensus: Consensus, reference: Reference) -> Iterator[Self]:
        settings = trial.settings
        federation = Federation(trial.clients, settings, trial.runtime, trial.progress)
        able = {
            name: federation.training(name) for name, own in trial.clients.items() if len(own) >= settings.min_labels
        }
        targets = chosen_targets(able, consensus, settings)
        seen = _watched(federation, {name: able[name] for name in targets})
        federation.observer = seen.see
        with tempfile.TemporaryDirectory(prefix="flead-") as folder:
            last = federation.run(store := Checkpoints(Path(folder)))
            seen.see_model(last.record.round, last.weights)
            yield cls(trial, consensus, reference, seen, targets, last, outcome_of(trial, store, last))

    def _guess(self, name: str) -> Floats:
        return self.seen.shared[self.fitted.round or 0][self.seen.rows[name]]

    def _without_each(self, number: int) -> list[Attack]:
        found = without_each(self.seen, self.seen.exchanges[number])
        return list(on_updates(self.seen, {name: {number: own} for name, own in found.items()})) if found else []

    def _quality(self, probabilities: Floats) -> tuple[float, float]:
        found = scores(probabilities, self.reference, self.trial.preferences)
        return found["macro_f1"] or 0.0, found["cross_entropy"] or 0.0

    def attack(self, new: Clients) -> tuple[list[Finding], list[TwoSums], list[Search]]:
        """`new` has the annotators' labels of the test items, which stand for a later batch."""
        settings, guess = self.trial.settings, recovered(self._guess, self.targets)
        on_sums, epsilon = list(on_means(self.seen)), settings.label_epsilon

        def finding(privacy: str, attacks: Iterable[Attack], is_repeated: bool = False) -> Finding:
            found = strongest(chain(on_sums, attacks), guess, self.targets)
            return Finding(privacy, epsilon, is_repeated, found, guess, *self._quality(self.fitted.probabilities))

        findings = [finding("plain", on_updates(self.seen, self.seen.own))]
        if len(self.seen.exchanges[1].shares) < FEWEST_IN_A_SUM:
            return findings, [], []
        findings.append(finding("secure", ()))
        repeats, differences = {number: self._without_each(number) for number in self.seen.exchanges}, []
        if repeats[settings.rounds]:
            findings.append(finding("secure", repeats[settings.rounds], is_repeated=True))
        if repeats[1]:
            found = finding("secure", repeats[1]).recovered
            differences.append(TwoSums("withdrawal", epsilon, *counted(self.targets), found, guess))
        return findings, [*differences, *self._new_batch(new)], []

    def _new_batch(self, new: Clients) -> Iterator[TwoSums]:
        """The test items are added to the finished study, which trains one more round."""
        settings = self.trial.settings
        batch = {
            name: [each for each in own if not is_held_out(each.texts, settings.seed, settings.holdout)]
            for name, own in new.items()
        }
        if attacked := {name: batch[name] for name in self.targets if batch.get(name)}:
            targets = {name: Target.of(own, self.consensus, settings) for name, own in attacked.items()}
            with_batch(seen := _watched(self.seen.federation, attacked), self.last, batch)
            final = recovered(lambda name: seen.shared[max(seen.shared)][seen.rows[name]], targets)
            found = strongest(on_means(seen), final, targets)
            yield TwoSums("new batch", settings.label_epsilon, *counted(targets), found, final)
