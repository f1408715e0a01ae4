"""Skipping work on tokens that nothing reads.

Most heads read only the first token, so most of the top layer's dense maps are wasted on the others. Which maps those
are is found from the gradient, so no architecture has to be named.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from flead_common.learning.tuning import encoder_layers


def dense_maps(module: nn.Module) -> Iterator[nn.Module]:
    """Linear layers, each taken whole with the adapter that wraps it."""
    for child in module.children():
        if isinstance(getattr(child, "base_layer", child), nn.Linear):
            yield child
        else:
            yield from dense_maps(child)


def read_at_first_token(model: nn.Module, sample: Mapping[str, Tensor]) -> list[nn.Module]:
    """The top layer's dense maps whose output reaches the logits through the first token alone."""
    outputs: dict[nn.Module, list[Tensor]] = {}
    with ExitStack() as hooks:
        for top in encoder_layers(model)[-1:]:
            for dense in dense_maps(top):
                keep = dense.register_forward_hook(lambda module, _, out: outputs.setdefault(module, []).append(out))
                hooks.enter_context(keep)
        logits = model(**sample).logits
    once = {
        dense: out
        for dense, (out, *again) in outputs.items()
        if not again and out.requires_grad and out.shape[:-1] == sample["input_ids"].shape
    }
    if not once:
        return []
    gradients = torch.autograd.grad(logits.square().sum(), list(once.values()), materialize_grads=True)
    return [dense for dense, slope in zip(once, gradients, strict=True) if slope[:, 0].any() and not slope[:, 1:].any()]


@contextmanager
def first_token_only(maps: Sequence[nn.Module], length: int) -> Iterator[None]:
    """Run `maps` on the first of `length` tokens, and let its result stand in for the others'."""

    def narrow(_: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return (args[0][:, :1], *args[1:])

    with ExitStack() as hooks:
        for dense in maps:
            hooks.enter_context(dense.register_forward_pre_hook(narrow))
            hooks.enter_context(dense.register_forward_hook(lambda _, __, out: out.expand(-1, length, -1)))
        yield
