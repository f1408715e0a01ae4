"""The task of labelling some words in their context.

The classifier reads a pair: the context with [[ and ]] around the span, and the span again. The second part follows
Osei-Brefo et al. (SemEval-2021). The marks tell two spans of the same words apart.
"""

from flead_common.items.annotations import Span, Texts, shown
from flead_common.learning.tasks.task import Located
from flead_common.learning.tasks.text_classification import TextClassification

_CHARACTERS_A_TOKEN = 30
"""More than any text has on average, so that cutting by it first only saves work."""


class SpanClassification(TextClassification):
    name = "span_classification"

    def _count(self, text: str) -> int:
        return len(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def locate(self, item: Texts, max_length: int | None = None) -> Located:
        """A tokenizer cuts a long text at its end. Here it is cut at its start too, so the span stays in the middle."""
        span, limit = Span(*item), self.limit(max_length)
        before, after = span.before[-limit * _CHARACTERS_A_TOKEN :], span.after[: limit * _CHARACTERS_A_TOKEN]
        taken = self._count(f" [[{span.words}]]") + self._count(span.words)
        room = max(0, limit - taken - self.tokenizer.num_special_tokens_to_add(pair=True))
        allowed = max(room // 2, room - self._count(after))
        while (count := self._count(before)) > allowed:
            before = before[max(1, len(before) * (count - allowed) // count) :]
        return Located(((*shown(Span(before, span.words, after)), span.words),))
