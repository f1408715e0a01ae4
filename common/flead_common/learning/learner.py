"""One annotator's work in a round: scoring the shared weights, and training them (equation 2 of the FLEAD paper)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from flead_common.annotations import Example, Texts, item_key
from flead_common.learning.fitting import Progress, fit, logits_of, quietly
from flead_common.learning.network import Network
from flead_common.scores import LARGEST_LOSS, TEMPERATURES, Sums
from flead_common.settings import Recipe

__all__ = ["Losses", "Progress", "score", "train"]

Losses = Callable[[Tensor, Tensor], Tensor]
"""From logits and the labels' indices to a loss for each item."""


def _in_order(network: Network, examples: Sequence[Example]) -> tuple[list[Texts], Tensor]:
    """Items and targets, in an order that does not depend on the order of a file's rows."""
    ordered = sorted(examples, key=lambda example: (item_key(example.texts), example.label))
    index = {label: number for number, label in enumerate(network.task.labels)}
    targets = torch.tensor([index[example.label] for example in ordered], dtype=torch.long)
    return [example.texts for example in ordered], targets


def score(
    network: Network, examples: Sequence[Example], progress: Progress = quietly, losses: Losses | None = None
) -> Sums:
    if not examples:
        return Sums()
    items, targets = _in_order(network, examples)
    logits = logits_of(network, items, progress)
    each = losses or network.task.losses
    loss, *tempered = (
        each(logits / temperature, targets).nan_to_num(LARGEST_LOSS).double().clamp(0, LARGEST_LOSS).sum().item()
        for temperature in (1.0, *TEMPERATURES)
    )
    return Sums(len(items), int((logits.argmax(-1) == targets).sum()), loss, tuple(tempered))


def train(
    network: Network,
    examples: Sequence[Example],
    recipe: Recipe,
    seed: int,
    progress: Progress = quietly,
    losses: Losses | None = None,
) -> None:
    """Move the network's weights. The result depends on nothing but them and the arguments."""
    items, targets = _in_order(network, examples)
    targets, each = targets.to(network.model.device), losses or network.task.losses
    fit(network, items, lambda logits, rows: each(logits, targets[rows]), recipe, seed, progress)
