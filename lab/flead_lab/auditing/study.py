"""One simulated study, and every attack on it."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from flead_common.items.annotations import Example, Texts, item_key
from flead_common.seeds import derive_seed, is_held_out
from flead_common.study.label_sets import indicators
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_common.study.tasks import MULTI_LABEL
from flead_lab.auditing.attacks import Attack, Target, counted, on_means, on_solutions, on_updates, recovered, strongest
from flead_lab.auditing.differences import with_batch, without_each
from flead_lab.auditing.evidence import Evidence, SeenModel
from flead_lab.auditing.findings import Finding, TwoSums
from flead_lab.auditing.solving import SeenSum, Solver
from flead_lab.evaluation.metrics import Reference, scores
from flead_lab.evaluation.results import Floats
from flead_lab.methods.flead import outcome_of
from flead_lab.methods.trial import Fitted, Trial
from flead_lab.simulation.federation import Clients, Federation
from flead_lab.simulation.settings import fewest_labels
from flead_server.storage.checkpoints import Checkpoint, Checkpoints

MOST_ATTACKED = 20
BATCH, MOST_BATCHES = 20, 10
Consensus = Mapping[bytes, int | list[int]]
"""Each item's gold label or majority, by its key."""


def _watched(federation: Federation, attacked: Clients, consensus: Consensus) -> tuple[Evidence, dict[str, Target]]:
    items = sorted({example.texts for examples in attacked.values() for example in examples}, key=item_key)
    places, labels = {texts: place for place, texts in enumerate(items)}, federation.settings.labels

    def target(examples: Sequence[Example]) -> Target:
        given = [each.label for each in examples]
        own = indicators(given, labels) if federation.settings.task == MULTI_LABEL else list(map(labels.index, given))
        return Target(np.array(own, np.int64), np.array([consensus[item_key(each.texts)] for each in examples]))

    rows = {name: np.array([places[each.texts] for each in own]) for name, own in attacked.items() if own}
    return Evidence(federation, items, rows), {name: target(attacked[name]) for name in rows}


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
    model: SeenModel
    """That of the exported round."""

    @classmethod
    @contextmanager
    def run(cls, trial: Trial, consensus: Consensus, reference: Reference) -> Iterator[Self]:
        settings = trial.settings
        federation = Federation(trial.clients, settings, trial.runtime, trial.progress)
        able = [name for name in trial.clients if len(trial.clients[name]) >= fewest_labels(settings)]
        names = sorted(able, key=lambda name: derive_seed("audit", settings.seed, name))[:MOST_ATTACKED]
        seen, targets = _watched(federation, {name: federation.training(name) for name in names}, consensus)
        federation.observer = seen.see
        with tempfile.TemporaryDirectory(prefix="flead-") as folder:
            last = federation.run(store := Checkpoints(Path(folder)))
            seen.see_model(last.record.round, last.weights)
            fitted = outcome_of(trial, store, last)
            assert fitted.round is not None
            yield cls(trial, consensus, reference, seen, targets, last, fitted, store.open(fitted.round).weights)

    def _guess(self, name: str) -> Floats:
        return self.seen.shared[self.fitted.round or 0][self.seen.rows[name]]

    def _solved(self, *, is_plain: bool) -> Iterator[Attack]:
        if (first := self.seen.exchanges[1]).item_sums:
            solver = Solver.of(self.seen, first, self.model)
            sums = [[name] for name in first.shares if name in self.targets] if is_plain else [list(first.shares)]
            found = {name: own for members in sums for name, own in solver.guesses(SeenSum(first, members)).items()}
            yield from on_solutions(self._guess, found)

    def _without_each(self, number: int) -> list[Attack]:
        exchange = self.seen.exchanges[number]
        if not (found := without_each(self.seen, exchange, self.model)):
            return []
        if exchange.item_sums:
            return list(on_solutions(self._guess, found))
        return list(on_updates(self.seen, {name: {number: own} for name, own in found.items()}))

    def _quality(self, probabilities: Floats) -> tuple[float, float]:
        found = scores(probabilities, self.reference, self.trial.preferences)
        return found["macro_f1"] or 0.0, found["cross_entropy"] or 0.0

    def attack(self, new: Clients) -> tuple[list[Finding], list[TwoSums]]:
        """`new` has the annotators' labels of the test items, which stand for a later batch."""
        settings, guess = self.trial.settings, recovered(self._guess, self.targets)
        on_sums, epsilon = [*on_means(self.seen), *self._solved(is_plain=False)], settings.label_epsilon

        def finding(privacy: str, attacks: Iterable[Attack], is_repeated: bool = False) -> Finding:
            found = strongest(chain(on_sums, attacks), guess, self.targets)
            return Finding(privacy, epsilon, is_repeated, found, guess, *self._quality(self.fitted.probabilities))

        findings = [finding("plain", chain(on_updates(self.seen, self.seen.own), self._solved(is_plain=True)))]
        if len(self.seen.exchanges[1].shares) < FEWEST_IN_A_SUM:
            return findings, []
        findings.append(finding("secure", ()))
        repeats, differences = {number: self._without_each(number) for number in self.seen.exchanges}, []
        if repeats[settings.rounds] and not settings.one_visit:
            findings.append(finding("secure", repeats[settings.rounds], is_repeated=True))
        if repeats[1]:
            found = finding("secure", repeats[1]).recovered
            differences.append(TwoSums("withdrawal", epsilon, *counted(self.targets), found, guess))
        return findings, [*differences, *self._new_batches(new)]

    def _batches(self) -> list[set[Texts]]:
        """A small batch is the easiest to solve. Trained rounds cancel at no size, and each takes long."""
        items, settings = sorted(set(self.trial.test), key=item_key), self.trial.settings
        items = [texts for texts in items if not is_held_out(texts, settings.seed, settings.holdout)]
        if settings.tuning != "linear":
            return [set(items)]
        return [set(items[start : start + BATCH]) for start in range(0, len(items), BATCH)][:MOST_BATCHES]

    def _new_batches(self, new: Clients) -> Iterator[TwoSums]:
        """Each batch is added to the finished study alone. An annotator is a separate target in each."""
        before, targets = self.seen.exchanges[self.last.record.round], dict[str, Target]()
        guesses, tried, tested = dict[str, Floats](), dict[int, dict[str, Floats]](), list[tuple[set[Texts], Floats]]()
        for at, items in enumerate(self._batches()):
            batch = {name: [each for each in own if each.texts in items] for name, own in new.items()}
            seen, own = _watched(
                self.seen.federation, {name: batch.get(name, []) for name in self.targets}, self.consensus
            )
            if not own:
                continue
            model = with_batch(seen, self.last, batch)
            ((number, after),) = seen.exchanges.items()
            guess = {name: seen.shared[number][rows] for name, rows in seen.rows.items()}
            attacks = list(on_means(seen))
            if after.item_sums:
                both = (SeenSum(after, after.shares), SeenSum(before, [n for n in before.shares if n in after.shares]))
                attacks += on_solutions(guess.__getitem__, Solver.of(seen, after, model).guesses(*both))
                tested.append((items, np.exp(seen.run(model, self.trial.test))))
            for name, target in own.items():
                targets[f"{at} {name}"], guesses[f"{at} {name}"] = target, guess[name]
                for kind, attack in enumerate(attacks):
                    tried.setdefault(kind, {})[f"{at} {name}"] = attack(name)
        if targets:
            final = recovered(guesses.__getitem__, targets)
            found = strongest((each.__getitem__ for each in tried.values()), final, targets)
            cost = self._quality(self._unseen(tested)) if len(tested) > 1 else ()
            yield TwoSums("new batch", self.trial.settings.label_epsilon, *counted(targets), found, final, *cost)

    def _unseen(self, tested: Sequence[tuple[set[Texts], Floats]]) -> Floats:
        """Each test item's probabilities, from each of the models in turn, but never one that was trained on it."""
        rows = []
        for at, texts in enumerate(self.trial.test):
            others = [probabilities for items, probabilities in tested if texts not in items]
            rows.append(others[at % len(others)][at])
        return np.array(rows)
