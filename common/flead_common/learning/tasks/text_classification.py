"""The task of giving a text, or a pair of texts, one label. The other tasks on text start from it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from flead_common.errors import UserError
from flead_common.items.annotations import Texts
from flead_common.learning.pretrained import LOCAL, head_for, load_stock, opening
from flead_common.learning.question import with_question
from flead_common.learning.tasks.task import Task, Tokens
from flead_common.study.exported import MARK, mark
from flead_common.study.recipe import Recipe

_PROBE = [("A short text.",), ("A longer text, which makes the other one need padding in their batch.",)]


class TextClassification(Task):
    """A stock `transformers` classifier and its tokenizer. With `labels`, it gets a head for them."""

    name = "text_classification"
    auto_class = "AutoModelForSequenceClassification"

    def __init__(self, folder: Path, labels: Sequence[str] | None, recipe: Recipe) -> None:
        with opening(folder, "a text classifier"):
            self.model, self.new_weights = self.open_model(folder, labels, recipe)
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, padding_side="right", **LOCAL)
        if self.tokenizer.pad_token is None or self.model.config.is_encoder_decoder:
            raise UserError(f"model: {folder} is not an encoder. Use one such as BERT, RoBERTa or ModernBERT.")
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise UserError(f"model: {folder} has no tokenizer files. Save the tokenizer beside the model.")
        self.tokenizer.model_max_length = min(self.tokenizer.model_max_length, self._positions())
        if recipe.question:
            self.tokenizer = with_question(self.tokenizer, recipe.question, self.limit(recipe.max_length))

    def open_model(self, folder: Path, labels: Sequence[str] | None, recipe: Recipe) -> tuple[Any, set[str]]:
        return load_stock(self.auto_class, folder, self.head(labels))

    def head(self, labels: Sequence[str] | None) -> dict[str, Any]:
        return head_for(labels)

    def _positions(self) -> int:
        table = getattr(getattr(self.model.base_model, "embeddings", None), "position_embeddings", None)
        # RoBERTa and its kin number their positions from after the padding index.
        padding = getattr(table, "padding_idx", None)
        return int(getattr(self.model.config, "max_position_embeddings", 512) - (0 if padding is None else padding + 1))

    def limit(self, max_length: int | None) -> int:
        """How many tokens an input may have."""
        most = int(self.tokenizer.model_max_length)
        return min(max_length or most, most)

    def encode(self, texts: Texts, max_length: int | None = None) -> Tokens:
        return dict(self.tokenizer(*texts, truncation=True, max_length=self.limit(max_length)))

    def probe(self) -> list[Tokens]:
        return [self.encode(texts) for texts in _PROBE]

    def length(self, tokens: Tokens) -> int:
        return len(tokens["input_ids"])

    def collate(self, items: Sequence[Tokens]) -> dict[str, Tensor]:
        padded = self.tokenizer.pad(list(items))
        return {key: torch.tensor(rows, device=self.model.device) for key, rows in padded.items()}

    def save(self, folder: Path) -> None:
        setattr(self.model.config, MARK, mark(self.name, labels=self.labels))
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
