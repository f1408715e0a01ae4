"""A task's model, set up for one tuning: the weights that are trained and shared, and its forward pass."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from flead_common.items.annotations import Texts
from flead_common.learning.speedups.activation_cache import ActivationCache
from flead_common.learning.speedups.encoder_pass import install_encoder_pass
from flead_common.learning.speedups.first_token import first_token_only, read_at_first_token
from flead_common.learning.speedups.mapped_pages import release_mapped_weights
from flead_common.learning.speedups.precision import lower_precision, pack_in_float32
from flead_common.learning.speedups.replay import Replay, find_replay
from flead_common.learning.tasks.task import TOKENS_IN_A_PASS, Tokens, open_task, passes
from flead_common.learning.tuning import apply_tuning, head_weights, merge_adapters, run_until, trace
from flead_common.seeds import derive_seed, digest
from flead_common.study.training_config import TrainingConfig
from flead_common.weights import Float32s, Layout

_ITEMS_REMEMBERED = 2**14
_BYTES_IN_MEMORY = 2**27

Progress = Callable[[str, int, int], None]
"""Is called with the stage's name, the work done and the total. It may raise to stop the work."""


def quietly(stage: str, done: int, total: int) -> None:
    """A `Progress` that shows nothing."""


@dataclass(frozen=True)
class Base:
    """The pretrained model that a study starts from, and what it is to predict."""

    task: str
    folder: Path
    fingerprint: str
    labels: tuple[str, ...]


@dataclass(eq=False)
class Encoded:
    """One tokenised input of the model."""

    tokens: Tokens
    cache_key: str
    length: int
    activation: Tensor | None = None
    """The frozen layers' output, if it is kept in memory as well as in the cache."""

    def __len__(self) -> int:
        return self.length


class Prepared(NamedTuple):
    """An item: the inputs that its logits are read from, and its position in their output."""

    inputs: tuple[Encoded, ...]
    position: int


class Network:
    """A pretrained model with a head, and adapters if the tuning has them.

    Args:
        base: The pretrained model.
        training_config: Its `tuning` decides which weights train, and its `seed` how new ones begin.
        device: Where to compute.
        cache: Keeps the frozen layers' output, and turns on the other `speedups`. Without it, every pass runs the
            whole model in float32.
    """

    def __init__(
        self,
        base: Base,
        training_config: TrainingConfig,
        device: torch.device | str = "cpu",
        cache: ActivationCache | None = None,
    ) -> None:
        torch.manual_seed(derive_seed("initial weights", training_config.seed))
        self.base, self._training_config, self._cache, tuning = base, training_config, cache, training_config.tuning
        self.task = open_task(base.task, base.folder, base.labels, training_config)
        self.model = self.task.model
        apply_tuning(self.model, training_config, self.task.new_weights)
        self.model.to(device).eval()
        self.trained = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        for weight in self.trained.values() if tuning != "full" else ():
            # Copied out of the memory-mapped file, whose pages can be released only while none is written to.
            weight.data = weight.data.clone()
        self.encode = lru_cache(_ITEMS_REMEMBERED)(self._encode)
        self._probe, self._memory_left = self.task.collate(probe := self.task.probe()), _BYTES_IN_MEMORY
        self.replay: Replay | None = None
        if cache is not None and tuning != "full":
            self.replay = find_replay(self.model, [self.task.collate([tokens]) for tokens in probe], self._probe)
        self._first_token_layers = read_at_first_token(self.model, self._probe) if self.replay else []
        self._frozen = install_encoder_pass(self.model) if self.replay else None
        self.is_rounded = cache is not None and lower_precision(self.model, self._probe, self._frozen)
        """Whether the encoder multiplies in bfloat16."""
        if self.replay and not self.is_rounded:
            pack_in_float32(self.model)
        # Everything that can change a cached value's bits is in its key.
        machine = (str(device), self.is_rounded, bool(self._frozen), torch.__version__, torch.get_num_threads())
        self._cache_scope = digest(base.fingerprint, sorted(self.trained), machine)
        release_mapped_weights(base.folder)

    @cached_property
    def first_dense(self) -> nn.Linear:
        """The head's dense layer that takes the encoder's pooled vector."""
        head = set(head_weights(self.model))
        dense = [part for part in self.model.modules() if isinstance(part, nn.Linear) and part.weight in head]
        return cast(nn.Linear, run_until(self.model, self._probe, dense)[0])

    @cached_property
    def last_dense(self) -> nn.Linear | None:
        """The dense layer whose output is the logits, if there is one."""
        dense = [part for part in self.model.modules() if isinstance(part, nn.Linear)]
        with torch.no_grad():
            logits, calls = trace(self.model, self._probe, dense)
        return next(
            (cast(nn.Linear, call.module) for call in reversed(calls) if torch.equal(call.output, logits)), None
        )

    @property
    def tokens_in_a_pass(self) -> int:
        """Halved for `lora` in float32, whose activations for the backward pass are most of a client's memory."""
        is_large = self._training_config.tuning == "lora" and not self.is_rounded
        return TOKENS_IN_A_PASS[self.model.device.type] // (2 if is_large else 1)

    @property
    def layout(self) -> Layout:
        return {name: tuple(weight.shape) for name, weight in self.trained.items()}

    def weights(self, *, copy: bool = True) -> dict[str, Float32s]:
        """The trainable weights. Without `copy` they may change when the network does."""
        return {name: weight.detach().to("cpu", copy=copy).numpy() for name, weight in self.trained.items()}

    def starting_weights(self, *, copy: bool = True) -> dict[str, Float32s]:
        """Initialise a network that has not been trained or loaded, and return the weights of round 0."""
        self.task.initialise(self._training_config)
        if self._training_config.question and self.last_dense:
            # An entailment model's own classes would otherwise stand for the study's labels, in no fitting order.
            for weight in self.last_dense.parameters():
                nn.init.zeros_(weight)
        return self.weights(copy=copy)

    def load(self, weights: Mapping[str, Float32s]) -> None:
        """Set the trainable weights."""
        for name, weight in self.trained.items():
            weight.detach().copy_(torch.tensor(weights[name]))

    def _encode(self, texts: Texts) -> Encoded:
        tokens = self.task.encode(texts, self._training_config.max_length)
        return Encoded(tokens, digest(self._cache_scope, tokens) if self.replay else "", self.task.length(tokens))

    def prepare(self, items: Sequence[Texts]) -> list[Prepared]:
        """Tokenise `items`. Those that have an input in common get the same `Encoded`, however far apart they are."""
        located = (self.task.locate(item, self._training_config.max_length) for item in items)
        encode = lru_cache(None)(self.encode)
        return [Prepared(tuple(map(encode, inputs)), position) for inputs, position in located]

    def tokens_to_run(self, item: Encoded) -> int:
        """What `item` costs a pass. A head that runs without the encoder has next to no cost for a token."""
        return 1 if self.replay and self.replay.is_head_only else len(item)

    def fill_cache(self, inputs: Iterable[Encoded], progress: Progress) -> None:
        """Run the frozen layers on those `inputs` that the cache lacks, and then release those layers' memory."""
        if not self.replay or not (cache := self._cache) or cache.is_full:
            return
        lacking = (item for item in dict.fromkeys(inputs) if item.activation is None and item.cache_key not in cache)
        # Sorted, since oneDNN reuses its kernels for inputs of one length.
        missing = sorted(lacking, key=len)
        # A value that is kept must have the same bits whatever was read beside it, so its input runs alone. The
        # server reads its texts once, in fixed chunks, and can take whole batches.
        is_once = self._training_config.one_visit and self.replay.is_head_only and not cache.is_kept
        in_batches = is_once and (self._frozen or self.model.device.type != "cpu")
        for group in passes(range(len(missing)), list(map(len, missing)), self.tokens_in_a_pass if in_batches else 0):
            progress("Reading new items", group[0], len(missing))
            if in_batches:
                batch = self.task.collate([missing[at].tokens for at in group])
                for at, vector in zip(group, run_until(self.model, batch, [self.replay.cut])[1], strict=True):
                    missing[at].activation = vector
            else:
                self._activation(missing[group[0]])
        if self._frozen and not is_once:
            self._frozen.release()
        if missing:
            release_mapped_weights(self.base.folder)

    def _activation(self, item: Encoded) -> Tensor:
        """The frozen layers' output for `item`."""
        if item.activation is not None:
            return item.activation
        replay = self.replay
        assert replay and self._cache
        # The trained layers round their input to bfloat16 anyway. A head reads finer differences.
        dtype = torch.bfloat16 if self.is_rounded and self._training_config.tuning == "lora" else torch.float32
        value = self._cache.get(item.cache_key, lambda: replay.record(self.task.collate([item.tokens])).to(dtype))
        value = value.to(self.model.device)
        # A head is so small that reading its input from disk would take most of its time. A tagger's is large.
        if replay.is_head_only and (value.ndim == 1 or value.nbytes <= self._memory_left):
            item.activation, self._memory_left = value, self._memory_left - value.nbytes
        return value

    def logits(self, items: Sequence[Encoded]) -> Tensor:
        """The model's own output, with a row for each input."""
        if self.replay and self.replay.is_head_only:
            return self.replay.logits(self._probe, [self._activation(item) for item in items])
        batch = self.task.collate([item.tokens for item in items])
        if not self.replay:
            return cast(Tensor, self.model(**batch).logits)
        recorded = [self._activation(item) for item in items]
        with first_token_only(self._first_token_layers, max(map(len, items))):
            return self.replay.logits(batch, recorded)

    def item_logits(self, items: Sequence[Prepared]) -> Tensor:
        """A row for each item. An input that items share runs once."""
        inputs: dict[Encoded, int] = {}
        rows = [[inputs.setdefault(each, len(inputs)) for each in item.inputs] for item in items]
        outputs, positions = self.logits(list(inputs)), [item.position for item in items]
        return self.task.read(outputs, *(torch.tensor(each, device=outputs.device) for each in (rows, positions)))

    def head_input(self, items: Sequence[Encoded]) -> Tensor:
        """What enters `first_dense`: a row for each input, or under token tagging for each token."""
        if self.replay and self.replay.cut is self.first_dense:
            return torch.cat([torch.atleast_2d(self._activation(item)) for item in items])
        seen: list[Tensor] = []
        with torch.no_grad(), self.first_dense.register_forward_pre_hook(lambda _, args: seen.append(args[0])):
            self.logits(items)
        return seen[-1].flatten(0, -2)

    def save_merged(self, folder: Path, temperature: float = 1.0) -> float:
        """Write into `folder` a float32 model that stock libraries open. The network cannot be trained afterwards.

        The last dense layer is divided by `temperature`. Returns that, or 1 if the logits come from no dense layer.
        """
        if self.is_rounded:
            exact = Network(self.base, self._training_config)
            exact.load(self.weights(copy=False))
            return exact.save_merged(folder, temperature)
        merge_adapters(self.model)
        last = self.last_dense if temperature != 1 else None
        for weight in last.parameters() if last else ():
            weight.detach().div_(temperature)
        self.task.save(folder)
        return temperature if last else 1.0
