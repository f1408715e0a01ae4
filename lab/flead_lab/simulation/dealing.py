"""Studies that a pooled file could have come from: with its votes dealt out at random, or with fewer on each item."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from flead_common.items.annotations import Example, item_key
from flead_common.seeds import derive_seed
from flead_lab.evaluation.results import Corpus, Ints


def dealt(votes: Iterable[Example], clients: int, seed: int) -> dict[str, list[Example]]:
    """Each client gets as many as any other, and may get several votes on one item."""
    pile = sorted(votes, key=lambda vote: (item_key(vote.texts), vote.label))
    random.Random(derive_seed("dealing", seed)).shuffle(pile)
    return {f"client {number + 1}": pile[number::clients] for number in range(clients)}


def thinned(corpus: Corpus, parts: Sequence[Ints], overlap: int, seed: int) -> Corpus:
    """Each item keeps the votes of `overlap` annotators: those who have had the fewest of its part's items so far."""
    by_item: dict[int, dict[int, int]] = defaultdict(dict)
    for row, (item, who, _) in enumerate(corpus.votes.tolist()):
        by_item[item][who] = row
    kept, draw = list[int](), random.Random(derive_seed("overlap", seed))
    for items in parts:
        loads = Counter[int]()
        for item in sorted(items.tolist(), key=lambda item: item_key(corpus.texts[item])):
            people = sorted(by_item[item], key=corpus.annotators.__getitem__)
            loads.update(chosen := sorted(people, key=lambda who: (loads[who], draw.random()))[:overlap])
            kept += [by_item[item][who] for who in chosen]
    return replace(corpus, votes=corpus.votes[sorted(kept)])
