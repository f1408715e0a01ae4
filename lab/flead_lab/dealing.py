"""Dealing votes out to clients at random, whoever cast them."""

import random
from collections.abc import Iterable

from flead_common.annotations import Example, item_key
from flead_common.seeds import derive_seed


def dealt(votes: Iterable[Example], clients: int, seed: int) -> dict[str, list[Example]]:
    """Each client gets as many as any other, and may get several votes on one item."""
    pile = sorted(votes, key=lambda vote: (item_key(vote.texts), vote.label))
    random.Random(derive_seed("dealing", seed)).shuffle(pile)
    return {f"client {number + 1}": pile[number::clients] for number in range(clients)}
