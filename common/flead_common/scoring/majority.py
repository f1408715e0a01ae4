"""The label that most annotators gave, against which accuracy and F1 are scored."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from flead_common.items.annotations import Texts, item_key
from flead_common.seeds import derive_seed

NO_VOTES = -1


def majority(
    counts: NDArray[np.int64], texts: Sequence[Texts], labels: Sequence[str], seed: int = 0
) -> NDArray[np.int64]:
    """Each item's column of `counts` with the most votes, or NO_VOTES. A hash of `seed` and its text breaks a tie."""
    leading = (counts == counts.max(axis=1, keepdims=True)) & (counts > 0)
    chosen = np.where(leading.any(axis=1), leading.argmax(axis=1), NO_VOTES)
    for item in np.flatnonzero(leading.sum(axis=1) > 1).tolist():
        key = item_key(texts[item]).hex()
        draws = {at: derive_seed("tie", seed, key, labels[at]) for at in np.flatnonzero(leading[item]).tolist()}
        chosen[item] = min(draws, key=draws.__getitem__)
    return chosen
