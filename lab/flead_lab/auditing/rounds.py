"""Attacks on a study of FedAvg rounds, by a server that runs every model it sees on the annotators' items."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from flead_common.averaging.mean import weight_of
from flead_common.items.annotations import Texts, item_key
from flead_common.learning.fitting import logits_of
from flead_common.protocol.messages import Answer, Instruction
from flead_common.seeds import derive_seed, is_held_out
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_common.weights import Float32s as Values
from flead_lab.auditing.attacks import (
    Attack,
    Consensus,
    Target,
    choose_targets,
    count_labels,
    extrapolated,
    quality,
    recovered,
    strongest,
)
from flead_lab.auditing.findings import Finding, Search, TwoSums
from flead_lab.evaluation.label_types import LabelType
from flead_lab.evaluation.metrics import Reference
from flead_lab.evaluation.results import Floats
from flead_lab.methods.federated import evaluate_export
from flead_lab.methods.pooled_training import choice_logits
from flead_lab.methods.trial import Trial
from flead_lab.simulation.federation import Clients, Federation, temporary_checkpoints
from flead_lab.simulation.runtime import quietly
from flead_server.storage.checkpoints import Checkpoint, Checkpoints

SeenModel = Mapping[str, Values]


@dataclass
class SeenRound:
    """A round's updates. Under `secure` the server has only their total."""

    federation: Federation
    asked: Instruction
    weights: dict[str, int] = field(default_factory=dict)
    total: dict[str, Floats] = field(default_factory=dict)
    """The sum of each update times its annotator's weight."""

    def add(self, name: str, answer: Answer) -> None:
        assert answer.weights is not None
        self.weights[name] = weight_of(answer.examples, self.federation.settings.weighting)
        for key, values in answer.weights.items():
            self.total[key] = np.multiply(values, self.weights[name], dtype=np.float64) + self.total.get(key, 0.0)


class Evidence:
    """What the server learns from the models that it sees: their log-probabilities on the `attacked` clients' items.

    `shared` has the global model's after each round, on all `items`, and `rows` says which of those are whose. `own`
    has each annotator's update's, by round, on their own items. `rounds` has the sums of the first and last round.
    """

    def __init__(self, federation: Federation, label_type: LabelType, attacked: Clients) -> None:
        self.federation, self.label_type = federation, label_type
        self.items = sorted({example.texts for examples in attacked.values() for example in examples}, key=item_key)
        places = {texts: place for place, texts in enumerate(self.items)}
        self.rows = {name: np.array([places[each.texts] for each in own]) for name, own in attacked.items()}
        self.shared: dict[int, Floats] = {}
        self.own: dict[str, dict[int, Floats]] = defaultdict(dict)
        self.rounds: dict[int, SeenRound] = {}

    def run(self, model: SeenModel, items: Sequence[Texts]) -> Floats:
        """The log-probabilities of `model` on `items`."""
        network = self.federation.runtime.load(self.federation.settings).network
        network.load(model)
        return np.asarray(choice_logits(logits_of(network, items), self.label_type).log_softmax(-1).numpy())

    def guess(self, number: int) -> Attack:
        """The attack that takes the predictions of the global model after round `number` for the labels."""
        return lambda name: self.shared[number][self.rows[name]]

    def items_of(self, name: str) -> list[Texts]:
        return [self.items[row] for row in self.rows[name]]

    def see_model(self, number: int, model: SeenModel) -> None:
        """Record the global `model` after round `number`."""
        if number not in self.shared:
            self.shared[number] = self.run(model, self.items)

    def see(self, asked: Instruction, name: str, answer: Answer) -> None:
        """The federation's observer: record the model in `asked`, and the update in the `answer` of `name`."""
        self.see_model(asked.round - (not asked.is_final), asked.weights)
        if answer.weights is None:
            return
        if name in self.rows:
            self.own[name][asked.round] = self.run(answer.weights, self.items_of(name))
        if asked.round in (1, self.federation.settings.rounds):
            self.rounds.setdefault(asked.round, SeenRound(self.federation, asked)).add(name, answer)


def attacks_on_global_models(seen: Evidence) -> Iterator[Attack]:
    """Attacks with each round's global model, and with the last one extrapolated along the path of training."""

    def since(number: int) -> Attack:
        return lambda name: last(name) - seen.guess(number)(name)

    *earlier, last_round = sorted(seen.shared)
    last = seen.guess(last_round)
    yield from map(seen.guess, seen.shared)
    for number in earlier:
        yield from extrapolated(last, since(number))


def attacks_on_updates(seen: Evidence, updates: Mapping[str, Mapping[int, Floats]]) -> Iterator[Attack]:
    """Attacks with each annotator's `updates`, and with how those differ from their round's start or mean."""
    last = seen.guess(max(seen.shared))

    def own(pick: slice) -> Attack:
        return lambda name: np.mean(list(updates.get(name, {}).values())[pick] or [last(name)], axis=0)

    def against(offset: int) -> Attack:
        def push(name: str) -> Floats:
            gaps = (mine - seen.guess(at + offset)(name) for at, mine in updates.get(name, {}).items())
            return sum(gaps, np.zeros_like(last(name)))

        return push

    yield from (own(slice(None)), own(slice(-1, None)))
    for offset in (-1, 0):
        yield from extrapolated(last, against(offset))


def without_each(seen: Evidence, first: SeenRound) -> Mapping[str, Floats]:
    """A differencing attack: round `first` runs again without one annotator, with fresh randomness for the others.

    Returns:
        For each attacked annotator, the log-probabilities of the update that the two sums' difference suggests. It is
        empty if the second sum would have too few senders to be opened.
    """
    if len(first.weights) <= FEWEST_IN_A_SUM:
        return {}
    federation, again, updates = first.federation, SeenRound(first.federation, first.asked), dict[str, SeenModel]()
    for name in first.weights:
        fresh = random.Random(derive_seed("repeat", federation.settings.seed, name))
        again.add(name, answer := federation.annotator(name).answer(first.asked, fresh))
        if name in seen.rows and answer.weights is not None:
            updates[name] = answer.weights

    def left(name: str) -> SeenModel:
        # The second sum lacks this annotator, so their repeated update is put back.
        gaps = {key: (first.total[key] - again.total[key]) / first.weights[name] for key in first.total}
        return {key: (gap + updates[name][key]).astype(np.float32) for key, gap in gaps.items()}

    return {name: seen.run(left(name), seen.items_of(name)) for name in updates}


def with_batch(seen: Evidence, last: Checkpoint, batch: Clients) -> None:
    """Add the labels in `batch` to the study that ended at `last`, and run one more round. `seen` gets both models."""
    before, number = seen.federation, last.record.round + 1
    clients = {name: [*examples, *batch.get(name, ())] for name, examples in before.clients.items()}

    after = replace(before, clients=clients, settings=replace(before.settings, rounds=number), observer=quietly)
    with temporary_checkpoints() as store:
        model = dict(after.run(store, start=last).weights)
    seen.see_model(number - 1, last.weights)
    seen.see_model(number, model)


class AttackedStudy:
    """Runs the trial's study of rounds into `store` under observation. `reference` has the test items' votes."""

    def __init__(self, trial: Trial, consensus: Consensus, reference: Reference, store: Checkpoints) -> None:
        self.trial, self.consensus, self.reference = trial, consensus, reference
        federation = Federation(trial.clients, trial.settings, trial.runtime, trial.progress)
        fewest = trial.settings.min_labels
        trained = {name: federation.training(name) for name, own in trial.clients.items() if len(own) >= fewest}
        self.targets = choose_targets(trained, consensus, trial)
        self.seen = Evidence(federation, trial.training.label_type, {name: trained[name] for name in self.targets})
        federation.observer = self.seen.see
        self.last = federation.run(store)
        self.seen.see_model(self.last.record.round, self.last.weights)
        self.fitted = evaluate_export(trial, store, self.last)

    def _without_each(self, number: int) -> list[Attack]:
        found = without_each(self.seen, self.seen.rounds[number])
        return (
            list(attacks_on_updates(self.seen, {name: {number: own} for name, own in found.items()})) if found else []
        )

    def attack(self, new: Clients) -> tuple[list[Finding], list[TwoSums], list[Search]]:
        """Make every attack. `new` has the annotators' labels of the test items, which stand in for a later batch."""
        settings, guess = self.trial.settings, recovered(self.seen.guess(self.fitted.round or 0), self.targets)
        cost = quality(self.trial, self.reference, self.fitted.probabilities)
        on_sums, epsilon = list(attacks_on_global_models(self.seen)), settings.label_epsilon

        def finding(privacy: str, attacks: Iterable[Attack], is_repeated: bool = False) -> Finding:
            found = strongest(chain(on_sums, attacks), guess, self.targets)
            return Finding(privacy, epsilon, is_repeated, found, guess, *cost)

        findings = [finding("plain", attacks_on_updates(self.seen, self.seen.own))]
        if len(self.seen.rounds[1].weights) < FEWEST_IN_A_SUM:
            return findings, [], []
        findings.append(finding("secure", ()))
        repeats, differences = {number: self._without_each(number) for number in self.seen.rounds}, []
        if repeats[settings.rounds]:
            findings.append(finding("secure", repeats[settings.rounds], is_repeated=True))
        if repeats[1]:
            found = finding("secure", repeats[1]).recovered
            differences.append(TwoSums("withdrawal", epsilon, *count_labels(self.targets), found, guess))
        return findings, [*differences, *self._new_batch(new)], []

    def _new_batch(self, new: Clients) -> Iterator[TwoSums]:
        """The test items are added to the finished study, which trains one more round."""
        settings = self.trial.settings
        batch = {
            name: [each for each in own if not is_held_out(each.texts, settings.seed, settings.holdout)]
            for name, own in new.items()
        }
        if attacked := {name: batch[name] for name in self.targets if batch.get(name)}:
            targets = {name: Target.of(own, self.consensus, self.trial) for name, own in attacked.items()}
            with_batch(seen := Evidence(self.seen.federation, self.seen.label_type, attacked), self.last, batch)
            final = recovered(seen.guess(max(seen.shared)), targets)
            found = strongest(attacks_on_global_models(seen), final, targets)
            yield TwoSums("new batch", settings.label_epsilon, *count_labels(targets), found, final)
