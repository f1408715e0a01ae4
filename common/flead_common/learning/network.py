"""A task's model, set up for one tuning: its shared weights, and its logits with or without the cache."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from flead_common.items.annotations import Texts
from flead_common.learning.batches import TOKENS_IN_A_PASS
from flead_common.learning.speedups.activation_cache import ActivationCache
from flead_common.learning.speedups.first_token import first_token_only, read_at_first_token
from flead_common.learning.speedups.mapped_pages import release_mapped_weights
from flead_common.learning.speedups.precision import lower_precision, pack_in_float32
from flead_common.learning.speedups.relative_positions import skip_far_positions
from flead_common.learning.speedups.replay import Replay, find_replay, fold_temperature, last_dense, run_until
from flead_common.learning.tasks.task import Tokens, open_task
from flead_common.learning.tuning import apply_tuning, head_weights, merge_adapters
from flead_common.seeds import derive_seed, digest
from flead_common.study.training_config import TrainingConfig
from flead_common.weights import Float32s, Layout

_ITEMS_REMEMBERED = 2**14
_BYTES_AT_HAND = 2**27


@dataclass(frozen=True)
class Base:
    """The pretrained model that a study starts from, and what it is to predict."""

    task: str
    folder: Path
    fingerprint: str
    labels: tuple[str, ...]


@dataclass(eq=False)
class Encoded:
    """One input of the model."""

    tokens: Tokens
    key: str
    length: int = 1
    pooled: Tensor | None = None
    """The cached value, where it is kept at hand."""

    def __len__(self) -> int:
        return self.length


class Prepared(NamedTuple):
    """An item, as the inputs that its logits are read from."""

    inputs: tuple[Encoded, ...]
    place: int


class Network:
    """With no `cache`, every pass runs the whole model, in float32."""

    def __init__(
        self,
        base: Base,
        training_config: TrainingConfig,
        device: torch.device | str = "cpu",
        cache: ActivationCache | None = None,
    ) -> None:
        torch.manual_seed(derive_seed("initial weights", training_config.seed))
        self.task = open_task(base.task, base.folder, base.labels, training_config)
        self.model = self.task.model
        apply_tuning(self.model, training_config, self.task.new_weights)
        self.model.to(device).eval()
        self.trained = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        for weight in self.trained.values() if training_config.tuning != "full" else ():
            # Out of the file's mapping, which can be released only while nothing in it is written.
            weight.data = weight.data.clone()
        self.base, self._training_config, self._cache = base, training_config, cache
        self._encode = lru_cache(_ITEMS_REMEMBERED)(self._encode_anew)
        probe = self.task.probe()
        singles, batch = [self.task.collate([tokens]) for tokens in probe], self.task.collate(probe)
        self.replay: Replay | None = None
        if cache is not None and training_config.tuning != "full":
            skip_far_positions(self.model)
            self.replay = find_replay(self.model, singles, batch)
        self._narrowed = read_at_first_token(self.model, batch) if self.replay and "input_ids" in batch else []
        self._any_inputs, self._room = batch, _BYTES_AT_HAND
        self.is_rounded = cache is not None and lower_precision(self.model, batch)
        if self.replay and training_config.tuning in ("lora", "linear") and not self.is_rounded:
            pack_in_float32(self.model, with_frozen=training_config.tuning == "linear")
        # All that can change a cached value's bits.
        machine = (str(device), self.is_rounded, torch.__version__, torch.get_num_threads())
        self._scope = digest(base.fingerprint, sorted(self.trained), machine)
        release_mapped_weights(base.folder)

    @cached_property
    def first_dense(self) -> nn.Linear:
        """The head's dense layer that takes the encoder's pooled vector."""
        head = set(head_weights(self.model))
        dense = [part for part in self.model.modules() if isinstance(part, nn.Linear) and part.weight in head]
        layer, _ = run_until(self.model, self._any_inputs, dense)
        return cast(nn.Linear, layer)

    @cached_property
    def last_dense(self) -> nn.Linear | None:
        return last_dense(self.model, self._any_inputs)

    @property
    def tokens_in_a_pass(self) -> int:
        """What `lora` holds for the gradient is most of a client's memory, and twice as large in float32."""
        is_dear = self._training_config.tuning == "lora" and not self.is_rounded
        return TOKENS_IN_A_PASS[self.model.device.type] // (2 if is_dear else 1)

    @property
    def layout(self) -> Layout:
        return {name: tuple(weight.shape) for name, weight in self.trained.items()}

    def weights(self, *, copy: bool = True) -> dict[str, Float32s]:
        """Without a `copy` they may change when the network does."""
        return {name: weight.detach().to("cpu", copy=copy).numpy() for name, weight in self.trained.items()}

    def starting_weights(self, *, copy: bool = True) -> dict[str, Float32s]:
        """Those of round 0, from a network that is as it was made."""
        self.task.begin(self._training_config)
        if self._training_config.question and self.last_dense:
            # An entailment model's own classes would otherwise stand for the study's labels, in no fitting order.
            for weight in self.last_dense.parameters():
                nn.init.zeros_(weight)
        return self.weights(copy=copy)

    def load(self, weights: Mapping[str, Float32s]) -> None:
        with torch.no_grad():
            for name, weight in self.trained.items():
                weight.copy_(torch.tensor(weights[name]))

    def encode(self, texts: Texts) -> Encoded:
        return self._encode(texts)

    def _encode_anew(self, texts: Texts) -> Encoded:
        tokens = self.task.encode(texts, self._training_config.max_length)
        return Encoded(tokens, digest(self._scope, tokens) if self.replay else "", self.task.length(tokens))

    def prepare(self, items: Sequence[Texts]) -> list[Prepared]:
        """Items that have an input in common get the same `Encoded`, however many others come between them."""
        located = (self.task.locate(item, self._training_config.max_length) for item in items)
        encode = lru_cache(None)(self._encode)
        return [Prepared(tuple(map(encode, inputs)), place) for inputs, place in located]

    def tokens_to_run(self, item: Encoded) -> int:
        return 1 if self.replay and (self.replay.is_pooled or self.replay.is_direct) else len(item)

    def lacks(self, item: Encoded) -> bool:
        """Whether the cache has yet to take `item`, and has room for it."""
        if item.pooled is not None:
            return False
        return bool(self.replay and self._cache and not self._cache.is_full and item.key not in self._cache)

    def fill(self, missing: Sequence[Encoded], progress: Callable[[int], None]) -> None:
        """Put these in the cache. The frozen layers then rest, and need no memory."""
        for done, item in enumerate(missing):
            progress(done)
            self.activation(item)
        if missing:
            release_mapped_weights(self.base.folder)

    def activation(self, item: Encoded) -> Tensor:
        """The frozen part's output for `item`."""
        if item.pooled is not None:
            return item.pooled
        replay = self.replay
        assert replay and self._cache
        # The layers above round what they multiply to bfloat16 anyway. A head reads finer differences.
        is_halved = self.is_rounded and self._training_config.tuning == "lora"
        kind = torch.bfloat16 if is_halved else torch.float32
        value = self._cache.get(item.key, lambda: replay.record(self.task.collate([item.tokens])).to(kind))
        value = value.to(self.model.device)
        if replay.is_pooled:
            item.pooled = value
        elif replay.is_direct and self._room >= value.nbytes:
            # A tagger's head is so small that reading its input from disk would take most of its time.
            item.pooled, self._room = value, self._room - value.nbytes
        return value

    def logits(self, items: Sequence[Encoded]) -> Tensor:
        """The model's own output, with a row for each input."""
        if self.replay and (self.replay.is_pooled or self.replay.is_direct):
            return self.replay.logits(self._any_inputs, [self.activation(item) for item in items])
        inputs = self.task.collate([item.tokens for item in items])
        if not self.replay:
            return cast(Tensor, self.model(**inputs).logits)
        recorded = [self.activation(item) for item in items]
        with first_token_only(self._narrowed, max(map(len, items))):
            return self.replay.logits(inputs, recorded)

    def item_logits(self, items: Sequence[Prepared]) -> Tensor:
        """A row for each item. An input that items share runs once."""
        inputs: dict[Encoded, int] = {}
        rows = [[inputs.setdefault(each, len(inputs)) for each in item.inputs] for item in items]
        outputs, places = self.logits(list(inputs)), [item.place for item in items]
        return self.task.read(outputs, *(torch.tensor(each, device=outputs.device) for each in (rows, places)))

    def head_input(self, items: Sequence[Encoded]) -> Tensor:
        """What enters `first_dense`, one row for each vector."""
        if self.replay and self.replay.cut is self.first_dense:
            return torch.cat([torch.atleast_2d(self.activation(item)) for item in items])
        seen: list[Tensor] = []
        with torch.no_grad(), self.first_dense.register_forward_pre_hook(lambda _, args: seen.append(args[0])):
            self.logits(items)
        return seen[-1].flatten(0, -2)

    def save_merged(self, folder: Path, temperature: float = 1.0) -> float:
        """Write a model that stock `transformers` opens. The network cannot be trained afterwards.

        Its logits are divided by the temperature that this returns, which is 1 if they do not come from a dense layer.
        """
        exact = self
        if self.is_rounded:
            exact = Network(self.base, self._training_config)
            exact.load(self.weights(copy=False))
        merge_adapters(exact.model)
        is_folded = temperature != 1 and fold_temperature(exact.model, exact._any_inputs, temperature)
        exact.task.save(folder)
        return temperature if is_folded else 1.0
