"""A quicker pass through the frozen layers of BERT, RoBERTa and DeBERTa-v2 or v3, on a CPU.

It takes the place of those layers inside the stock model, whose embeddings and head run as they are. The tokens of a
batch are laid end to end, so no padding is multiplied. The weights are prepacked, and one product gives the queries,
keys and values. The residual stream and the layer norms stay in float32, whatever the products are in.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any, cast

import torch
from torch import Tensor, nn

from flead_common.learning.speedups.precision import can_pack, is_exact_asked, is_wide, packed_product

_ARCHITECTURES = ("bert", "roberta", "xlm-roberta", "camembert", "deberta-v2")
_LONG = 150
"""In tokens. A longer text repays the kernels that oneDNN compiles for each new length."""


def _dense(parts: Sequence[Any], dtype: torch.dtype, *, gelu: bool = False) -> Callable[[Tensor], Tensor]:
    """The linear layers `parts` as one, with their outputs side by side."""
    weight, bias = (torch.cat([getattr(part, name).to(dtype) for part in parts]) for name in ("weight", "bias"))
    product = packed_product(weight, bias, gelu=gelu)
    return lambda rows: product(rows.to(dtype))


def _times(left: Tensor, right: Tensor) -> Tensor:
    """Each row of `left` times each row of `right`, for one head or for a stack of them."""
    if left.ndim == 2 and can_pack(left.device):
        return cast(Tensor, torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], ""))
    return left @ right.mT


def _by_distance(rows: Tensor, table: Tensor) -> Tensor:
    """At (i, j), the product of row i with the entry of `table` for the distance j - i. Its middle is distance 0.

    Each row meets every distance. The wanted products lie along diagonals, so they are read with no gather.
    """
    length, middle = rows.shape[-2], table.shape[-2] // 2
    every = _times(rows, table[..., middle - length + 1 : middle + length, :].to(rows.dtype)).contiguous()
    return every.as_strided((*rows.shape[:-1], length), (*every.stride()[:-2], 2 * length - 2, 1), length - 1)


class _Layer:
    """One stock `layer`. DeBERTa's also takes its relative `positions`, and the bucket of each distance among them."""

    def __init__(self, layer: Any, dtype: torch.dtype, positions: tuple[Tensor, Tensor] | None) -> None:
        own, self._stock = layer.attention.self, layer
        parts = [getattr(own, f"{name}_proj" if positions else name) for name in ("query", "key", "value")]
        self._heads, self._project = own.num_attention_heads, _dense(parts, dtype)
        self._mix, self._narrow = _dense([layer.attention.output.dense], dtype), _dense([layer.output.dense], dtype)
        self._widen = _dense([layer.intermediate.dense], dtype, gelu=True)
        self._scale = (own.attention_head_size * (3 if positions else 1)) ** -0.5
        self._tables: list[Tensor] = []
        if positions:
            embeddings, buckets = positions
            queries, keys, _ = self._by_head(self._project(embeddings) * self._scale)
            self._tables = [keys[:, buckets.flip(0)].contiguous(), queries[:, buckets].contiguous()]

    def _by_head(self, projected: Tensor) -> Tensor:
        return projected.view(len(projected), 3, self._heads, -1).permute(1, 2, 0, 3)

    def _attend(self, projected: Tensor, out: Tensor) -> None:
        """One text's attention: a long one's head by head, so that its scores stay in the CPU's cache."""
        is_long, by_head = len(out) > _LONG, out.view(len(out), self._heads, -1).transpose(0, 1)
        stacked = self._by_head(projected).contiguous() if is_long else self._by_head(projected.float())
        for heads in range(self._heads) if is_long else [slice(None)]:
            query, key, value = stacked[:, heads]
            scores = _times(query * self._scale, key)
            if self._tables:
                scores += _by_distance(query, self._tables[0][heads])
                from_keys = _by_distance(key, self._tables[1][heads])
                # torch transposes a contiguous matrix in blocks, which is quicker than reading it by columns.
                scores += from_keys.contiguous().T.contiguous() if is_long else from_keys.mT
            by_head[heads] = _times(scores.softmax(-1), value.mT)

    def __call__(self, tokens: Tensor, lengths: list[int], kept: Tensor | slice) -> Tensor:
        """The output for the rows `kept` of `tokens`, which are texts of `lengths`. It may overwrite `tokens`."""
        projected = self._project(tokens)
        attended = projected.new_empty(tokens.shape)
        for text in zip(projected.split(lengths), attended.split(lengths), strict=True):
            self._attend(*text)
        tokens = self._stock.attention.output.LayerNorm(tokens[kept].add_(self._mix(attended[kept])))
        output: Tensor = self._stock.output.LayerNorm(tokens.add_(self._narrow(self._widen(tokens))))
        return output


class EncoderPass:
    """Runs in place of the bottom `depth` layers of `model`, which must be frozen, from now on."""

    def __init__(self, model: Any, depth: int) -> None:
        self.depth, self._encoder, self._dtype = depth, model.base_model.encoder, torch.float32
        self._is_deberta, self._longest = model.config.model_type == "deberta-v2", model.config.max_position_embeddings
        self._is_first_token = depth == len(self._encoder.layer) and "ForSequence" in type(model).__name__
        model.base_model.register_forward_pre_hook(self._note_mask, with_kwargs=True)
        for number, layer in enumerate(self._encoder.layer[:depth]):
            layer.forward = self._as_layer(self._run if number == 0 else nn.Identity())

    def _note_mask(self, _: nn.Module, __: object, inputs: dict[str, Any]) -> None:
        self._mask = inputs.get("attention_mask")

    def _as_layer(self, run: Callable[[Tensor], Tensor]) -> Callable[..., object]:
        return lambda hidden, *_, **__: (run(hidden), None) if self._is_deberta else run(hidden)

    @cached_property
    def _layers(self) -> list[_Layer]:
        positions = None
        if self._is_deberta:
            embeddings = self._encoder.get_rel_embedding()
            square = self._encoder.get_rel_pos(torch.empty(1, self._longest, 1))[0]
            buckets = torch.cat([square[0].flip(0), square[1:, 0]]) + len(embeddings) // 2
            positions = embeddings, buckets.clamp(0, len(embeddings) - 1)
        return [_Layer(layer, self._dtype, positions) for layer in self._encoder.layer[: self.depth]]

    def release(self, dtype: torch.dtype | None = None) -> None:
        """Free the packed weights. The next pass packs them again, in `dtype` if one is given."""
        self._dtype = dtype or self._dtype
        vars(self).pop("_layers", None)

    @torch.no_grad()
    def _run(self, hidden: Tensor) -> Tensor:
        mask = hidden.new_ones(hidden.shape[:2]) if self._mask is None else self._mask
        real, lengths = mask.bool(), mask.sum(1).long()
        tokens, (*lower, top) = hidden[real], self._layers
        for layer in lower:
            tokens = layer(tokens, lengths.tolist(), slice(None))
        if self._is_first_token:
            # These architectures' stock classifiers read no other token.
            return top(tokens, lengths.tolist(), lengths.cumsum(0) - lengths)[:, None]
        return torch.zeros_like(hidden).index_put_((real,), top(tokens, lengths.tolist(), slice(None)))


def _is_known(config: Any) -> bool:
    """Whether `_Layer` computes what the layers of `config` do."""
    has = vars(config).get
    if has("hidden_act") != "gelu" or has("is_decoder") or config.model_type not in _ARCHITECTURES:
        return False
    if config.model_type != "deberta-v2":
        return True
    is_disentangled = has("relative_attention") and set(has("pos_att_type") or ()) == {"c2p", "p2c"}
    return bool(is_disentangled and has("share_att_key") and not has("conv_kernel_size"))


def install_encoder_pass(model: Any) -> EncoderPass | None:
    """Speed up the frozen layers of `model`. None if it is left to `transformers`, as it is on a GPU."""
    if is_exact_asked() or model.device.type != "cpu" or not is_wide(model) or not _is_known(model.config):
        return None
    base = model.base_model
    beside = {*base.embeddings.parameters(), *base.encoder.parameters()} - set(base.encoder.layer.parameters())
    frozen = list(
        takewhile(lambda layer: not any(each.requires_grad for each in layer.parameters()), base.encoder.layer)
    )
    return EncoderPass(model, len(frozen)) if frozen and not any(each.requires_grad for each in beside) else None
