"""The task of giving a text, or a pair of texts, one label: its inputs, its model and its loss."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from flead_common.annotations import Texts
from flead_common.errors import UserError
from flead_common.learning.task import Task, Tokens

_PROBE = [("A short text.",), ("A longer text, which makes the other one need padding in their batch.",)]


class TextClassification(Task):
    """A stock `transformers` classifier and its tokenizer. With `labels`, it gets a head for them."""

    def __init__(self, folder: Path, labels: Sequence[str] | None = None) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        head: dict[str, Any] = {}
        if labels is not None:
            head = {
                "id2label": dict(enumerate(labels)),
                "label2id": {label: index for index, label in enumerate(labels)},
                "problem_type": "single_label_classification",
                "ignore_mismatched_sizes": True,
            }
        local: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        try:
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, padding_side="right", **local)
            loaded = transformers.AutoModelForSequenceClassification.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **local, **head
            )
        except Exception as error:
            # transformers, tokenizers and safetensors each raise their own kinds, a bare Exception among them.
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
            raise UserError(f"model: {folder} does not open as a text classifier ({cause}). Use another.") from None
        self.model = loaded[0].eval()
        self.new_weights = {*loaded[1]["missing_keys"], *(key for key, *_ in loaded[1]["mismatched_keys"])}
        if self.tokenizer.pad_token is None or self.model.config.is_encoder_decoder:
            raise UserError(f"model: {folder} is not an encoder. Use one such as BERT, RoBERTa or ModernBERT.")
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise UserError(f"model: {folder} has no tokenizer files. Save the tokenizer beside the model.")
        self.tokenizer.model_max_length = min(self.tokenizer.model_max_length, self._positions())

    def _positions(self) -> int:
        table = getattr(getattr(self.model.base_model, "embeddings", None), "position_embeddings", None)
        # RoBERTa and its kin number their positions from after the padding index.
        padding = getattr(table, "padding_idx", None)
        return int(getattr(self.model.config, "max_position_embeddings", 512) - (0 if padding is None else padding + 1))

    def encode(self, texts: Texts, max_length: int | None = None) -> Tokens:
        limit = self.tokenizer.model_max_length
        return dict(self.tokenizer(*texts, truncation=True, max_length=min(max_length or limit, limit)))

    def probe(self) -> list[Tokens]:
        return [self.encode(texts) for texts in _PROBE]

    def length(self, tokens: Tokens) -> int:
        return len(tokens["input_ids"])

    def collate(self, items: Sequence[Tokens]) -> dict[str, Tensor]:
        padded = self.tokenizer.pad(list(items))
        return {key: torch.tensor(rows, device=self.model.device) for key, rows in padded.items()}

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
