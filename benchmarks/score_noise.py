"""What the clip and the key holders' noise on held-out scores hide, and what they cost the choice of a model.

The logits of six rounds are fixed first, on invented data or on development items. Each draw then takes held-out
items from them, with three votes each. The round and temperature that it leads to are scored on all the items.

python -m benchmarks.score_noise [DATA...]
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmarks.defaults import development_data
from benchmarks.public_sets import ONE_THREAD, RUNS
from benchmarks.round_choice import SETTINGS
from flead_common.learning.objectives import objective_of
from flead_common.scoring.calibration import calibration
from flead_common.scoring.noised import estimate_sums, loss_bounds
from flead_common.scoring.quality import Quality, best_round
from flead_common.study.tasks import DEFAULT_TASK, MULTI_LABEL
from flead_lab.evaluation import splits
from flead_lab.evaluation.metrics import Reference, soft_targets
from flead_lab.evaluation.results import Corpus
from flead_lab.methods.pooled_training import Model
from flead_lab.methods.trial import Trial
from flead_lab.simulation.runtime import Runtime, quietly
from flead_lab.simulation.settings import settings_for
from tests.support.vote_recovery import Study, invented_votes, with_noise

DRAWS, SIZES, VOTES, ROUNDS, ATTACKS = 400, (51, 150, 999), 3, 6, 100
INVENTED = {
    "improving": (DEFAULT_TASK, 3, 1000, 0.5),
    "overfitting": (DEFAULT_TASK, 3, 100, 3.0),
    "ten-classes": (DEFAULT_TASK, 10, 1000, 5.0),
    "sets": (MULTI_LABEL, 5, 200, 10.0),
}
"""Task, labels, training items and learning rate."""


class Run(NamedTuple):
    study: Study
    logits: Tensor
    """By round, item and label."""
    shares: Tensor
    """Each label's share of an item's votes."""


def votes_from(shares: Tensor, study: Study) -> Tensor:
    return shares.bernoulli() if study.task == MULTI_LABEL else shares.multinomial(1)[:, 0]


def invented(task: str, classes: int, items: int, rate: float) -> Run:
    """A linear model, trained by gradient descent on votes that another linear model drew."""
    study = Study.of(classes, task)
    objective, features = objective_of(task, study.labels), torch.randn(items + 2000, 30)
    shares = objective.probabilities(features @ torch.randn(30, classes) * 0.3)
    votes, weights, logits = votes_from(shares[:items], study), torch.zeros(30, classes, requires_grad=True), []
    for _ in range(ROUNDS):
        for _ in range(3):
            (slope,) = torch.autograd.grad(objective.losses(features[:items] @ weights, votes).mean(), weights)
            weights = weights - rate * slope
        logits.append((features[items:] @ weights).detach())
    return Run(study, torch.stack(logits), shares[items:])


def developed(name: str) -> Run:
    """The head of the default model, trained as in `round_choice`."""
    if not (kept := RUNS / f"score-noise-{name}.pt").exists():
        corpus = Corpus.of(*(files := development_data(name)))
        split = splits.given(corpus, len(files[0].items))[0]
        settings = settings_for(SETTINGS, corpus.labels, corpus.texts)
        model = Model(trial := Trial.of(corpus, split, settings, Runtime(ONE_THREAD), None, quietly))
        loss, predicted = model.towards(soft_targets(trial.training.counts())), []
        model.restart(trial.training.texts)
        for number in range(1, ROUNDS + 1):
            model.train(trial.training.texts, loss, number)
            predicted.append(model.probabilities(trial.test))
        kept.parent.mkdir(parents=True, exist_ok=True)
        torch.save((torch.tensor(np.log(predicted)), torch.tensor(Reference.of(corpus).at(split.test).targets)), kept)
    logits, shares = torch.load(kept)
    return Run(Study.of(shares.shape[1]), logits, shares)


def one_draw(run: Run, labels: int, rng: np.random.Generator) -> Iterator[tuple[float, ...]]:
    """From exact totals, clipped ones, and those of one and of two holders: the chosen model's cross-entropy, the
    part of it that the temperature added, its round, the error in its reported macro-F1, and if its warning differs.
    """
    study, objective = run.study, objective_of(run.study.task, run.study.labels)
    items = torch.randint(len(run.shares), (labels // VOTES,)).repeat(VOTES)
    votes = votes_from(run.shares[items], study)
    exact, clipped = (
        [objective.sums(each[items], votes, bounds=bounds) for each in run.logits]
        for bounds in ((), loss_bounds(study))
    )
    totals = [each.to_vector(study.counted_classes) for each in clipped]
    noised = ([estimate_sums(with_noise(each, study, holders, rng), study) for each in totals] for holders in (1, 2))
    for scores in (exact, clipped, *noised):
        at = best_round(dict(enumerate(scores, 1)), ROUNDS).round - 1
        temperature = calibration(scores[at]).temperature
        loss = float(objective.losses(run.logits[at] / temperature, run.shares).mean())
        told, true = (Quality.of(at + 1, each[at].for_task(study.task), study.labels) for each in (scores, exact))
        heat = loss - float(objective.losses(run.logits[at] / calibration(exact[at]).temperature, run.shares).mean())
        yield loss, heat, at + 1, abs(told.macro_f1 - true.macro_f1), told.concerns != true.concerns


def with_interval(values: np.ndarray, form: str) -> str:
    return f"{values.mean():{form}} ± {1.96 * values.std(ddof=1) / len(values) ** 0.5:{form.lstrip('+')}}"


def costs(name: str) -> Iterator[str]:
    torch.manual_seed(0)
    run, rng = invented(*INVENTED[name]) if name in INVENTED else developed(name), np.random.default_rng(0)
    for labels in SIZES:
        losses, heats, rounds, errors, warnings = np.transpose([list(one_draw(run, labels, rng)) for _ in range(DRAWS)])
        changes = " | ".join(with_interval(each - losses[0], "+.3f") for each in losses[1:])
        last = f"{with_interval(heats[3], '+.3f')} | {np.mean(rounds[3] == rounds[0]):.0%} | {errors[3].mean():.2f}"
        yield f"| {name} | {labels} | {losses[0].mean():.3f} | {changes} | {last} | {warnings[3].mean():.0%} |"


def attacks() -> Iterator[str]:
    for items in (15, 50):
        found = []
        for seed in range(ATTACKS):
            case, rng = invented_votes(items, seed), np.random.default_rng([seed, 1])
            noised = [case.clipped.with_noise(holders, rng).likeliest_votes() for holders in (1, 2)]
            guesses = np.array([case.guess, case.exact.solved_votes(), *noised]) == case.votes
            found.append((guesses, case.guess != case.votes))
        right, dissent = map(np.array, zip(*found, strict=True))
        cells = (
            f"{with_interval(100 * each.mean(1), '.1f')}% ({each[dissent].mean():.0%})" for each in right.swapaxes(0, 1)
        )
        yield f"| {items} | {' | '.join(cells)} |"


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| Votes | The model's guess | Exact totals | One holder | Two holders |", *attacks(), sep="\n")
    print("\n| Data | Labels | Exact | Clip alone | One holder | Two holders ", end="")
    print("| From the temperature | Same round | Error in macro-F1 | Other warning |")
    for name in sys.argv[1:] or (*INVENTED, "panel", "HS-Brexit"):
        print(*costs(name), sep="\n", flush=True)
