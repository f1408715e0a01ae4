"""The range check, which leaves garbage out of a sum.

A masked upload of random bytes would spoil its whole sum. So each key holder first gives its mask for each part and
each ballot alone, under heavy noise. That hides the answers, and shows whether the values have a possible size.
"""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from flead_common.one_visit.sums import BOUND
from flead_common.secure.masking import Words
from flead_server.storage.link_records import MaskedValues, Part, as_words

Values = TypeVar("Values", bound=MaskedValues)
_DEVIATIONS = 7
"""An honest value is further out than this with a chance of 3 in 10¹²."""


def checked(values: Values, holder: str, mask: Words, sigma: int) -> Values:
    """The values with a holder's `mask` and its noise of `sigma` taken off, and after the last holder, the verdict."""
    remainder = as_words(values.remainder or values.words) - mask
    values = replace(values, remainder=remainder.tobytes().hex(), checked_by=(*values.checked_by, holder))
    if len(values.checked_by) < len(values.holders):
        return values
    # A ballot's own size is nothing beside its noise.
    largest = values.covered * BOUND if isinstance(values, Part) else 0
    limit = largest + _DEVIATIONS * sigma * math.sqrt(len(values.holders))
    return replace(values, remainder="", is_in_range=bool(np.abs(remainder.view("<i8").astype(float)).max() <= limit))
