"""The pieces of local training: mini-batches, the learning-rate schedule, FedProx, SAM and input standardisation."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

_BATCHES_SORTED_TOGETHER = 8
_WARM_UP = 0.15
_SMALLEST_SPREAD = 1e-3
"""Relative to the inputs' size. Items that are all alike have no spread to divide by."""


def shuffled_batches(lengths: Sequence[int], size: int, rng: random.Random) -> list[list[int]]:
    """One epoch's mini-batches, of `size` indices into `lengths`.

    A batch holds items of like length, to save padding. Only a few batches are sorted together, so that their members
    still change from epoch to epoch.
    """
    order = rng.sample(range(len(lengths)), len(lengths))
    span = size * _BATCHES_SORTED_TOGETHER
    batches = []
    for start in range(0, len(order), span):
        group = sorted(order[start : start + span], key=lengths.__getitem__)
        batches += [group[first : first + size] for first in range(0, len(group), size)]
    rng.shuffle(batches)
    return batches


def rate_factor(step: int, steps: int) -> float:
    """What the learning rate is multiplied by at `step` of a round's `steps`: linear warm-up, then linear decay.

    The schedule starts again in each round, so a study that is continued equals one that was planned longer.
    """
    rise = max(1, round(_WARM_UP * steps))
    return min((step + 1) / rise, (steps - step) / (steps - rise + 1))


def proximal_term(weights: Iterable[Tensor], shared: Iterable[Tensor], mu: float) -> Tensor:
    """FedProx's addition to the loss (Li et al. 2020): mu/2 * ||weights - shared||^2."""
    distances = [(weight - start).square().sum() for weight, start in zip(weights, shared, strict=True)]
    return mu / 2 * sum(distances[1:], distances[0])


@contextmanager
def ascent_step(weights: Sequence[nn.Parameter], radius: float) -> Iterator[None]:
    """Sharpness-aware minimisation (Foret et al. 2021): within the block, w is w + radius * g / |g|.

    The gradient g is cleared, so that the one computed in the block takes its place.
    """
    gradients = {weight: weight.grad for weight in weights if weight.grad is not None}
    before = {weight: weight.detach().clone() for weight in gradients}
    scale = radius / torch.nn.utils.get_total_norm(list(gradients.values())).clamp(min=1e-12)
    for weight, gradient in gradients.items():
        weight.detach().add_(gradient * scale)
        weight.grad = None
    try:
        yield
    finally:
        for weight, values in before.items():
            weight.detach().copy_(values)


@contextmanager
def standardised(layer: nn.Linear, inputs: Tensor) -> Iterator[None]:
    """Within the block, train `layer` as if its inputs were standardised by the mean and spread of `inputs`.

    An encoder's pooled vectors differ little from text to text, and how little depends on the encoder, so no one
    learning rate suits them all. With z = (x - mean) / spread, W x + b equals (W * spread) z + (b + W mean). Training
    runs in those terms, and the result is folded back into W and b.
    """
    weight = layer.weight.detach()
    bias = weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach()
    mean = torch.zeros_like(inputs[0]) if layer.bias is None else inputs.mean(0)
    size = inputs.square().mean().sqrt().item() or 1.0
    spread = max((inputs - mean).square().mean().sqrt().item(), _SMALLEST_SPREAD * size)
    bias += weight @ mean
    weight *= spread
    try:
        with layer.register_forward_pre_hook(lambda _, args: ((args[0] - mean) / spread,)):
            yield
    finally:
        weight /= spread
        bias -= weight @ mean
