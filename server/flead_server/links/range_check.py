"""The range check, which leaves garbage out of a sum.

A masked upload of random bytes would spoil its whole sum. So each key holder first gives its mask for each part
alone, under `CHECK_FACTOR` times the noise. That hides the answers, and shows whether the values have a possible size.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from flead_common.one_visit.accounting import CHECK_FACTOR
from flead_common.one_visit.sums import BOUND
from flead_common.secure.masking import Words
from flead_server.storage.link_records import LinkRecord, Part, as_words

_DEVIATIONS = 7
"""An honest value is further out than this with a chance of 3 in 10¹²."""


def unchecked(records: Mapping[str, LinkRecord], holder: str) -> Iterator[tuple[LinkRecord, Part]]:
    """The parts whose range check `holder` has yet to answer."""
    return ((record, part) for record in records.values() for part in record.parts if holder not in part.checked_by)


def checked(part: Part, holder: str, mask: Words, sigma: int) -> Part:
    """The part with a holder's noised `mask` taken off, and once all holders have answered, with the verdict."""
    remainder = as_words(part.remainder or part.words) - mask
    part = replace(part, remainder=remainder.tobytes().hex(), checked_by=(*part.checked_by, holder))
    if len(part.checked_by) < len(part.holders):
        return part
    limit = part.covered * BOUND + _DEVIATIONS * CHECK_FACTOR * sigma * math.sqrt(len(part.holders))
    return replace(part, remainder="", is_in_range=bool(np.abs(remainder.view("<i8").astype(float)).max() <= limit))
