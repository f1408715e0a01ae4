"""Skipping the relative positions that a text is too short to use, in DeBERTa's attention.

In each layer of each pass, DeBERTa-v3 projects all its 512 relative positions twice, and scores every token against
them. A text of n tokens reads only the 2n in the middle, and a frozen layer's projections never change.
"""

from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn


def _narrow(attention: Any, is_frozen: bool) -> None:
    stock, span = attention.disentangled_attention_bias, attention.pos_ebd_size
    constant = [attention.query_proj, attention.key_proj] if is_frozen and attention.share_att_key else []
    projected: dict[nn.Module, Tensor] = {}

    def bias(query: Tensor, key: Tensor, relative: Tensor | None, positions: Tensor, scale: int) -> Any:
        # Far positions share buckets, so a bucket is never further from the middle than its position is.
        attention.pos_ebd_size = near = min(span, max(query.size(-2), key.size(-2)))
        middle = slice(span - near, span + near)
        with ExitStack() as hooks:
            for dense in constant:
                if dense not in projected:
                    projected[dense] = dense(positions[None])
                hooks.enter_context(dense.register_forward_hook(lambda part, _, __: projected[part][:, middle]))
            return stock(query, key, relative, positions[:1] if constant else positions[middle], scale)

    attention.disentangled_attention_bias = bias


def skip_far_positions(model: nn.Module) -> None:
    """Patch `model`, whose embeddings must be frozen. Its output is the same. Other architectures are left alone."""
    for part in model.modules():
        if hasattr(part, "disentangled_attention_bias") and hasattr(part, "pos_ebd_size"):
            _narrow(part, not any(weight.requires_grad for weight in part.parameters()))
