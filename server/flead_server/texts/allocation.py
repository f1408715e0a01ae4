"""Who labels which item. Items are numbered from 0, in the order in which they were added.

The server knows how many items an annotator has labelled, but not which. They get their items in an order of their own
and work from its start, so the items from that count on are taken to be unlabelled. Where someone has skipped items,
that is a little off, and an item ends with a vote more or less than `overlap`.
"""

import heapq
import random
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

ItemNumbers = dict[str, list[int]]
"""Each annotator's assignment: the numbers of their items, in the order in which they get them."""


def allocate(
    current: Mapping[str, Sequence[int]],
    *,
    items: int,
    overlap: int,
    common: Collection[int],
    fixed: Mapping[str, int],
    left_behind: Sequence[int],
    rng: random.Random,
    returning: Collection[str] = (),
    groups: Mapping[str, str] | None = None,
    removed: Collection[int] = (),
) -> ItemNumbers:
    """Update the assignments, so that each item has `overlap` annotators and the `common` items have everyone.

    Args:
        current: Each annotator's present items, which are none for a newcomer. What they gain comes after those.
        items: How many items the study has.
        overlap: How many annotators each item goes to.
        common: The items that go to everyone.
        fixed: For each annotator, how many of their first items must stay theirs.
        left_behind: An item once for each annotator who labelled it and then left.
        rng: Breaks ties, and shuffles what is gained.
        returning: Those who have their old items back. The others give up what they had taken over from them.
        groups: The group of each annotator who has one. An item goes to as many groups as its copies allow.
        removed: The items that go to nobody. `current` and `common` have none of them.
    """
    held = {name: set(assigned) | set(common) for name, assigned in sorted(current.items())}
    numbers = [item for item in range(items) if item not in removed]
    _cover(held, numbers, overlap, Counter(left_behind), rng)
    loose = {name: [item for item in current[name][fixed.get(name, 0) :] if item not in common] for name in held}
    if regained := {item for name in returning for item in current[name]}:
        _give_back(held, {name: own for name, own in loose.items() if name not in returning}, regained, overlap)
    if newcomers := [name for name in held if not current[name]]:
        _even_out(held, newcomers, {name: [item for item in loose[name] if item in held[name]] for name in held})
        _top_up(held, newcomers, numbers, len(common) + (len(numbers) - len(common)) * overlap // len(held), rng)
    if groups:
        _spread(held, groups, {name: {*current[name][: fixed.get(name, 0)], *common} for name in held}, rng)
    assignments = {}
    for name, own in held.items():
        gained = sorted(own.difference(current[name]))
        rng.shuffle(gained)
        assignments[name] = [item for item in current[name] if item in own] + gained
    return assignments


def _holders(held: Mapping[str, set[int]]) -> Counter[int]:
    return Counter(item for own in held.values() for item in own)


def _cover(
    held: dict[str, set[int]], items: list[int], overlap: int, earlier: Counter[int], rng: random.Random
) -> None:
    """Give each item that lacks annotators to the smallest assignments without it. Random ties mix the groups."""
    holders = _holders(held)
    smallest = [(len(own), rng.random(), name) for name, own in held.items()]
    heapq.heapify(smallest)
    for item in rng.sample(items, len(items)):
        # Labels that left with their annotator reach no later round, so somebody must still hold the item.
        missing = min(max(overlap - earlier[item], 1), len(held)) - holders[item]
        passed = []
        while missing > 0:
            passed.append(name := heapq.heappop(smallest)[2])
            missing -= item not in held[name]
            held[name].add(item)
        for name in passed:
            heapq.heappush(smallest, (len(held[name]), rng.random(), name))


def _give_back(held: dict[str, set[int]], loose: ItemNumbers, regained: set[int], overlap: int) -> None:
    """Take surplus copies of `regained` items from the others, last in an assignment first, as gains come last."""
    holders = _holders(held)
    copies = ((len(own) - place, name, item) for name, own in loose.items() for place, item in enumerate(own))
    for _, name, item in sorted(copies):
        if item in regained and holders[item] > overlap:
            held[name].remove(item)
            holders[item] -= 1


def _even_out(held: dict[str, set[int]], newcomers: Sequence[str], loose: dict[str, list[int]]) -> None:
    """Move items to newcomers from the ends of the largest assignments, which are least likely to be labelled."""
    givers = [(-len(held[name]), name) for name, own in loose.items() if own]
    takers = [(len(held[name]), name) for name in newcomers]
    heapq.heapify(givers)
    heapq.heapify(takers)
    while givers and -givers[0][0] > takers[0][0] + 1:
        giver, taker = heapq.heappop(givers)[1], takers[0][1]
        if (item := loose[giver].pop()) not in held[taker]:
            held[giver].remove(item)
            held[taker].add(item)
            heapq.heapreplace(takers, (len(held[taker]), taker))
        if loose[giver]:
            heapq.heappush(givers, (-len(held[giver]), giver))


def _top_up(
    held: dict[str, set[int]], newcomers: Sequence[str], items: list[int], even: int, rng: random.Random
) -> None:
    """Fill each newcomer's assignment up to `even` with the items that have the fewest annotators.

    This is needed where the others have labelled too much to spare an even part.
    """
    for name in newcomers:
        if (missing := min(max(even, 1), len(items)) - len(held[name])) > 0:
            holders = _holders(held)
            others = [item for item in rng.sample(items, len(items)) if item not in held[name]]
            held[name].update(sorted(others, key=holders.__getitem__)[:missing])


def _spread(
    held: dict[str, set[int]], groups: Mapping[str, str], kept: dict[str, set[int]], rng: random.Random
) -> None:
    """Move a copy of an item to each group that lacks it, from someone whose group has it twice, or who is in none.

    What an annotator has `kept` is never moved. The copy leaves the largest assignment, and joins the smallest.
    """
    members: dict[str, list[str]] = {}
    owners: dict[int, list[str]] = {}
    for name, own in held.items():
        members.setdefault(groups.get(name, ""), []).append(name)
        for item in own:
            owners.setdefault(item, []).append(name)
    for item in rng.sample(sorted(owners), len(owners)):
        copies = Counter(groups.get(name, "") for name in owners[item])
        lacking = sorted(members.keys() - copies.keys() - {""})
        for group in rng.sample(lacking, len(lacking)):
            movable = (name for name in owners[item] if item in held[name] and item not in kept[name])
            if spare := [name for name in movable if name not in groups or copies[groups[name]] > 1]:
                giver = max(spare, key=lambda name: (len(held[name]), rng.random()))
                taker = min(members[group], key=lambda name: (len(held[name]), rng.random()))
                held[giver].remove(item)
                held[taker].add(item)
                copies[groups.get(giver, "")] -= 1
