"""From a browser's parts to one upload of a sum."""

from collections.abc import Callable, Mapping

import numpy as np

from flead_common.one_visit.sums import Integers, SumLayout
from flead_common.protocol.codes import Purpose
from flead_common.protocol.messages import OneVisitUpload
from flead_common.secure.masking import WORD
from flead_common.secure.messages import Masked
from flead_server.storage.link_records import LinkRecord, as_words


def combined(
    record: LinkRecord, layout: SumLayout, ballot: str | None, queries: Callable[[], Integers]
) -> tuple[Mapping[Purpose, Masked], OneVisitUpload]:
    """The record's parts as the one upload that a client would have sent, and its counts.

    Args:
        record: A person, with the parts that the next sum is to have.
        layout: That of an upload.
        ballot: The id of the open sample's ballot, if its votes are wanted.
        queries: Gives the query vectors of the person's items.
    """
    *earlier, last = record.parts
    words = np.sum([as_words(part.words) for part in record.parts], axis=0, dtype=WORD)
    for part in earlier:
        # Every part marks as blank the items that it covers and does not answer. One upload would do that once.
        words -= layout.of_queries(queries()[: part.covered], [None] * part.covered).view(WORD)
    sealed = [bytes.fromhex("".join(seeds)) for seeds in zip(*(part.sealed for part in record.parts), strict=True)]
    masked = {Purpose.UPDATE: Masked(sealed, words.tobytes())}
    if (votes := record.ballot) and votes.id == ballot:
        masked[Purpose.BALLOT] = Masked(list(map(bytes.fromhex, votes.sealed)), bytes.fromhex(votes.words))
    answers = sum(part.answers for part in record.parts)
    return masked, OneVisitUpload(words.tobytes(), answers, last.covered, 0, last.covered, len(record.parts))
