"""Running a model from the middle: the frozen layers' cached output is replayed inside the stock `forward`.

The *cut* is the first module that trains: an encoder layer for `lora`, the head's first dense layer for `head`. Its
input is computed once for an item. Later passes skip the layers below, and a hook hands the cut the cached value.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import reduce
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from flead_common.learning.tuning import Batch, encoder_layers, run_until, trace

Operation = Callable[[Tensor], Tensor]


class _Chain(TorchFunctionMode):
    """Records the torch functions that one value passes through as their first argument."""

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
def tail_after(model: nn.Module, layer: nn.Module, sample: Batch) -> list[Operation] | None:
    """The operations from `layer`'s output to the logits in a pass over `sample`, or None unless they are one chain.

    With them a head runs by itself. A whole `transformers` model, even with every layer skipped, takes longer than the
    head's arithmetic. The caller must try them on other inputs, since a branch would go unseen.
    """
    chain = _Chain()
    with layer.register_forward_hook(lambda _, __, out: setattr(chain, "value", out)), chain:
        logits = model(**sample).logits
    return chain.steps if chain.value is logits else None


def _trains(module: nn.Module, *, recurse: bool) -> bool:
    return any(weight.requires_grad for weight in module.parameters(recurse=recurse))


def _pass_through(output: object) -> Callable[..., object]:
    """A `forward` that returns its input, in the form of the real one's `output`."""
    if isinstance(output, tuple):
        return lambda hidden, *_, **__: (hidden, *[None] * (len(output) - 1))
    return lambda hidden, *_, **__: hidden


class Replay:
    """Splits `model` at the cut, which a pass over `sample` finds. Raises ValueError if a weight below it trains."""

    def __init__(self, model: nn.Module, sample: Batch) -> None:
        self._model, layers = model, encoder_layers(model)
        trained = [layer for layer in layers if _trains(layer, recurse=True)]
        trained += [module for module in model.modules() if _trains(module, recurse=False)]
        self.cut, _ = run_until(model, sample, trained)
        _, calls = trace(model, sample, {*layers, self.cut})
        if any(call.args[0].requires_grad for call in calls if call.module is self.cut):
            raise ValueError("A cached value would go stale.")
        below = calls[: [call.module for call in calls].index(self.cut)]
        self.skipped = {call.module: _pass_through(call.output) for call in below}
        """The encoder layers below the cut, and what stands in for each one's `forward`."""
        self.tail = tail_after(model, self.cut, sample) if isinstance(self.cut, nn.Linear) else None

    @property
    def is_head_only(self) -> bool:
        """Whether the head runs by itself, without the rest of the model."""
        return self.tail is not None

    def record(self, item: Batch) -> Tensor:
        """The cut's input for one item. It runs alone and unpadded, so its bits depend on no other item."""
        return run_until(self._model, item, [self.cut])[1][0]

    def logits(self, batch: Batch, recorded: Sequence[Tensor]) -> Tensor:
        """The logits of `batch`, from what `record` gave for its items. A head that runs by itself ignores `batch`."""
        value = nn.utils.rnn.pad_sequence(list(recorded), batch_first=True).float()
        if self.tail is not None:
            return reduce(lambda result, step: step(result), self.tail, cast(Tensor, self.cut(value)))
        with ExitStack() as undo:
            undo.enter_context(self.cut.register_forward_pre_hook(lambda _, args: (value, *args[1:]), prepend=True))
            for layer, forward in self.skipped.items():
                undo.callback(setattr, layer, "forward", layer.forward)
                layer.forward = forward
            return cast(Tensor, self._model(**batch).logits)

    @torch.no_grad()
    def agrees(self, items: Sequence[Batch], batch: Batch) -> bool:
        """Whether it gives the whole model's logits on `batch`, which is made of `items`."""
        recorded, whole = [self.record(item) for item in items], self._model(**batch).logits
        # Where each token has logits, nothing reads those of the padding.
        real = slice(min(map(len, recorded)) if whole.ndim == 3 else None)
        return torch.allclose(self.logits(batch, recorded)[:, real], whole[:, real], rtol=1e-3, atol=1e-4)


def find_replay(model: nn.Module, items: Sequence[Batch], batch: Batch) -> Replay | None:
    """A replay that saves work and gives `model`'s own logits on `batch`, which is made of `items`. Otherwise None."""
    with suppress(RuntimeError, TypeError, ValueError, IndexError, AttributeError):
        replay = Replay(model, items[0])
        if replay.is_head_only and replay.agrees(items, batch):
            return replay
        replay.tail = None
        if replay.skipped and replay.agrees(items, batch):
            return replay
    return None
