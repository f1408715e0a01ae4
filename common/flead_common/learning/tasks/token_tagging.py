"""The task of tagging words. A word's logits are those of its first subword, and only tagged words have a loss."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from torch import Tensor

from flead_common.errors import UserError
from flead_common.items.annotations import Texts, Word
from flead_common.learning.tasks.task import Located
from flead_common.learning.tasks.text_classification import TextClassification
from flead_common.study.training_config import TrainingConfig

_SENTENCES_REMEMBERED = 2**15


class TokenTagging(TextClassification):
    name = "token_tagging"
    auto_class = "AutoModelForTokenClassification"

    def __init__(self, folder: Path, labels: Sequence[str] | None, training_config: TrainingConfig) -> None:
        super().__init__(folder, labels, training_config)
        if not self.tokenizer.is_fast:
            raise UserError(f"model: the tokenizer of {folder} cannot say where a word's pieces are. Use another.")
        self._locations = lru_cache(_SENTENCES_REMEMBERED)(self._locate_words)

    def _locate_words(self, sentence: str, limit: int) -> list[Located]:
        """Each word's first token. A sentence is halved until its parts fit in `limit` tokens, so no word is lost."""
        words = sentence.split(" ")
        is_one = len(words) == 1
        tokens = self.tokenizer(
            sentence,
            return_offsets_mapping=True,
            truncation=is_one,
            max_length=limit if is_one else None,
            verbose=False,
        )
        offsets = tokens["offset_mapping"]
        if len(offsets) > limit:
            halves = (words[: len(words) // 2], words[len(words) // 2 :])
            return [word for half in halves for word in self._locate_words(" ".join(half), limit)]
        # Special tokens cover nothing. A word that the tokenizer drops altogether is read from the token after it.
        ends = list(accumulate((end for _, end in offsets), max))
        starts = accumulate((len(word) + 1 for word in words[:-1]), initial=0)
        return [Located(((sentence,),), min(bisect_right(ends, start), len(ends) - 1)) for start in starts]

    def locate(self, item: Texts, max_length: int | None = None) -> Located:
        word = Word(*item)
        return self._locations(word.sentence, self.limit(max_length))[int(word.position) - 1]

    def read(self, outputs: Tensor, rows: Tensor, positions: Tensor) -> Tensor:
        return outputs[rows[:, 0], positions]
