"""The task of giving a text, or a pair of texts, one label. The other tasks on text start from it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing
from torch import Tensor

from flead_common.errors import UserError
from flead_common.items.annotations import Texts
from flead_common.learning.tasks.task import LOCAL, Task, Tokens, head_for, load_stock, opening
from flead_common.study.exported import MARK, mark
from flead_common.study.training_config import TrainingConfig

_FEWEST_TOKENS_OF_TEXT = 4


def with_question(tokenizer: Any, question: str, max_length: int) -> Any:
    """A study's `question`, built into the tokenizer, so that an export takes a bare text and needs no code to add it.

    A text gets the tokens that the pair (text, question) would get. After a pair, the question comes third.
    """
    pair = tokenizer("a", question, return_token_type_ids=True)
    ids, kinds, sources = pair["input_ids"], pair["token_type_ids"], pair.sequence_ids()
    if len(ids) + _FEWEST_TOKENS_OF_TEXT > max_length:
        raise UserError(f"question: it leaves no room for a text in {max_length} tokens. Shorten it.")
    start, end = sources.index(0), sources.index(0) + sources.count(0)
    second = sources.index(1) if 1 in sources else end
    # The tokens that are not the text's are named by their place, since a template cannot spell every token.
    tokens = tokenizer.convert_ids_to_tokens(ids)
    named = [{"id": f"at{at}", "ids": [ids[at]], "tokens": [tokens[at]]} for at in range(len(ids))]
    pieces = [f"at{at}:{kind}" for at, kind in enumerate(kinds)]
    first = [*pieces[:start], f"$A:{kinds[start]}"]
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.post_processor = TemplateProcessing(
        single=[*first, *pieces[end:]],
        pair=[*first, *pieces[end:second], f"$B:{kinds[start]}", *pieces[end:]],
        special_tokens=named,
    )
    # A model's own tokenizer class would put its usual template back when it is loaded.
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=tokenizer.model_max_length,
        model_input_names=tokenizer.model_input_names,
        **tokenizer.special_tokens_map,
    )


_PROBE = [("A short text.",), ("A longer text, which makes the other one need padding in their batch.",)]


class TextClassification(Task):
    """A stock `transformers` classifier and its tokenizer. With `labels`, it gets a head for them."""

    name = "text_classification"
    auto_class = "AutoModelForSequenceClassification"

    def __init__(self, folder: Path, labels: Sequence[str] | None, training_config: TrainingConfig) -> None:
        with opening(folder, "a text classifier"):
            self.model, self.new_weights = self.open_model(folder, labels, training_config)
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, padding_side="right", **LOCAL)
        if self.tokenizer.pad_token is None or self.model.config.is_encoder_decoder:
            raise UserError(f"model: {folder} is not an encoder. Use one such as BERT, RoBERTa or ModernBERT.")
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise UserError(f"model: {folder} has no tokenizer files. Save the tokenizer beside the model.")
        self.tokenizer.model_max_length = min(self.tokenizer.model_max_length, self._positions())
        if training_config.question:
            self.tokenizer = with_question(
                self.tokenizer, training_config.question, self.limit(training_config.max_length)
            )

    def open_model(
        self, folder: Path, labels: Sequence[str] | None, training_config: TrainingConfig
    ) -> tuple[Any, set[str]]:
        """The model, and its `new_weights`."""
        return load_stock(self.auto_class, folder, self.head(labels))

    def head(self, labels: Sequence[str] | None) -> dict[str, Any]:
        return head_for(labels)

    def _positions(self) -> int:
        """How many tokens the model has position embeddings for."""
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
