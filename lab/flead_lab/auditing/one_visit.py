"""Attacks on a one-visit study. Each is also made on exact uploads, as a control in which it should succeed."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from flead_common.items.annotations import item_key
from flead_common.one_visit.features import Vectors
from flead_common.one_visit.solver import Head, NoisedSum
from flead_common.one_visit.sums import BOUND
from flead_common.seeds import derive_seed
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_lab.auditing.attacks import (
    Consensus,
    Target,
    attacks_on_reconstructions,
    choose_targets,
    count_labels,
    quality,
    reconstruct_votes,
    recovered,
    strongest,
)
from flead_lab.auditing.findings import NEAR_A_COUNT, Finding, Recovered, Search, TwoSums
from flead_lab.evaluation.metrics import Reference
from flead_lab.evaluation.results import Floats, Ints
from flead_lab.methods.trial import Trial
from flead_lab.simulation.federation import Clients, Federation
from flead_lab.simulation.one_visit import Answers, SimulatedVisit

_UNSURE = 0.01
"""Pooled files have no "unsure" answers, so one search replaces this share of the labels by them."""
_BATCH, _MOST_BATCHES = 20, 10
Guesses = Mapping[str, Floats]
"""For each annotator, the log-probability of each answer to each of their items."""


@dataclass(frozen=True)
class _Sums:
    """Reconstructs answers from sums, as a server that knows who answered which item and has a model as its prior."""

    visit: SimulatedVisit
    answers: Mapping[str, Answers]
    attacked: Iterable[str]
    prior: Floats
    """A log-probability for each answer to each item."""
    codes: Floats
    """The row of Y that each of those answers makes."""

    @property
    def guesses(self) -> Guesses:
        return {name: self.prior[self.answers[name].items] for name in self.attacked}

    def solve(self, seen: NoisedSum, senders: Iterable[str]) -> Guesses:
        """Reconstruct the answers of `senders` from their sum, `seen`."""
        rows, layout = {name: self.answers[name].items for name in senders}, self.visit.layout
        items, used = np.concatenate(list(rows.values())), self.codes.reshape(-1, layout.shape[1]).any(axis=0)
        queries, total = self.visit.queries[items] / BOUND, layout.split(seen.total)[0][:, used]
        found = reconstruct_votes(queries, total, self.prior[items], self.codes[..., used], seen.covariance(layout))
        return dict(zip(rows, np.split(found, np.cumsum(list(map(len, rows.values())))[:-1]), strict=True))

    @cached_property
    def from_uploads(self) -> Guesses:
        return {name: self.solve(self.visit.exact([self.answers[name]]), [name])[name] for name in self.attacked}

    @cached_property
    def from_the_sum(self) -> Guesses:
        return self.solve(self.visit.opened(self.answers), self.answers)

    def search(self, sought: str, found: Callable[[Guesses], float]) -> Search:
        """Score the guesses by `found`. A server whose attack did worse than the model's guess would use that guess."""
        guess, is_secure = found(self.guesses), bool(self.visit.holders)
        secure = max(guess, found(self.from_the_sum)) if is_secure else None
        return Search(sought, self.visit.settings.label_epsilon, guess, secure, max(guess, found(self.from_uploads)))


def _share_found(wanted: Mapping[str, Ints], likelihood: Callable[[Floats], Floats]) -> Callable[[Guesses], float]:
    """A scorer: the server is told how many of an annotator's items are `wanted`, and names that many."""

    def found(guesses: Guesses) -> float:
        hits = (own[np.argsort(-likelihood(guesses[name]))[: own.sum()]].sum() for name, own in wanted.items())
        return float(sum(hits) / max(1, sum(own.sum() for own in wanted.values())))

    return found


def _best(targets: Mapping[str, Target], guesses: Guesses, *solutions: Guesses) -> Recovered:
    attacks = (attack for each in solutions for attack in attacks_on_reconstructions(guesses.__getitem__, each))
    return strongest(attacks, recovered(guesses.__getitem__, targets), targets)


class AttackedVisit:
    """Simulates the trial's one-visit study. `reference` has the test items' votes."""

    def __init__(self, trial: Trial, consensus: Consensus, reference: Reference) -> None:
        self.trial, self.consensus, self.reference = trial, consensus, reference
        self.label_type = trial.training.label_type
        self.federation = Federation(trial.clients, trial.settings, trial.runtime, trial.progress)
        self.targets = choose_targets(trial.clients, consensus, trial)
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
        attacked = [name for name in self.targets if name in answers]
        return _Sums(visit, answers, attacked, self._predicted(head, visit.vectors), codes)

    def attack(self, new: Clients) -> tuple[list[Finding], list[TwoSums], list[Search]]:
        """Make every attack. `new` has the annotators' labels of the test items, which stand in for later batches."""
        sums, epsilon = self._on_labels(self.visit, self.answers, self._head), self.trial.settings.label_epsilon
        guess, plain = _best(self.targets, sums.guesses), _best(self.targets, sums.guesses, sums.from_uploads)
        exact = self.visit.solver.solve([self.visit.exact(self.answers.values())])[0]
        findings = [Finding("plain", epsilon, False, plain, guess, *self._quality(exact))]
        searches = [self._unsure(), *self._rare_label_and_counts(sums)]
        if not self.visit.holders:
            return findings, [], searches
        secure = _best(self.targets, sums.guesses, sums.from_the_sum)
        findings.append(Finding("secure", epsilon, False, secure, guess, *self._quality(self._head)))
        return findings, [*self._withdrawals(sums), *self._new_batches(new)], searches

    def _unsure(self) -> Search:
        """Replace some labels by "unsure", and look for those items."""
        answers, wanted = dict(self.answers), dict[str, Ints]()
        for name in self.targets:
            items, labels = self.answers[name]
            draw = np.random.default_rng(derive_seed("unsure", self.trial.settings.seed, name))
            wanted[name] = (draw.permutation(len(items)) < math.ceil(_UNSURE * len(items))).astype(np.int64)
            answers[name] = Answers(items, np.where(wanted[name], np.array(None), np.array(labels)).tolist())
        prior = np.tile(np.log([1 - _UNSURE, _UNSURE]), (len(self.visit.vectors), 1))
        codes = np.outer([0, 1], np.eye(self.visit.layout.shape[1])[-1])
        sums = _Sums(self.visit, answers, self.targets, prior, codes)
        return sums.search("unsure", _share_found(wanted, lambda guess: guess[:, 1]))

    def _rare_label_and_counts(self, sums: _Sums) -> Iterator[Search]:
        by_label, size = self.label_type.by_label, len(self.trial.settings.labels)
        marks = {name: self.label_type.multi_hot(own, size).astype(np.int64) for name, (own, _) in self.targets.items()}
        counts = {name: own.sum(axis=0) for name, own in marks.items()}
        totals = np.sum(list(counts.values()), axis=0)
        rarest = int(np.where(totals > 0, totals, np.inf).argmin())
        wanted = {name: own[:, rarest] for name, own in marks.items()}
        yield sums.search("rare label", _share_found(wanted, lambda guess: by_label(guess)[:, rarest]))

        def counted_nearly(guesses: Guesses) -> float:
            errors = {
                name: np.abs(np.exp(by_label(guesses[name])).sum(axis=0).round() - own) for name, own in counts.items()
            }
            return float(np.mean([(errors[name] <= NEAR_A_COUNT * own).all() for name, own in counts.items()]))

        yield sums.search("label counts", counted_nearly)

    def _withdrawals(self, sums: _Sums) -> Iterator[TwoSums]:
        """Attack each annotator's withdrawal. The control has the same noise, on the upload that the model expects."""
        if len(self.answers) <= FEWEST_IN_A_SUM:
            return
        visit, layout, whole = self.visit, self.visit.layout, self._opened
        found, control, heads = dict[str, Floats](), dict[str, Floats](), list[Head]()
        for name, guess in sums.guesses.items():
            upload = visit.exact([self.answers[name]])
            alone = visit.opened_alone([whole], name, upload)
            expected = np.tensordot(np.exp(guess), sums.codes, guess.ndim - 1)
            made_up = (visit.queries[self.answers[name].items].T / BOUND @ expected).ravel() * layout.unit
            noise = replace(
                alone, total=alone.total - upload.total + np.pad(made_up, (0, layout.length - len(made_up)))
            )
            found |= sums.solve(alone, [name])
            control |= sums.solve(noise, [name])
            others = (own for other, own in self.answers.items() if other != name)
            heads.append(visit.solver.solve([visit.without(whole, alone, others)])[0])
        gained, by_chance = (_best(self.targets, sums.guesses, sums.from_the_sum, each) for each in (found, control))
        sizes, guessed = count_labels(self.targets), _best(self.targets, sums.guesses)
        epsilon = self.trial.settings.label_epsilon
        yield TwoSums("withdrawal", epsilon, *sizes, gained, guessed, *self._quality(*heads), by_chance)

    def _new_batches(self, new: Clients) -> Iterator[TwoSums]:
        """Attack small batches, which are the easiest to solve. Each is added alone to the finished study."""
        settings, items = self.trial.settings, sorted(set(self.trial.test), key=item_key)
        earlier = self.federation.items
        targets, guesses, found = dict[str, Target](), dict[str, Floats](), dict[str, Floats]()
        for at, start in enumerate(range(0, len(items), _BATCH)[:_MOST_BATCHES]):
            texts = items[start : start + _BATCH]
            batch = {name: [each for each in own if each.texts in texts] for name, own in new.items()}
            answers = self.federation.answers(batch, [*earlier, *texts])
            if len(answers) < FEWEST_IN_A_SUM:
                continue
            vectors = np.concatenate([self.visit.vectors, self.federation.vectors(texts)])
            visit = SimulatedVisit(settings, vectors, np.split(np.arange(len(vectors)), [len(earlier)]))
            opened = visit.opened(answers, at + 2)
            sums = self._on_labels(visit, answers, visit.solver.solve([self._opened, opened])[0])
            solutions = sums.solve(opened, answers)
            for name, guess in sums.guesses.items():
                targets[f"{at} {name}"] = Target.of(batch[name], self.consensus, self.trial)
                guesses[f"{at} {name}"], found[f"{at} {name}"] = guess, solutions[name]
        if targets:
            gained, guessed = _best(targets, guesses, found), _best(targets, guesses)
            yield TwoSums("new batch", settings.label_epsilon, *count_labels(targets), gained, guessed)
