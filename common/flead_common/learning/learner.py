"""One annotator's work in a round: scoring the shared weights, and training them (equation 2 of the FLEAD paper)."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from flead_common.items.annotations import Example, Texts, item_key
from flead_common.learning.fitting import Progress, fit, logits_of, quietly
from flead_common.learning.network import Network
from flead_common.learning.objectives.objective import Objective
from flead_common.learning.starts import fit_head, start_at_frequencies
from flead_common.one_visit.fit import LabelModel
from flead_common.scoring.sums import Sums
from flead_common.study.training_config import TrainingConfig

__all__ = ["Progress", "score", "start", "start_linear", "train"]


def _in_order(examples: Sequence[Example], objective: Objective) -> tuple[list[Texts], Tensor]:
    """Items and targets, in an order that does not depend on the order of a file's rows."""
    ordered = sorted(examples, key=lambda example: (item_key(example.texts), example.label))
    return [example.texts for example in ordered], objective.targets([example.label for example in ordered])


def score(
    network: Network,
    examples: Sequence[Example],
    objective: Objective,
    progress: Progress = quietly,
    preferences: Sequence[float] = (),
    bounds: Sequence[float] = (),
) -> Sums:
    if not examples:
        return Sums()
    items, targets = _in_order(examples, objective)
    return objective.sums(logits_of(network, items, progress), targets, preferences, bounds)


def start(
    network: Network,
    examples: Sequence[Example],
    objective: Objective,
    progress: Progress = quietly,
    fresh: random.Random | None = None,
) -> None:
    """Before the first round's training, under `start: frequencies`.

    With `fresh`, each frequency is moved by about its sampling error. Exact ones would cancel between two sums, and
    leave those of an annotator who is in only one.
    """
    items, targets = _in_order(examples, objective)
    frequencies = objective.frequencies(objective.shares(targets))
    wanted = objective.logits(frequencies)
    if fresh:
        wanted = wanted + wanted.new_tensor([fresh.gauss() for _ in wanted]) / (len(items) * frequencies + 1).sqrt()
    start_at_frequencies(network, items, wanted, progress)


def start_linear(
    network: Network,
    examples: Sequence[Example],
    objective: Objective,
    model: LabelModel,
    progress: Progress = quietly,
    fresh: random.Random | None = None,
) -> None:
    """The first round's work under `start: linear`. With `fresh`, each item counts by a random amount."""
    items, targets = _in_order(examples, objective)
    counts = np.array([fresh.uniform(0, 2) for _ in items]) if fresh else None
    fit_head(network, items, objective.shares(targets).numpy(), model, counts, progress)


def train(
    network: Network,
    examples: Sequence[Example],
    objective: Objective,
    training_config: TrainingConfig,
    seed: int,
    progress: Progress = quietly,
    fresh: random.Random | None = None,
) -> None:
    """Move the network's weights. The result depends on nothing but them and the arguments.

    With `fresh`, it is unlike any earlier one. A new seed only reorders the batches, so a file of one or two batches
    would give the same update as before. Each item therefore counts by a random amount, which is 1 on average.
    """
    items, targets = _in_order(examples, objective)
    targets = targets.to(network.model.device)
    if fresh:
        # Adam undoes the weight of a lone item, and the rate then keeps its update from repeating.
        seed, training_config = (
            fresh.getrandbits(63),
            replace(training_config, learning_rate=training_config.rate * fresh.uniform(0.75, 1.25)),
        )

    def loss(logits: Tensor, rows: Tensor) -> Tensor:
        each = objective.training_losses(logits, targets[rows])
        return each * each.new_tensor([fresh.uniform(0, 2) for _ in range(len(each))]) if fresh else each

    fit(network, items, loss, training_config, seed, progress)
