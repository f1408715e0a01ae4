"""Whether the texts that the model chooses teach it more than random ones, on MD-Agreement.

Each seed draws a first batch, the annotators of each text and the noise. Every rule then adds a second batch to that
same first one. `dev-crowd` scores the development file, and `crowd` the test file.

python -m benchmarks.next_texts crowd|dev-crowd FIRST MORE SEEDS RULE...
"""

import argparse
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax
from scipy.stats import entropy, ttest_rel

from benchmarks.choosing import SETS
from benchmarks.one_visit import _vectors
from benchmarks.public_sets import ONE_THREAD
from flead_common.one_visit.fit import LabelModel
from flead_common.one_visit.selection import select
from flead_common.one_visit.solver import Head
from flead_common.study.settings import Settings
from flead_lab.evaluation import splits
from flead_lab.evaluation.metrics import Reference, cross_entropy
from flead_lab.evaluation.results import Corpus
from flead_lab.simulation.one_visit import Answers, SimulatedVisit
from flead_lab.simulation.runtime import Runtime
from flead_lab.simulation.settings import labels_of, settings_for

RESAMPLES = 2000


def _by_entropy(model: LabelModel, vectors: np.ndarray, logits: np.ndarray, known: int, count: int) -> np.ndarray:
    return np.argsort(-entropy(model.probabilities(logits[known:]), axis=1))[:count]


RULES: dict[str, Callable[..., np.ndarray]] = {"variance": select, "entropy": _by_entropy}


@dataclass(frozen=True)
class Trial:
    corpus: Corpus
    settings: Settings
    vectors: np.ndarray

    def dealt(self, seed: int) -> "Trial":
        """The trial with `overlap` of each text's real votes, drawn at random."""
        votes = np.random.default_rng([seed, 1]).permutation(self.corpus.votes)
        votes = votes[np.argsort(votes[:, 0], kind="stable")]
        kept = np.arange(len(votes)) - np.searchsorted(votes[:, 0], votes[:, 0]) < self.settings.overlap
        return Trial(replace(self.corpus, votes=votes[kept]), replace(self.settings, seed=seed), self.vectors)

    def fitted(self, *batches: np.ndarray) -> Head:
        """Each batch is a sum with noise of its own. One upload of all its votes gives the same sum as many, sooner."""
        items = np.concatenate(batches)
        places = np.split(np.arange(len(items)), np.cumsum([len(each) for each in batches[:-1]], dtype=int))
        visit = SimulatedVisit(self.settings, self.vectors[items], places)
        place_of = np.full(len(self.vectors), -1)
        place_of[items] = range(len(items))
        votes = self.corpus.votes[place_of[self.corpus.votes[:, 0]] >= 0]
        answers = Answers(place_of[votes[:, 0]], [self.corpus.labels[at] for at in votes[:, 2]])
        sums = [visit.opened({"all": answers.within(batch)}, number) for number, batch in enumerate(places, 1)]
        return visit.solver.solve(sums)[0]

    def heads(self, training: np.ndarray, first: int, more: int, rules: Sequence[str]) -> dict[str, Head]:
        order = np.random.default_rng(self.settings.seed).permutation(training)
        start, rest, vectors = order[:first], order[first:], self.vectors[order]
        head = self.fitted(start)
        given = (LabelModel.of(self.settings), vectors, head.logits(vectors), first, more)
        seconds = {"random": rest[:more]} | {rule: rest[RULES[rule](*given)] for rule in rules}
        return {"first batch": head} | {rule: self.fitted(start, second) for rule, second in seconds.items()}


def measure(name: str, first: int, more: int, seeds: int, rules: Sequence[str]) -> dict[str, np.ndarray]:
    """Each model's cross-entropy against all five votes, with a row for each seed and a column for each scored text."""
    files = SETS[name].files()
    values = {"preset": "one-visit", "question": SETS[name].question}
    settings = settings_for(values, labels_of(files, values), [files[0].items[0].texts])
    corpus = Corpus.of(*files, labels=settings.labels)
    with closing(Runtime(ONE_THREAD)) as runtime:
        trial = Trial(corpus, settings, _vectors(corpus.texts, settings, runtime))
    split = splits.given(corpus, len(files[0].items))[0]
    scored, targets, losses = trial.vectors[split.test], Reference.of(corpus).targets[split.test], {}
    for seed in range(seeds):
        for rule, head in trial.dealt(seed).heads(split.training, first, more, rules).items():
            losses.setdefault(rule, []).append(cross_entropy(softmax(head.logits(scored), axis=1), targets))
    return {rule: np.array(rows) for rule, rows in losses.items()}


def compared(own: np.ndarray, random: np.ndarray) -> str:
    """A paired t-test over seeds, which holds for these scored texts, and a bootstrap that redraws the texts too."""
    test, gaps, rng = ttest_rel(own.mean(axis=1), random.mean(axis=1)), own - random, np.random.default_rng(0)
    seeds, texts = (rng.multinomial(size, np.full(size, 1 / size), RESAMPLES) / size for size in gaps.shape)
    low, high = np.quantile((seeds @ gaps * texts).sum(axis=1), [0.025, 0.975])
    return (
        "{:+.4f} [{:+.4f}, {:+.4f}]".format(gaps.mean(), *test.confidence_interval())
        + f", p = {test.pvalue:.2g}, lower in {(gaps.mean(axis=1) < 0).sum()} of {len(gaps)} seeds"
        + f"; over seeds and texts [{low:+.4f}, {high:+.4f}]"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["crowd", "dev-crowd"])
    for size in ("first", "more", "seeds"):
        parser.add_argument(size, type=int)
    parser.add_argument("rules", nargs="+", choices=list(RULES))
    args = parser.parse_args()
    losses = measure(args.name, args.first, args.more, args.seeds, args.rules)
    for rule, own in losses.items():
        print(
            f"{rule}: {own.mean():.4f}", "" if rule == "random" else f"against random {compared(own, losses['random'])}"
        )


if __name__ == "__main__":
    main()
