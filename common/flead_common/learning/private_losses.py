"""The losses that the privacy settings call for."""

import math
import random

import torch
from torch import Tensor

from flead_common.label_noise import LabelNoise
from flead_common.learning.learner import Losses


def corrected(noise: LabelNoise) -> Losses:
    """Forward correction (Patrini et al., 2017): -log(swap + (keep - swap) * p[label]).

    That is the cross-entropy of the model's prediction after it has gone through the same noise as the labels. Its
    expectation is lowest where the model predicts the true labels, so the model does not learn the noise as doubt.
    """
    floor, scale = math.log(noise.swap), math.log(noise.keep - noise.swap)

    def losses(logits: Tensor, targets: Tensor) -> Tensor:
        log_p = -torch.nn.functional.cross_entropy(logits, targets, reduction="none")
        return -torch.logaddexp(log_p + scale, torch.full_like(log_p, floor))

    return losses


def reweighted(losses: Losses, rng: random.Random) -> Losses:
    """Each item counts by a random amount, which is 1 on average.

    A new seed only reorders the batches, so a file of one or two batches would give the same update as before.
    """

    def weighted(logits: Tensor, targets: Tensor) -> Tensor:
        each = losses(logits, targets)
        return each * each.new_tensor([rng.uniform(0, 2) for _ in range(len(each))])

    return weighted
