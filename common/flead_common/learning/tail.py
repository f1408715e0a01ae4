"""The operations between a head's first dense layer and the logits, noted from one pass so that they can run alone.

Going through a whole `transformers` model, even with every layer skipped, takes longer than a head's own arithmetic.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Step = Callable[[Tensor], Tensor]


class _Chain(TorchFunctionMode):
    """Follows one value through the functions that take it as their first argument."""

    def __init__(self) -> None:
        super().__init__()
        self.value: Tensor | None = None
        self.steps: list[Step] = []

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
def tail_after(model: nn.Module, layer: nn.Module, sample: Mapping[str, Tensor]) -> list[Step] | None:
    """None unless they are one chain. The caller must try them on other inputs, since a branch would go unseen."""
    chain = _Chain()
    with layer.register_forward_hook(lambda _, __, out: setattr(chain, "value", out)), chain:
        logits = model(**sample).logits
    return chain.steps if chain.value is logits else None
