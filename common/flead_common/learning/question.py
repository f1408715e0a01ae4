"""A study's `question`, built into the tokenizer, so that an export takes a bare text and needs no code to add it."""

from typing import Any

import transformers
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing

from flead_common.errors import UserError

_FEWEST_TOKENS_OF_TEXT = 4


def with_question(tokenizer: Any, question: str, max_length: int) -> Any:
    """A text gets the tokens that the pair (text, question) would get. After a pair, the question comes third."""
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
