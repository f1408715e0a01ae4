"""Skipping the top encoder layer's work on tokens that nothing reads.

Most heads read only the first token, so most of the top layer's dense layers are wasted on the others. The gradient
shows which dense layers those are.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import nn

from flead_common.learning.tuning import Batch, dense_layers, encoder_layers, trace


def read_at_first_token(model: nn.Module, sample: Batch) -> list[nn.Module]:
    """The top layer's dense layers whose output on `sample` reaches the logits through the first token alone."""
    if "input_ids" not in sample:
        return []
    logits, calls = trace(model, sample, dense_layers(encoder_layers(model)[-1:]))
    times = Counter(call.module for call in calls)
    outputs = {
        dense: out
        for dense, _, out in calls
        if times[dense] == 1 and out.requires_grad and out.shape[:-1] == sample["input_ids"].shape
    }
    if not outputs:
        return []
    gradients = torch.autograd.grad(logits.square().sum(), list(outputs.values()), materialize_grads=True)
    return [dense for dense, grad in zip(outputs, gradients, strict=True) if grad[:, 0].any() and not grad[:, 1:].any()]


@contextmanager
def first_token_only(layers: Sequence[nn.Module], length: int) -> Iterator[None]:
    """Within the block, `layers` run on the first of `length` tokens, whose result stands in for the others'."""
    with ExitStack() as hooks:
        for dense in layers:
            hooks.enter_context(dense.register_forward_pre_hook(lambda _, args: (args[0][:, :1], *args[1:])))
            hooks.enter_context(dense.register_forward_hook(lambda _, __, out: out.expand(-1, length, -1)))
        yield
