"""Matrix products in bfloat16 inside the encoder's layers, on hardware that has instructions for them.

The residual stream, the head, and every weight that trains stay in float32, and so do updates and exports.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from flead_common.learning.speedups.first_token import dense_maps
from flead_common.learning.tuning import encoder_layers

_USUAL_ROWS = 64


def _product(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    if weight.device.type != "cpu":
        return lambda rows: nn.functional.linear(rows, weight, bias)
    # oneDNN would lay the weight out afresh in each call, which for one short text takes a third of the time.
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _USUAL_ROWS)
    return lambda rows: torch.ops.mkldnn._linear_pointwise(rows, packed, bias, "none", [], "")


class PackedLinear:
    """A frozen dense map in a given precision, with its adapter if it has one, as one step: x W' + b + (x A') (scale
    B)'.

    Done layer by layer, the adapter's sum, its scale and the conversions each take a pass over the whole output,
    and together cost half as much as the product itself.

    Stands in for the `forward` of an `nn.Linear`, or of the peft layer that wraps one.
    """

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


_NARROWEST = 256
"""In a narrower encoder the conversions cost more than the products save."""
_TOLERANCE = 0.05


def has_bfloat16(device: torch.device) -> bool:
    if os.environ.get("FLEAD_FLOAT32"):
        return False
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # Other CPUs only emulate it, which is slower than float32.
    return device.type == "cpu" and bool(getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)())


def _is_wide(model: Any) -> bool:
    return bool(getattr(model.config, "hidden_size", 0) >= _NARROWEST)


def _rounded(forward: Callable[..., Any], device: torch.device) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        # On a CPU, the gradient of fused attention takes fifty times as long in bfloat16 as the plain formula's.
        attention = sdpa_kernel(SDPBackend.MATH) if device.type == "cpu" else nullcontext()
        with torch.autocast(device.type, torch.bfloat16, cache_enabled=False), attention:
            return forward(*args, **kwargs)

    return run


def _maps_to_round(model: Any, layers: Sequence[nn.Module], sample: Mapping[str, Tensor]) -> list[nn.Module]:
    """Those with an adapter, and those that no gradient passes through."""
    maps, tracked = [dense for layer in layers for dense in dense_maps(layer)], set[nn.Module]()
    with ExitStack() as hooks:
        for dense in maps:
            note = dense.register_forward_hook(lambda part, _, out: tracked.add(part) if out.requires_grad else None)
            hooks.enter_context(note)
        model(**sample)
    return [dense for dense in maps if hasattr(dense, "base_layer") or dense not in tracked]


def lower_precision(model: Any, sample: Mapping[str, Tensor]) -> bool:
    """Returns whether it did. A model whose logits on `sample` would change much is left as it is."""
    layers = encoder_layers(model)
    if not (layers and _is_wide(model) and has_bfloat16(model.device)):
        return False
    maps = _maps_to_round(model, layers, sample)
    with torch.no_grad(), ExitStack() as undo, suppress(RuntimeError, AttributeError):
        exact = model(**sample).logits
        for layer in layers:
            layer.forward = _rounded(layer.forward, model.device)
            undo.callback(delattr, layer, "forward")
        for dense in maps:
            dense.forward = PackedLinear(dense, torch.bfloat16)
            undo.callback(delattr, dense, "forward")
            weight = getattr(dense, "base_layer", dense).get_parameter("weight")
            undo.callback(setattr, weight, "data", former := weight.data)
            weight.data = former.new_zeros(()).expand_as(former)
        if torch.allclose(model(**sample).logits, exact, rtol=_TOLERANCE, atol=_TOLERANCE):
            undo.pop_all()
            return True
    return False


def pack_in_float32(model: Any, *, with_frozen: bool) -> None:
    """What a CPU without bfloat16 can still gain: the maps that have adapters are laid out once. Nothing is rounded.

    The others take memory that a mapped file would give back, which pays only where they are all the work.
    """
    is_x86 = model.device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if is_x86 and torch.backends.mkldnn.is_available() and _is_wide(model):
        for dense in (dense for layer in encoder_layers(model) for dense in dense_maps(layer)):
            if with_frozen or isinstance(getattr(dense, "base_layer", None), nn.Linear):
                with suppress(RuntimeError, AttributeError):
                    dense.forward = PackedLinear(dense, torch.float32)
