"""The end of a model: the operations from its head's first dense layer to the logits, found by watching one pass.

Going through a whole `transformers` model, even with every layer skipped, takes longer than a head's own arithmetic.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Operation = Callable[[Tensor], Tensor]


class _Chain(TorchFunctionMode):
    """Follows one value through the functions that take it as their first argument."""

    def __init__(self) -> None:
        super().__init__()
        self.value: Tensor | None = None
        self.steps: list[Operation] = []

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if args and args[0] is self.value and isinstance(result, Tensor):
            rest = args[1:]
            self.steps.append(lambda value: func(value, *rest, **(kwargs or {})))
            self.value = result
        return result


@torch.no_grad()
def tail_after(model: nn.Module, layer: nn.Module, sample: Mapping[str, Tensor]) -> list[Operation] | None:
    """None unless they are one chain. The caller must try them on other inputs, since a branch would go unseen."""
    chain = _Chain()
    with layer.register_forward_hook(lambda _, __, out: setattr(chain, "value", out)), chain:
        logits = model(**sample).logits
    return chain.steps if chain.value is logits else None


@torch.no_grad()
def last_dense(model: nn.Module, sample: Mapping[str, Tensor]) -> nn.Linear | None:
    """The dense layer whose output is the logits, if there is one."""
    outputs: dict[nn.Linear, Tensor] = {}
    with ExitStack() as hooks:
        for part in filter(lambda part: isinstance(part, nn.Linear), model.modules()):
            hooks.enter_context(part.register_forward_hook(lambda layer, _, out: outputs.update({layer: out})))
        logits = model(**sample).logits
    return next((layer for layer, out in reversed(outputs.items()) if torch.equal(out, logits)), None)


@torch.no_grad()
def fold_temperature(model: nn.Module, sample: Mapping[str, Tensor], temperature: float) -> bool:
    """Divide the logits, through the dense layer that gives them. Returns whether there is such a layer."""
    last = last_dense(model, sample)
    for weight in last.parameters() if last else ():
        weight.div_(temperature)
    return last is not None
