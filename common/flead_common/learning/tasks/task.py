"""The interface of a task, which supplies its inputs and its model, and the helpers that tasks share.

Every item has one label and one row of logits. The model runs on inputs, which items may share: all the words of a
sentence are read from one pass, and a preference is read from the passes of its two texts.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from flead_common.errors import UserError
from flead_common.items.annotations import Texts
from flead_common.study.exported import is_linear, read_config
from flead_common.study.tasks import variant
from flead_common.study.training_config import TrainingConfig

LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
"""A checkpoint is opened from its folder alone, with no download, and none of its code is run."""
TOKENS_IN_A_PASS = {"cpu": 1024, "mps": 4096, "cuda": 8192}

Tokens = Mapping[str, Any]
"""One input, ready to be collated. Where the cache is used, it is hashed as JSON."""


class Located(NamedTuple):
    """The model inputs that an item's logits are read from."""

    inputs: tuple[Texts, ...]
    position: int = 0
    """Where in the model's output the item is, such as the first token of a word."""


class Task(ABC):
    """A model, and how items become its inputs and its outputs become their logits."""

    model: Any
    """In evaluation mode. As in `transformers`, it has `config`, `base_model` and `device`, and gives `logits`."""
    new_weights: set[str]
    """The weights that the checkpoint lacked. They are random on each machine, so they are trained and shared."""

    @abstractmethod
    def __init__(self, folder: Path, labels: Sequence[str] | None, training_config: TrainingConfig) -> None:
        """With `labels`, the pretrained model in `folder` gets a head for them. Without, `folder` is an export."""

    @property
    def labels(self) -> list[str]:
        return [label for _, label in sorted(self.model.config.id2label.items())]

    def locate(self, item: Texts, max_length: int | None = None) -> Located:
        """The inputs of `item`, which have at most `max_length` tokens once they are encoded."""
        return Located((item,))

    @abstractmethod
    def encode(self, texts: Texts, max_length: int | None = None) -> Tokens:
        """Tokenise `texts`, one of the inputs that `locate` gives, and truncate it to `max_length`."""

    @abstractmethod
    def probe(self) -> list[Tokens]:
        """Any two inputs that differ, the shorter first, to try the model on."""

    @abstractmethod
    def length(self, tokens: Tokens) -> int:
        """What an input costs a pass, in tokens or their like."""

    @abstractmethod
    def collate(self, items: Sequence[Tokens]) -> dict[str, Tensor]:
        """The model's arguments, on its device."""

    def read(self, outputs: Tensor, rows: Tensor, positions: Tensor) -> Tensor:
        """Each item's logits. `rows[i]` has the row of `outputs` for each input of item i."""
        return outputs[rows[:, 0]]

    def initialise(self, training_config: TrainingConfig) -> None:  # noqa: B027
        """Set whatever weights the server chooses for everyone before round 1, beyond those that the seed gives."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the model into `folder`, as an export."""


def open_task(
    name: str, folder: Path, labels: Sequence[str] | None = None, training_config: TrainingConfig | None = None
) -> Task:
    """Load the model of the task `name`. The other arguments are those of `Task`."""
    (training_config := training_config or TrainingConfig()).require_fit_for(name)
    kind = variant(name, is_linear=training_config.has_linear_head if labels else is_linear(read_config(folder)))
    task: Task = resolve_name(kind.model)(folder, labels, training_config)
    return task


class Output(NamedTuple):
    """The output of a model that is not from `transformers`, in that library's form."""

    logits: Tensor


class PlainClassifier(nn.Module):
    """A model that is not from `transformers`, with the attributes of one that training relies on."""

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self.config = SimpleNamespace(id2label=dict(enumerate(labels)))

    @property
    def base_model(self) -> nn.Module:
        """The pretrained part. With none, all of the model is head, and every tuning trains all of it."""
        return nn.Identity()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


@contextmanager
def opening(folder: Path, kind: str) -> Iterator[None]:
    """Turn any failure to open `folder` as `kind`, such as "a text classifier", into a `UserError`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        # transformers, tokenizers and safetensors each raise their own kinds, a bare Exception among them.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise UserError(f"model: {folder} does not open as {kind} ({cause}). Use another.") from None


def head_for(labels: Sequence[str] | None, problem: str = "single_label_classification") -> dict[str, Any]:
    """The arguments of `from_pretrained` for a new head over `labels`. Without labels, a model keeps its head."""
    if labels is None:
        return {}
    return {
        "id2label": dict(enumerate(labels)),
        "label2id": {label: index for index, label in enumerate(labels)},
        "problem_type": problem,
        "ignore_mismatched_sizes": True,
    }


def load_stock(
    auto_class: str, folder: Path, head: dict[str, Any], dtype: torch.dtype | str = torch.float32
) -> tuple[Any, set[str]]:
    """Returns a `transformers` model in evaluation mode, and the names of the weights that the checkpoint lacked.

    Args:
        auto_class: Such as "AutoModel".
        folder: The checkpoint. A pickle in it may hold only tensors.
        head: What `head_for` gives.
        dtype: The weights' type, or "auto" for that of the checkpoint.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, report = getattr(transformers, auto_class).from_pretrained(
        folder, dtype=dtype, weights_only=True, output_loading_info=True, **LOCAL, **head
    )
    return model.eval(), {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}


def passes(indices: Iterable[int], lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Group `indices` by their `lengths` into forward passes of at most `tokens` once padded, to bound memory."""
    group: list[int] = []
    for index in sorted(indices, key=lengths.__getitem__):
        if group and (len(group) + 1) * lengths[index] > tokens:
            yield group
            group = []
        group.append(index)
    if group:
        yield group
