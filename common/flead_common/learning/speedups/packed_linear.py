"""A frozen dense map in a given precision, with its adapter if it has one, as one step: x W' + b + (x A') (scale B)'.

Done layer by layer, the adapter's sum, its scale and the conversions each take a pass over the whole output, and
together cost half as much as the product itself.
"""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor, nn

_USUAL_ROWS = 64


def _product(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    if weight.device.type != "cpu":
        return lambda rows: nn.functional.linear(rows, weight, bias)
    # oneDNN would lay the weight out afresh in each call, which for one short text takes a third of the time.
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _USUAL_ROWS)
    return lambda rows: torch.ops.mkldnn._linear_pointwise(rows, packed, bias, "none", [], "")


class PackedLinear:
    """Stands in for the `forward` of an `nn.Linear`, or of the peft layer that wraps one."""

    def __init__(self, layer: Any, kind: torch.dtype) -> None:
        base = getattr(layer, "base_layer", layer)
        self._adapter, self._kind = None if base is layer else layer, kind
        weight, bias = (None if each is None else each.detach().to(kind) for each in (base.weight, base.bias))
        assert weight is not None
        self.forwards = _product(weight, bias)
        self.backwards = _product(weight.T, None) if self._adapter else None

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2).to(self._kind).contiguous()
        if (layer := self._adapter) is None:
            outputs = self.forwards(rows)
        else:
            (name,) = layer.active_adapters
            down, up = layer.lora_A[name].weight, layer.lora_B[name].weight * layer.scaling[name]
            outputs = cast(Any, _Adapted).apply(rows, self, down.to(self._kind), up.to(self._kind))
        return cast(Tensor, outputs.unflatten(0, inputs.shape[:-1]))


class _Adapted(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, frozen: PackedLinear, down: Tensor, up: Tensor) -> Tensor:
        narrow, ctx.frozen = rows @ down.T, frozen
        ctx.save_for_backward(rows, down, up, narrow)
        return frozen.forwards(rows).addmm_(narrow, up.T)

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, None, Tensor, Tensor]:
        slope, (rows, down, up, narrow) = slopes[0].contiguous(), ctx.saved_tensors
        at_narrow = slope @ up
        at_rows = ctx.frozen.backwards(slope).addmm_(at_narrow, down) if ctx.needs_input_grad[0] else None
        return at_rows, None, at_narrow.T @ rows, (narrow.T @ slope).T
