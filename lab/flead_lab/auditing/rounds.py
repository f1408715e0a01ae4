"""Attacks on a study of FedAvg rounds, by a server that runs every model it sees on the annotators' items."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from flead_common.averaging.mean import weight_of
from flead_common.items.annotations import Example, Texts, item_key
from flead_common.learning.fitting import logits_of
from flead_common.protocol.messages import Answer, Instruction
from flead_common.seeds import derive_seed, is_held_out
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_common.weights import Float32s as Values
from flead_lab.auditing.attacks import Consensus, Guess, Targets, quality
from flead_lab.auditing.findings import Finding, Recovered, TwoSums
from flead_lab.evaluation.label_types import Floats
from flead_lab.evaluation.metrics import Reference
from flead_lab.methods.federated import evaluate_export
from flead_lab.methods.pooled_training import choice_logits
from flead_lab.methods.trial import Trial
from flead_lab.simulation.federation import Clients, Federation, temporary_checkpoints
from flead_server.storage.checkpoints import Checkpoint

Updates = Mapping[str, Mapping[int, Guess]]
"""For each annotator, the guess at their own labels that their update of each round gives."""


@dataclass
class _RoundSum:
    """The sum of a round's updates, which is all that the server has of them under `secure`."""

    asked: Instruction
    weighting: str
    weights: dict[str, int] = field(default_factory=dict)
    total: dict[str, Floats] = field(default_factory=dict)
    """Of each update times its annotator's weight."""

    def add(self, name: str, answer: Answer) -> None:
        assert answer.weights is not None
        self.weights[name] = weight_of(answer.examples, self.weighting)
        for key, values in answer.weights.items():
            self.total[key] = np.multiply(values, self.weights[name], dtype=np.float64) + self.total.get(key, 0.0)


def _on_global_models(targets: Targets, guesses: Sequence[Guess]) -> Iterator[Guess]:
    """The `guesses` of each round's global model, and the last one extrapolated along the path of training."""
    yield from guesses
    for earlier in guesses[:-1]:
        yield from targets.extrapolated(guesses[-1], guesses[-1] - earlier)


class AttackedStudy:
    """Runs the trial's study of rounds under observation. `reference` has the test items' votes."""

    def __init__(self, trial: Trial, consensus: Consensus, reference: Reference) -> None:
        self.trial, self.consensus, self.reference, settings = trial, consensus, reference, trial.settings
        self.federation = Federation(trial.clients, settings, trial.runtime, trial.progress, self._observe)
        trained = {
            name: [each for each in own if self._is_trained_on(each)]
            for name, own in trial.clients.items()
            if len(own) >= settings.min_labels
        }
        self.targets = Targets.among(trained, consensus, trial)
        self._global: dict[int, Guess] = {}
        self._updates: dict[str, dict[int, Guess]] = defaultdict(dict)
        self._sums: dict[int, _RoundSum] = {}

    def _is_trained_on(self, example: Example) -> bool:
        return not is_held_out(example.texts, self.trial.settings.seed, self.trial.settings.holdout)

    def _guess(self, model: Mapping[str, Values], items: Sequence[Texts]) -> Guess:
        """The log-probabilities of `model` on `items`. One that several annotators labelled is run once."""
        network = self.trial.runtime.load(self.trial.settings).network
        network.load(model)
        places = {texts: at for at, texts in enumerate(sorted(set(items), key=item_key))}
        logits = choice_logits(logits_of(network, list(places)), self.trial.training.label_type)
        return np.asarray(logits.log_softmax(-1).numpy()[[places[texts] for texts in items]])

    def _observe(self, asked: Instruction, name: str, answer: Answer) -> None:
        """Record the global model in `asked`, the update in the `answer` of `name`, and the first and last sums."""
        settings, targets = self.trial.settings, self.targets
        if (number := asked.round - (not asked.is_final)) not in self._global:
            self._global[number] = self._guess(asked.weights, targets.items)
        if answer.weights is not None and name in targets.rows:
            self._updates[name][asked.round] = self._guess(answer.weights, targets.items[targets.rows[name]])
        if answer.weights is not None and asked.round in (1, settings.rounds):
            self._sums.setdefault(asked.round, _RoundSum(asked, settings.weighting)).add(name, answer)

    def _on_updates(self, updates: Updates) -> Iterator[Guess]:
        """Guesses from annotators' `updates`, and from how those differ from their round's start or mean."""
        last = self._global[max(self._global)]
        mean, latest, pushes = last.copy(), last.copy(), np.zeros((2, *last.shape))
        for name, own in updates.items():
            rows = self.targets.rows[name]
            mean[rows], latest[rows] = np.mean(list(own.values()), axis=0), own[max(own)]
            pushes[:, rows] = [sum(own[at] - self._global[at - back][rows] for at in own) for back in (1, 0)]
        return chain((mean, latest), *(self.targets.extrapolated(last, push) for push in pushes))

    def _by_differencing(self, first: _RoundSum) -> Updates:
        """The updates that the server infers if round `first` runs again without one annotator, with fresh randomness.

        There are none if the second sum would have too few senders to be opened.
        """
        if len(first.weights) <= FEWEST_IN_A_SUM:
            return {}
        again, repeated, found = _RoundSum(first.asked, first.weighting), {}, {}
        for name in first.weights:
            fresh = random.Random(derive_seed("repeat", self.trial.settings.seed, name))
            again.add(name, answer := self.federation.annotator(name).answer(first.asked, fresh))
            if name in self.targets.rows and answer.weights is not None:
                repeated[name] = answer.weights
        for name, own in repeated.items():
            # The second sum lacks this annotator, so their repeated update is put back.
            gaps = {key: (first.total[key] - again.total[key]) / first.weights[name] for key in first.total}
            model = {key: (gap + own[key]).astype(np.float32) for key, gap in gaps.items()}
            found[name] = {first.asked.round: self._guess(model, self.targets.items[self.targets.rows[name]])}
        return found

    def attack(self, new: Clients) -> Iterator[Finding | TwoSums]:
        """Make every attack. `new` has the annotators' labels of the test items, which stand in for a later batch."""
        targets, settings, epsilon = self.targets, self.trial.settings, self.trial.settings.label_epsilon
        with temporary_checkpoints() as store:
            last = self.federation.run(store)
            self._global[last.record.round] = self._guess(last.weights, targets.items)
            fitted = evaluate_export(self.trial, store, last)
            cost = quality(self.trial, self.reference, fitted.probabilities)

            def best(updates: Updates) -> tuple[Recovered, Recovered]:
                attacks = _on_global_models(targets, [self._global[at] for at in sorted(self._global)])
                return targets.strongest(self._global[fitted.round or 0], chain(attacks, self._on_updates(updates)))

            yield Finding("plain", epsilon, False, *best(self._updates), *cost)
            if len(self._sums[1].weights) >= FEWEST_IN_A_SUM:
                yield Finding("secure", epsilon, False, *best({}), *cost)
                inferred = {number: self._by_differencing(each) for number, each in self._sums.items()}
                if inferred[settings.rounds]:
                    yield Finding("secure", epsilon, True, *best(inferred[settings.rounds]), *cost)
                if inferred[1]:
                    yield TwoSums("withdrawal", epsilon, *targets.sizes, *best(inferred[1]))
                yield from self._new_batch(new, last)

    def _new_batch(self, new: Clients, last: Checkpoint) -> Iterator[TwoSums]:
        """The `new` labels are added to the study that ended at `last`, which trains one more round."""
        trial, batch = self.trial, {name: list(filter(self._is_trained_on, own)) for name, own in new.items()}
        if attacked := {name: batch[name] for name in self.targets.rows if batch.get(name)}:
            targets = Targets.of(attacked, self.consensus, trial)
            clients = {name: [*examples, *batch.get(name, ())] for name, examples in trial.clients.items()}
            after = Federation(
                clients, replace(trial.settings, rounds=last.record.round + 1), trial.runtime, trial.progress
            )
            with temporary_checkpoints() as store:
                guesses = [self._guess(each.weights, targets.items) for each in (last, after.run(store, start=last))]
            found = targets.strongest(guesses[-1], _on_global_models(targets, guesses))
            yield TwoSums("new batch", trial.settings.label_epsilon, *targets.sizes, *found)
