"""From how many labels default rounds of `lora` beat a default one visit, on MD-Agreement with a panel of ten.

A study has the training texts with the lowest hashes. Each text's five real votes go to five of the ten, drawn at
random. Both ways of training get the same labels, and are scored on the development file. Rounds have one seed. One
visit has three, which draw its noise. Intervals are 95%, from a paired bootstrap over the scored items. Finished runs
are kept, so it resumes.

python -m benchmarks.crossover [LABELS...]
"""

import random
import sys
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from benchmarks.choosing import SETS
from benchmarks.one_visit import SEEDS, _answers, _vectors
from benchmarks.public_sets import ONE_THREAD, RUNS, as_panel, some
from flead_common.files import replacing
from flead_common.tables import Annotation, Pooled
from flead_lab.evaluation import splits
from flead_lab.evaluation.metrics import Reference, cross_entropy
from flead_lab.evaluation.results import Corpus
from flead_lab.methods.federated import flead
from flead_lab.methods.trial import Trial
from flead_lab.simulation.one_visit import SimulatedVisit
from flead_lab.simulation.runtime import Runtime, quietly
from flead_lab.simulation.settings import settings_for

DATA, PANEL, VOTES, RESAMPLES = SETS["dev-crowd"], 10, 5, 2000
SIZES = (300, 1000, 3000, 6000)


def dealt(pooled: Pooled, labels: int) -> Pooled:
    """So many `labels` of `pooled`, as if a panel had given them."""
    seats = as_panel(some(pooled, labels // VOTES), VOTES)
    votes = [seats.votes(name) for name in seats.annotations]
    panel: dict[str, list[Annotation]] = {f"annotator {number}": [] for number in range(PANEL)}
    for item, each in enumerate(seats.items):
        for name, given in zip(random.Random(each.texts[0]).sample(sorted(panel), VOTES), votes, strict=True):
            panel[name] += [Annotation(item, given[item])] if item in given else []
    return replace(seats, annotations=panel)


def rounds(corpus: Corpus, split: splits.Split, runtime: Runtime) -> np.ndarray:
    settings = settings_for({"tuning": "lora"}, corpus.labels, corpus.texts)
    return flead(Trial.of(corpus, split, settings, runtime, None, quietly)).probabilities


def one_visit(corpus: Corpus, split: splits.Split, runtime: Runtime) -> np.ndarray:
    """The probabilities under each seed."""
    settings = settings_for({"preset": "one-visit", "question": DATA.question}, corpus.labels, corpus.texts)
    vectors, items, found = _vectors(corpus.texts, settings, runtime), np.array(split.training), []
    for seed in range(SEEDS):
        visit = SimulatedVisit(replace(settings, seed=seed), vectors[items])
        head, _ = visit.solver.solve([visit.opened(_answers(corpus, items))])
        found.append(softmax(head.logits(vectors[split.test]), axis=1))
    return np.array(found)


def report(labels: int, runtime: Runtime) -> str:
    training, scored = DATA.files()
    corpus = Corpus.of(panel := dealt(training, labels), scored)
    split, path = splits.given(corpus, len(panel.items))[0], RUNS / f"crossover-{labels}.npz"
    if not path.exists():
        visited, began = one_visit(corpus, split, runtime), time.process_time()
        trained = rounds(corpus, split, runtime)
        with replacing(path) as file:
            np.savez(file, visit=visited, rounds=trained, seconds=time.process_time() - began)
    stored, targets = np.load(path), Reference.of(corpus).targets[split.test]
    visit = np.mean([cross_entropy(each, targets) for each in stored["visit"]], axis=0)
    tuned = cross_entropy(stored["rounds"], targets)
    draws = np.random.default_rng(0).integers(len(targets), size=(RESAMPLES, len(targets)))
    low, high = np.quantile((tuned - visit)[draws].mean(axis=1), [0.025, 0.975])
    return (
        f"{labels:,} labels, cross-entropy on {len(targets):,} items: one visit {visit.mean():.3f}, "
        f"rounds {tuned.mean():.3f}, difference {(tuned - visit).mean():+.3f} [{low:+.3f}, {high:+.3f}]; "
        f"rounds took {stored['seconds']:.0f} CPU seconds"
    )


if __name__ == "__main__":
    RUNS.mkdir(parents=True, exist_ok=True)
    with closing(Runtime(ONE_THREAD)) as shared:
        for size in map(int, sys.argv[1:] or SIZES):
            print(report(size, shared), flush=True)
