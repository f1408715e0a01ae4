"""One annotator's work in a round: scoring the shared weights, and training them (equation 2 of the FLEAD paper).

Each function takes the `network` with the shared weights loaded, the annotator's `examples`, and the study's
`objective`. `private_rng` is unknown to the server. It is for a secure round that runs again, as after a withdrawal: if
the others' updates repeated exactly, the difference between the two sums would be the update of whoever left.
"""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from flead_common.items.annotations import Example, Texts, item_key
from flead_common.learning.fitting import fit, logits_of
from flead_common.learning.network import Network, Progress, quietly
from flead_common.learning.objectives import Objective
from flead_common.learning.starts import fit_head, start_at_frequencies
from flead_common.one_visit.fit import LabelModel
from flead_common.scoring.sums import Sums
from flead_common.study.training_config import TrainingConfig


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
    """The model's scores on held-out `examples`. `preferences` and `bounds` are those of `Objective.sums`."""
    if not examples:
        return Sums()
    items, targets = _in_order(examples, objective)
    return objective.sums(logits_of(network, items, progress), targets, preferences, bounds)


def start(
    network: Network,
    examples: Sequence[Example],
    objective: Objective,
    progress: Progress = quietly,
    private_rng: random.Random | None = None,
) -> None:
    """Under `start: frequencies`, set the head's bias to the label frequencies, before the first round's training.

    With `private_rng`, each frequency is moved by about its sampling error. Exact ones would cancel between two sums,
    and leave those of an annotator who is in only one.
    """
    items, targets = _in_order(examples, objective)
    frequencies = objective.frequencies(objective.soft_labels(targets))
    wanted = objective.logits(frequencies)
    if private_rng:
        wanted = (
            wanted + wanted.new_tensor([private_rng.gauss() for _ in wanted]) / (len(items) * frequencies + 1).sqrt()
        )
    start_at_frequencies(network, items, wanted, progress)


def start_linear(
    network: Network,
    examples: Sequence[Example],
    objective: Objective,
    model: LabelModel,
    progress: Progress = quietly,
    private_rng: random.Random | None = None,
) -> None:
    """Under `start: linear`, fit the head as `model` in place of round 1. `private_rng` weights items at random."""
    items, targets = _in_order(examples, objective)
    counts = np.array([private_rng.uniform(0, 2) for _ in items]) if private_rng else None
    fit_head(network, items, objective.soft_labels(targets).numpy(), model, counts, progress)


def train(
    network: Network,
    examples: Sequence[Example],
    objective: Objective,
    training_config: TrainingConfig,
    seed: int,
    progress: Progress = quietly,
    private_rng: random.Random | None = None,
) -> None:
    """Train for one round. The result depends only on the starting weights and the arguments.

    With `private_rng`, it is unlike any earlier one. A new seed only reorders the batches, so a file of one or two
    batches would give the same update as before. Each item therefore gets a random weight, which is 1 on average.
    """
    items, targets = _in_order(examples, objective)
    targets = targets.to(network.model.device)
    if private_rng:
        seed = private_rng.getrandbits(63)
        # Adam cancels the weight of a lone item, so a random learning rate keeps that update from repeating.
        training_config = replace(training_config, learning_rate=training_config.rate * private_rng.uniform(0.75, 1.25))

    def loss(logits: Tensor, rows: Tensor) -> Tensor:
        each = objective.training_losses(logits, targets[rows])
        return each * each.new_tensor([private_rng.uniform(0, 2) for _ in range(len(each))]) if private_rng else each

    fit(network, items, loss, training_config, seed, progress)
