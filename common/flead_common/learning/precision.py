"""Matrix products in bfloat16 inside the encoder's layers, on hardware that has instructions for them.

The residual stream, the head, and every weight that trains stay in float32, and so do updates and exports.
"""

import os
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from flead_common.learning.tuning import encoder_layers

_NARROWEST = 256
"""In a narrower encoder the conversions cost more than the products save."""
_TOLERANCE = 0.05


def has_bfloat16(device: torch.device) -> bool:
    if os.environ.get("FLEAD_FLOAT32"):
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Other CPUs only emulate it, which is slower than float32.
    return device.type == "cpu" and bool(getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)())


@torch.no_grad()
def lower_precision(model: Any, sample: Mapping[str, Tensor]) -> bool:
    """Returns whether it did. A model whose logits on `sample` would change much is left as it is."""
    layers = encoder_layers(model)
    if not (layers and getattr(model.config, "hidden_size", 0) >= _NARROWEST and has_bfloat16(model.device)):
        return False
    exact = model(**sample).logits
    for layer in layers:
        layer.forward = torch.autocast(model.device.type, torch.bfloat16, cache_enabled=False)(layer.forward)
    try:
        agrees = torch.allclose(model(**sample).logits, exact, rtol=_TOLERANCE, atol=_TOLERANCE)
    except RuntimeError:
        agrees = False
    for layer in layers:
        if not agrees:
            del layer.forward
            continue
        for part in layer.modules():
            if isinstance(part, nn.Linear) and not part.weight.requires_grad:
                part.to(torch.bfloat16)
            elif hasattr(part, "cast_input_dtype_enabled"):
                # peft would copy an adapter's input to float32, only for autocast to copy it back.
                part.__dict__["cast_input_dtype_enabled"] = False
    return agrees
