"""Faster matrix products in the encoder's layers: prepacked weights, and bfloat16 where the hardware has it.

The residual stream, the head, and every weight that trains stay in float32, and so do updates and exports.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from flead_common.learning.tuning import Batch, dense_layers, encoder_layers, trace

if TYPE_CHECKING:
    from flead_common.learning.speedups.encoder_pass import EncoderPass

_USUAL_ROWS = 64
_NARROWEST = 256
"""In a narrower encoder the conversions cost more than the products save."""
_TOLERANCE = 0.05


def can_pack(device: torch.device) -> bool:
    """Whether `device` has oneDNN's products."""
    is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return is_x86 and torch.backends.mkldnn.is_available()


def packed_product(weight: Tensor, bias: Tensor | None, *, gelu: bool = False) -> Callable[[Tensor], Tensor]:
    """A linear layer with a constant `weight`, and with `gelu` that activation after it."""
    if not can_pack(weight.device):
        after = nn.GELU() if gelu else nn.Identity()
        return lambda rows: after(nn.functional.linear(rows, weight, bias))
    # oneDNN would otherwise repack the weight in each call, which for one short text takes a third of the time.
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _USUAL_ROWS)
    activation, variant = ("gelu", "none") if gelu else ("none", "")
    return lambda rows: torch.ops.mkldnn._linear_pointwise(rows, packed, bias, activation, [], variant)


class PackedLinear:
    """Stands in for the `forward` of `layer`, a frozen `nn.Linear` or the peft layer that wraps one, in `dtype`.

    A LoRA adapter is fused into the product: x W' + b + (x A') (scale B)'. As peft computes it, the adapter's sum, its
    scale and the conversions each take a pass over the whole output, and together cost half as much as the product.
    """

    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        base = getattr(layer, "base_layer", layer)
        self._adapter, self._dtype = None if base is layer else layer, dtype
        weight, bias = base.weight.detach().to(dtype), None if base.bias is None else base.bias.detach().to(dtype)
        self.forwards = packed_product(weight, bias)
        self.backwards = packed_product(weight.T, None) if self._adapter else None

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2).to(self._dtype).contiguous()
        if (layer := self._adapter) is None:
            outputs = self.forwards(rows)
        else:
            (name,) = layer.active_adapters
            down, up = layer.lora_A[name].weight, layer.lora_B[name].weight * layer.scaling[name]
            outputs = cast(Any, _Adapted).apply(rows, self, down.to(self._dtype), up.to(self._dtype))
        return cast(Tensor, outputs.unflatten(0, inputs.shape[:-1]))


class _Adapted(torch.autograd.Function):
    """The fused product, with gradients for its input and for the adapter's two matrices."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, frozen: PackedLinear, down: Tensor, up: Tensor) -> Tensor:
        narrow, ctx.frozen = rows @ down.T, frozen
        ctx.save_for_backward(rows, down, up, narrow)
        return frozen.forwards(rows).addmm_(narrow, up.T)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, None, Tensor, Tensor]:
        grad, (rows, down, up, narrow) = grads[0].contiguous(), ctx.saved_tensors
        at_narrow = grad @ up
        at_rows = ctx.frozen.backwards(grad).addmm_(at_narrow, down) if ctx.needs_input_grad[0] else None
        return at_rows, None, at_narrow.T @ rows, (narrow.T @ grad).T


def is_exact_asked() -> bool:
    """Whether the user has set FLEAD_FLOAT32, which leaves the frozen layers to `transformers`, in float32."""
    return bool(os.environ.get("FLEAD_FLOAT32"))


def has_bfloat16(device: torch.device) -> bool:
    """Whether `device` has instructions for bfloat16, and the user has not set FLEAD_FLOAT32."""
    if is_exact_asked():
        return False
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # Other CPUs only emulate it, which is slower than float32.
    return device.type == "cpu" and bool(getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)())


def is_wide(model: Any) -> bool:
    """Whether the encoder is large enough to gain from any of this."""
    return bool(getattr(model.config, "hidden_size", 0) >= _NARROWEST)


def _with_autocast(forward: Callable[..., Any], device: torch.device) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        # On a CPU, the gradient of fused attention takes fifty times as long in bfloat16 as the plain formula's.
        attention = sdpa_kernel(SDPBackend.MATH) if device.type == "cpu" else nullcontext()
        with torch.autocast(device.type, torch.bfloat16, cache_enabled=False), attention:
            return forward(*args, **kwargs)

    return run


def lower_precision(model: Any, sample: Batch, frozen: "EncoderPass | None") -> bool:
    """Switch `model` and its `frozen` layers to bfloat16, unless its logits on `sample` change much. True if it did."""
    if not (encoder_layers(model) and is_wide(model) and has_bfloat16(model.device)):
        return False
    layers = encoder_layers(model)[frozen.depth if frozen else 0 :]
    exact, calls = trace(model, sample, dense_layers(layers))
    # A packed layer passes a gradient back only if it has an adapter. Autocast serves the others that need one.
    unpacked = {call.module for call in calls if call.output.requires_grad and not hasattr(call.module, "base_layer")}
    with torch.no_grad(), ExitStack() as undo, suppress(RuntimeError, AttributeError):
        if frozen:
            frozen.release(torch.bfloat16)
            undo.callback(frozen.release, torch.float32)
        for layer in layers:
            layer.forward = _with_autocast(layer.forward, model.device)
            undo.callback(delattr, layer, "forward")
        for dense in [dense for dense in dense_layers(layers) if dense not in unpacked]:
            dense.forward = PackedLinear(dense, torch.bfloat16)
            undo.callback(delattr, dense, "forward")
            # The float32 weight is no longer read, so its memory is freed.
            weight = getattr(dense, "base_layer", dense).get_parameter("weight")
            undo.callback(setattr, weight, "data", former := weight.data)
            weight.data = former.new_zeros(()).expand_as(former)
        if torch.allclose(model(**sample).logits, exact, rtol=_TOLERANCE, atol=_TOLERANCE):
            undo.pop_all()
            return True
    return False


def pack_in_float32(model: Any) -> None:
    """For a CPU without bfloat16: prepack the layers of `model` that have adapters. Nothing is rounded."""
    if can_pack(model.device) and is_wide(model):
        for dense in dense_layers(encoder_layers(model)):
            if hasattr(dense, "base_layer"):
                with suppress(RuntimeError, AttributeError):
                    dense.forward = PackedLinear(dense, torch.float32)
