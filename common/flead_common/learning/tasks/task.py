"""What a kind of task supplies: its inputs and its model.

Every item has one label and one row of logits. The model runs on inputs, which items may share: all the words of a
sentence are read from one pass, and a preference is read from the passes of its two texts.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from torch import Tensor

from flead_common.items.annotations import Texts
from flead_common.study.exported import is_linear, read_config
from flead_common.study.tasks import variant
from flead_common.study.training_config import TrainingConfig

Tokens = Mapping[str, Any]
"""One input, ready to be collated. Where the cache is used, it is hashed as JSON."""


class Located(NamedTuple):
    inputs: tuple[Texts, ...]
    place: int = 0
    """Where in the model's output the item is, such as the first token of a word."""


class Task(ABC):
    model: Any
    """In evaluation mode. As in `transformers`, it has `config`, `base_model` and `device`, and gives `logits`."""
    new_weights: set[str]
    """What the checkpoint lacked and is random on each machine, so it has to be trained and shared."""

    @abstractmethod
    def __init__(self, folder: Path, labels: Sequence[str] | None, training_config: TrainingConfig) -> None:
        """With `labels`, a pretrained model gets a head for them. Without, `folder` is an export."""

    @property
    def labels(self) -> list[str]:
        return [label for _, label in sorted(self.model.config.id2label.items())]

    def locate(self, item: Texts, max_length: int | None = None) -> Located:
        return Located((item,))

    @abstractmethod
    def encode(self, texts: Texts, max_length: int | None = None) -> Tokens:
        """`texts` is one of the inputs that `locate` gives."""

    @abstractmethod
    def probe(self) -> list[Tokens]:
        """Any two inputs that differ, the shorter first, to try the model on."""

    @abstractmethod
    def length(self, tokens: Tokens) -> int:
        """What an input costs a pass, in tokens or their like."""

    @abstractmethod
    def collate(self, items: Sequence[Tokens]) -> dict[str, Tensor]:
        """The model's arguments, on its device."""

    def read(self, outputs: Tensor, rows: Tensor, places: Tensor) -> Tensor:
        """Each item's logits. `rows[i]` has the row of `outputs` for each input of item i."""
        return outputs[rows[:, 0]]

    def begin(self, training_config: TrainingConfig) -> None:  # noqa: B027
        """Set whatever weights the server chooses for everyone before round 1, beyond those that the seed gives."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...


def open_task(
    name: str, folder: Path, labels: Sequence[str] | None = None, training_config: TrainingConfig | None = None
) -> Task:
    (training_config := training_config or TrainingConfig()).require_fit_for(name)
    kind = variant(name, is_linear=training_config.has_linear_head if labels else is_linear(read_config(folder)))
    task: Task = resolve_name(kind.model)(folder, labels, training_config)
    return task
