"""Running a model from the middle: the frozen part's output is replayed inside the stock `forward`.

The cut is the first module that trains: a layer for `lora`, the head's first dense layer for `head`. What enters it is
computed once for an item. In later passes the layers below are skipped, and a hook hands the cut the stored value.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import reduce
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from flead_common.learning.tuning import encoder_layers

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
    """The end of a model: the operations from its head's first dense layer to the logits, found by watching one pass.

    Going through a whole `transformers` model, even with every layer skipped, takes longer than a head's own
    arithmetic.

    None unless they are one chain. The caller must try them on other inputs, since a branch would go unseen.
    """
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


Inputs = Mapping[str, Tensor]


class _Reached(Exception):
    """Ends a forward pass at the cut."""


def _trains(module: nn.Module, *, recurse: bool) -> bool:
    return any(weight.requires_grad for weight in module.parameters(recurse=recurse))


def run_until(model: nn.Module, inputs: Inputs, stops: Sequence[nn.Module]) -> tuple[nn.Module, Tensor]:
    """The first of `stops` that a forward pass reaches, and what enters it."""
    reached: list[tuple[nn.Module, Tensor]] = []

    def stop(module: nn.Module, args: tuple[Any, ...]) -> None:
        reached.append((module, args[0]))
        raise _Reached

    with ExitStack() as hooks, torch.no_grad(), suppress(_Reached):
        for module in stops:
            hooks.enter_context(module.register_forward_pre_hook(stop))
        model(**inputs)
    return reached[0]


def _pass_through(output: object) -> Callable[..., object]:
    """A `forward` that does nothing, and answers in the shape of the real one's `output`."""
    if isinstance(output, tuple):
        return lambda hidden, *_, **__: (hidden, *[None] * (len(output) - 1))
    return lambda hidden, *_, **__: hidden


class Replay:
    def __init__(self, model: nn.Module, sample: Inputs) -> None:
        self._model = model
        layers = encoder_layers(model)
        trained = [layer for layer in layers if _trains(layer, recurse=True)]
        trained += [module for module in model.modules() if _trains(module, recurse=False)]
        self._skipped: dict[nn.Module, Callable[..., object]] = {}

        def note(layer: nn.Module, _: object, output: object) -> None:
            self._skipped[layer] = _pass_through(output)

        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(note))
            self.cut, entering = run_until(model, sample, trained)
        self.is_pooled = entering.ndim == 2
        """Whether an item's value is one vector, and not one for each token."""
        self.tail = tail_after(model, self.cut, sample) if isinstance(self.cut, nn.Linear) else None

    @property
    def is_direct(self) -> bool:
        """Whether the head runs by itself, without the rest of the model."""
        return self.tail is not None

    @property
    def depth(self) -> int:
        """How many layers a replay skips."""
        return len(self._skipped)

    def record(self, item: Inputs) -> Tensor:
        """What enters the cut for one item. It runs alone and unpadded, so its value depends on no other item."""
        return run_until(self._model, item, [self.cut])[1][0]

    def depends_on_training(self, sample: Inputs) -> bool:
        """Whether a weight that trains lies below the cut, where a stored value would go stale."""
        tracked: list[bool] = []
        with self.cut.register_forward_pre_hook(lambda _, args: tracked.append(args[0].requires_grad)):
            self._model(**sample)
        return any(tracked)

    def logits(self, inputs: Inputs, recorded: Sequence[Tensor]) -> Tensor:
        """A direct or pooled replay leaves the encoder nothing to do, and its `inputs` may be any."""
        value = nn.utils.rnn.pad_sequence(list(recorded), batch_first=True).float()
        if self.tail is not None:
            return reduce(lambda result, step: step(result), self.tail, cast(Tensor, self.cut(value)))
        if self.is_pooled:
            inputs = {key: rows[:1, :1].expand(len(recorded), 1) for key, rows in inputs.items()}
        with ExitStack() as undo:
            undo.enter_context(self.cut.register_forward_pre_hook(lambda _, args: (value, *args[1:]), prepend=True))
            for layer, forward in self._skipped.items():
                undo.callback(setattr, layer, "forward", layer.forward)
                layer.forward = forward
            logits: Tensor = self._model(**inputs).logits
        return logits


@torch.no_grad()
def _agrees(replay: Replay, items: Sequence[Inputs], batch: Inputs, whole: Tensor) -> bool:
    recorded = [replay.record(item) for item in items]
    # Where each token has logits, nothing reads those of the padding.
    real = slice(min(map(len, recorded)) if whole.ndim == 3 else None)
    return torch.allclose(replay.logits(batch, recorded)[:, real], whole[:, real], rtol=1e-3, atol=1e-4)


def find_replay(model: nn.Module, items: Sequence[Inputs], batch: Inputs) -> Replay | None:
    """A replay that gives the model's own logits on `batch`, made of `items`. None where there is no such replay."""
    with suppress(RuntimeError, TypeError, ValueError, IndexError, AttributeError):
        replay, whole = Replay(model, items[0]), model(**batch).logits.detach()
        agrees = _agrees(replay, items, batch, whole)
        if replay.is_direct and not agrees:
            replay.tail = None
            agrees = _agrees(replay, items, batch, whole)
        if (replay.depth or replay.is_direct) and agrees:
            return None if replay.depends_on_training(batch) else replay
    return None
