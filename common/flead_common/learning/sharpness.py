"""Sharpness-aware minimisation (Foret et al. 2021): descend along the gradient at w + radius * g / |g|, not at w."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def uphill(weights: Sequence[nn.Parameter], radius: float) -> Iterator[None]:
    """Move the weights `radius` along their gradient, which is used up, and put them back afterwards."""
    slopes = {weight: weight.grad for weight in weights if weight.grad is not None}
    before = {weight: weight.detach().clone() for weight in slopes}
    scale = radius / torch.nn.utils.get_total_norm(list(slopes.values())).clamp(min=1e-12)
    with torch.no_grad():
        for weight, slope in slopes.items():
            weight.add_(slope * scale)
            weight.grad = None
    try:
        yield
    finally:
        with torch.no_grad():
            for weight, values in before.items():
                weight.copy_(values)
