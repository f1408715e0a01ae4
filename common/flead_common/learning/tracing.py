"""Learning a model's structure by watching a forward pass, so that no architecture has to be named."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

Batch = Mapping[str, Tensor]
"""A model's keyword arguments."""


class Call(NamedTuple):
    """One call of a module, with its positional arguments."""

    module: nn.Module
    args: tuple[Any, ...]
    output: Any


def trace(model: nn.Module, batch: Batch, modules: Iterable[nn.Module]) -> tuple[Tensor, list[Call]]:
    """Run `model` on `batch`. Returns its logits, and each call of one of `modules`, in the order that they ended."""
    calls: list[Call] = []
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(lambda *call: calls.append(Call(*call))))
        return model(**batch).logits, calls


class _Reached(Exception):
    """Ends a forward pass early."""


def run_until(model: nn.Module, batch: Batch, stops: Iterable[nn.Module]) -> tuple[nn.Module, Tensor]:
    """Run `model` on `batch` until it reaches one of `stops`. Returns that module and its input."""
    reached: list[tuple[nn.Module, Tensor]] = []

    def stop(module: nn.Module, args: tuple[Any, ...]) -> None:
        reached.append((module, args[0]))
        raise _Reached

    with ExitStack() as hooks, torch.no_grad(), suppress(_Reached):
        for module in stops:
            hooks.enter_context(module.register_forward_pre_hook(stop))
        model(**batch)
    return reached[0]
