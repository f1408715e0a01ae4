"""Attacks on a one-visit study. Each is also made on exact uploads, as a control in which it should succeed."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.special import log_softmax

from flead_common.items.annotations import Example, item_key
from flead_common.one_visit.features import Vectors
from flead_common.one_visit.solver import Head, NoisedSum
from flead_common.one_visit.sums import BOUND
from flead_common.seeds import derive_seed
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_lab.auditing.attacks import Consensus, Guess, Targets, quality, reconstruct_votes
from flead_lab.auditing.findings import NEAR_A_COUNT, Finding, Recovered, Search, TwoSums
from flead_lab.evaluation.label_types import Floats
from flead_lab.evaluation.metrics import Flags, Reference
from flead_lab.methods.trial import Trial
from flead_lab.simulation.federation import Clients, Federation
from flead_lab.simulation.one_visit import Answers, SimulatedVisit

_UNSURE = 0.01
"""Pooled files have no "unsure" answers, so one search replaces this share of the labels by them."""
_BATCH, _MOST_BATCHES = 20, 10


@dataclass(frozen=True)
class _Sums:
    """Reconstructs answers from sums, as a server that knows who answered which item and has a model as its prior."""

    visit: SimulatedVisit
    answers: Mapping[str, Answers]
    attacked: Sequence[str]
    prior: Floats
    """A log-probability for each answer to each item."""
    codes: Floats
    """The row of Y that each of those answers makes."""

    @property
    def guess(self) -> Guess:
        """The model's guess at the answers of the attacked annotators, one after another."""
        return np.concatenate([self.prior[self.answers[name].items] for name in self.attacked])

    def solve(self, seen: NoisedSum, senders: Iterable[str]) -> Guess:
        """Reconstruct the answers of `senders` from their sum, `seen`, and return those of the attacked."""
        rows, layout = {name: self.answers[name].items for name in senders}, self.visit.layout
        items, used = np.concatenate(list(rows.values())), self.codes.reshape(-1, layout.shape[1]).any(axis=0)
        queries, total = self.visit.queries[items] / BOUND, layout.split(seen.total)[0][:, used]
        found = reconstruct_votes(queries, total, self.prior[items], self.codes[..., used], seen.covariance(layout))
        by_sender = dict(zip(rows, np.split(found, np.cumsum(list(map(len, rows.values())))[:-1]), strict=True))
        return np.concatenate([by_sender[name] for name in self.attacked if name in by_sender])

    @cached_property
    def from_uploads(self) -> Guess:
        return np.concatenate([self.solve(self.visit.exact([self.answers[name]]), [name]) for name in self.attacked])

    @cached_property
    def from_the_sum(self) -> Guess:
        return self.solve(self.visit.opened(self.answers), self.answers)

    def search(self, sought: str, found: Callable[[Guess], float]) -> Search:
        """Score the guesses by `found`. A server whose attack did worse than the model's guess would use that guess."""
        guess = found(self.guess)
        secure = max(guess, found(self.from_the_sum)) if self.visit.holders else None
        return Search(sought, self.visit.settings.label_epsilon, guess, secure, max(guess, found(self.from_uploads)))


def _share_found(targets: Targets, wanted: Flags, likelihoods: Floats) -> float:
    """The server is told how many of an annotator's items are `wanted`, and names that many by their `likelihoods`."""
    hits = (wanted[own][np.argsort(-likelihoods[own])[: wanted[own].sum()]].sum() for own in targets.rows.values())
    return float(sum(hits) / max(1, wanted.sum()))


def _best(targets: Targets, guess: Guess, *solutions: Guess) -> tuple[Recovered, Recovered]:
    """The strongest attack that moves the model's `guess` towards or past one of the reconstructed `solutions`."""
    return targets.strongest(guess, chain(*(targets.extrapolated(guess, each - guess) for each in solutions)))


class AttackedVisit:
    """Simulates the trial's one-visit study. `reference` has the test items' votes."""

    def __init__(self, trial: Trial, consensus: Consensus, reference: Reference) -> None:
        self.trial, self.consensus, self.reference = trial, consensus, reference
        self.label_type = trial.training.label_type
        self.federation = Federation(trial.clients, trial.settings, trial.runtime, trial.progress)
        self.targets = Targets.among(trial.clients, consensus, trial)
        self.visit, self.answers = self.federation.visit()
        self._test_vectors = self.federation.vectors(trial.test)
        self._opened = self.visit.opened(self.answers)
        self._head = self.visit.solver.solve([self._opened])[0]

    def _predicted(self, head: Head, vectors: Vectors) -> Floats:
        logits = head.logits(vectors)
        return np.asarray(log_softmax(self.label_type.by_choice(logits, no=0 * logits), axis=-1))

    def _quality(self, *heads: Head) -> tuple[float, float]:
        return quality(
            self.trial, self.reference, *(np.exp(self._predicted(each, self._test_vectors)) for each in heads)
        )

    def _on_labels(self, visit: SimulatedVisit, answers: Mapping[str, Answers], head: Head) -> _Sums:
        codes = np.eye(visit.layout.shape[1])[:-1]
        codes = self.label_type.by_choice(codes, no=0 * codes, axis=1)
        attacked = [name for name in self.targets.rows if name in answers]
        return _Sums(visit, answers, attacked, self._predicted(head, visit.vectors), codes)

    def attack(self, new: Clients) -> Iterator[Finding | TwoSums | Search]:
        """Make every attack. `new` has the annotators' labels of the test items, which stand in for later batches."""
        sums, epsilon = self._on_labels(self.visit, self.answers, self._head), self.trial.settings.label_epsilon
        exact = self.visit.solver.solve([self.visit.exact(self.answers.values())])[0]
        yield Finding(
            "plain", epsilon, False, *_best(self.targets, sums.guess, sums.from_uploads), *self._quality(exact)
        )
        yield self._unsure()
        yield from self._rare_label_and_counts(sums)
        if self.visit.holders:
            secure = _best(self.targets, sums.guess, sums.from_the_sum)
            yield Finding("secure", epsilon, False, *secure, *self._quality(self._head))
            if len(self.answers) > FEWEST_IN_A_SUM:
                yield self._withdrawals(sums)
            yield from self._new_batches(new)

    def _unsure(self) -> Search:
        """Replace some labels by "unsure", and look for those items."""
        answers, wanted = dict(self.answers), np.zeros(len(self.targets.labels), bool)
        for name, own in self.targets.rows.items():
            items, labels = self.answers[name]
            draw = np.random.default_rng(derive_seed("unsure", self.trial.settings.seed, name))
            wanted[own] = draw.permutation(len(items)) < math.ceil(_UNSURE * len(items))
            answers[name] = Answers(items, np.where(wanted[own], np.array(None), np.array(labels)).tolist())
        prior = np.tile(np.log([1 - _UNSURE, _UNSURE]), (len(self.visit.vectors), 1))
        codes = np.outer([0, 1], np.eye(self.visit.layout.shape[1])[-1])
        sums = _Sums(self.visit, answers, list(self.targets.rows), prior, codes)
        return sums.search("unsure", lambda guess: _share_found(self.targets, wanted, guess[:, 1]))

    def _rare_label_and_counts(self, sums: _Sums) -> Iterator[Search]:
        targets, by_label = self.targets, self.label_type.by_label
        has = self.label_type.multi_hot(targets.labels, len(self.trial.settings.labels)) == 1
        rarest = int(np.where(has.any(axis=0), has.sum(axis=0), np.inf).argmin())
        yield sums.search("rare label", lambda guess: _share_found(targets, has[:, rarest], by_label(guess)[:, rarest]))

        def counted_nearly(guess: Guess) -> float:
            starts = [own.start for own in targets.rows.values()]
            true, guessed = (np.add.reduceat(each, starts) for each in (1.0 * has, np.exp(by_label(guess))))
            return float((np.abs(guessed.round() - true) <= NEAR_A_COUNT * true).all(axis=1).mean())

        yield sums.search("label counts", counted_nearly)

    def _withdrawals(self, sums: _Sums) -> TwoSums:
        """Attack each annotator's withdrawal. The control has the same noise, on the upload that the model expects."""
        visit, layout, whole, guess = self.visit, self.visit.layout, self._opened, sums.guess
        found, control, heads = guess.copy(), guess.copy(), list[Head]()
        for name, own in self.targets.rows.items():
            upload = visit.exact([self.answers[name]])
            alone = visit.opened_alone([whole], name, upload)
            expected = np.tensordot(np.exp(guess[own]), sums.codes, guess.ndim - 1)
            made_up = (visit.queries[self.answers[name].items].T / BOUND @ expected).ravel() * layout.unit
            noise = replace(
                alone, total=alone.total - upload.total + np.pad(made_up, (0, layout.length - len(made_up)))
            )
            found[own], control[own] = sums.solve(alone, [name]), sums.solve(noise, [name])
            others = (theirs for other, theirs in self.answers.items() if other != name)
            heads.append(visit.solver.solve([visit.without(whole, alone, others)])[0])
        gained, (by_chance, _) = (_best(self.targets, guess, sums.from_the_sum, each) for each in (found, control))
        epsilon = self.trial.settings.label_epsilon
        return TwoSums("withdrawal", epsilon, *self.targets.sizes, *gained, *self._quality(*heads), by_chance)

    def _new_batches(self, new: Clients) -> Iterator[TwoSums]:
        """Attack small batches, which are the easiest to solve. Each is added alone to the finished study."""
        settings, items, earlier = (
            self.trial.settings,
            sorted(set(self.trial.test), key=item_key),
            self.federation.items,
        )
        attacked, guesses = dict[str, list[Example]](), list[tuple[Guess, Guess]]()
        for at, start in enumerate(range(0, len(items), _BATCH)[:_MOST_BATCHES]):
            texts = items[start : start + _BATCH]
            batch = {name: [each for each in own if each.texts in texts] for name, own in new.items()}
            answers = self.federation.answers(batch, [*earlier, *texts])
            if len(answers) < FEWEST_IN_A_SUM or answers.keys().isdisjoint(self.targets.rows):
                continue
            vectors = np.concatenate([self.visit.vectors, self.federation.vectors(texts)])
            visit = SimulatedVisit(settings, vectors, np.split(np.arange(len(vectors)), [len(earlier)]))
            opened = visit.opened(answers, at + 2)
            sums = self._on_labels(visit, answers, visit.solver.solve([self._opened, opened])[0])
            attacked |= {f"{at} {name}": batch[name] for name in sums.attacked}
            guesses.append((sums.guess, sums.solve(opened, answers)))
        if attacked:
            targets = Targets.of(attacked, self.consensus, self.trial)
            yield TwoSums(
                "new batch", settings.label_epsilon, *targets.sizes, *_best(targets, *np.concatenate(guesses, axis=1))
            )
