"""How many texts a model will cut. They are counted with its own tokenizer, and without loading torch."""

import json
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flead_common.items.annotations import Texts
from flead_common.study.tasks import TASKS

_MOST_TOKENIZED = 5_000
_CHARACTERS_A_TOKEN = 4
_USUAL_LIMIT = 512
_MOST_SPECIAL_TOKENS = 10
_POSITIONS_AFTER_PADDING = ("roberta", "xlm-roberta", "camembert", "mpnet", "longformer")


@dataclass(frozen=True)
class CutTexts:
    count: int
    total: int
    limit: int
    """In tokens, with the question and the special tokens."""
    model_limit: int
    """The most that `max_length` can make of it."""
    estimated_from: str | None = None
    """None if the count is exact."""

    def __str__(self) -> str:
        about, basis = ("About ", f" (estimated from {self.estimated_from})") if self.estimated_from else ("", "")
        verb, them = ("is", "it") if self.count == 1 else ("are", "them")
        return (
            f"{about}{self.count:,} of {self.total:,} text{'s' * (self.total != 1)} {verb} cut at {self.limit:,} tokens"
            f"{basis}, so the model does not read {them} to the end."
        )

    def with_remedy(self, who: str = "you") -> str:
        """`who` can change the study's settings."""
        if self.limit < self.model_limit:
            return (
                f"{self} Until the first update, {who} can raise max_length in study.yaml, up to this model's limit of "
                f"{self.model_limit:,}."
            )
        return f"{self} That is this model's own limit, whatever max_length says. To have all read, split such texts."


def _config(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _open_tokenizer(folder: Path | None) -> tuple[Any, int]:
    """The tokenizer, or None if there is none that opens, and the most tokens that the model can read."""
    if folder is None:
        return None, _USUAL_LIMIT
    try:
        from tokenizers import Tokenizer

        config, tokenizer = _config(folder / "config.json"), Tokenizer.from_file(str(folder / "tokenizer.json"))
        positions = config.get("max_position_embeddings", _USUAL_LIMIT)
        if config.get("model_type") in _POSITIONS_AFTER_PADDING:
            positions -= config.get("pad_token_id", 1) + 1
        limit = int(min(positions, _config(folder / "tokenizer_config.json").get("model_max_length") or positions))
    except Exception:
        # The light install has no tokenizers, which raises a bare Exception for a file that is missing or damaged.
        return None, _USUAL_LIMIT
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer, limit


def _might_exceed(texts: Texts, question: str, limit: int) -> bool:
    """A token stands for a byte at least."""
    return len("".join((*texts, question)).encode("utf-8", "replace")) + _MOST_SPECIAL_TOKENS > limit


def _exceeds(tokenizer: Any, texts: Texts, question: str, limit: int) -> bool:
    def count(text: str) -> int:
        return len(tokenizer.encode(text.encode("utf-8", "replace").decode(), add_special_tokens=False))

    single, pair = tokenizer.num_special_tokens_to_add(False), tokenizer.num_special_tokens_to_add(True)
    parts = (*texts, question) if question else texts
    room = limit - single - (len(parts) - 1) * (pair - single)
    # The start of a very long text settles it. A word that is cut in two can take a few tokens more than the whole.
    start = 2 * _CHARACTERS_A_TOKEN * limit
    if any(len(part) > start and count(part[:start]) > room + _MOST_SPECIAL_TOKENS for part in parts):
        return True
    return bool(sum(map(count, parts)) > room)


def count_cut(
    items: Iterable[Texts],
    task: str,
    find_folder: Callable[[bool], Path | None],
    max_length: int | None = None,
    question: str | None = None,
) -> CutTexts | None:
    """None if no text is cut. Without `max_length`, the limit is the model's own.

    `find_folder` gives the folder of the model's tokenizer, if it can. It is told whether a text is long enough to be
    worth a download. Without a tokenizer, or with very many long texts, the count is an estimate, and says so.
    """
    if not TASKS[task].cuts_long_texts:
        return None
    inputs = [(text,) for item in items for text in item] if task == "preference" else list(items)
    question = question or ""
    is_needed = any(_might_exceed(texts, question, min(max_length or _USUAL_LIMIT, _USUAL_LIMIT)) for texts in inputs)
    tokenizer, model_limit = _open_tokenizer(find_folder(is_needed) if inputs else None)
    limit, basis = min(max_length or model_limit, model_limit), None
    long = [texts for texts in inputs if _might_exceed(texts, question, limit)]
    if tokenizer is None:
        basis = "their length, for want of the model's tokenizer"
        count = sum(sum(map(len, (*texts, question))) > _CHARACTERS_A_TOKEN * limit for texts in long)
    elif len(long) > _MOST_TOKENIZED:
        # The longest are counted in full, so that a sample cannot miss a few very long texts among many.
        long.sort(key=lambda texts: -sum(map(len, texts)))
        basis, half = f"{_MOST_TOKENIZED:,} of them", _MOST_TOKENIZED // 2
        sampled = sum(
            _exceeds(tokenizer, texts, question, limit) for texts in random.Random(0).sample(long[half:], half)
        )
        count = sum(_exceeds(tokenizer, texts, question, limit) for texts in long[:half])
        count += round(sampled * (len(long) - half) / half)
    else:
        count = sum(_exceeds(tokenizer, texts, question, limit) for texts in long)
    return CutTexts(count, len(inputs), limit, model_limit, basis) if count else None
