import random
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from flead_server.texts.allocation import allocate


def dealt(hands, items, overlap=3, common=(), fixed=None, left_behind=()):
    options = {"overlap": overlap, "common": common, "fixed": fixed or {}, "left_behind": left_behind}
    return allocate(hands, items=items, rng=random.Random(0), **options)


def fresh(people):
    return {f"person {number}": [] for number in range(people)}


def copies(hands):
    assert all(len(set(hand)) == len(hand) for hand in hands.values())
    return Counter(item for hand in hands.values() for item in hand)


def spread(hands):
    return max(map(len, hands.values())) - min(map(len, hands.values()))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 9), st.integers(10, 60), st.integers(1, 5), st.integers(0, 30))
def test_each_item_of_each_batch_goes_to_overlap_annotators_in_even_shares(people, items, overlap, more):
    first = dealt(fresh(people), items, overlap)
    second = dealt(first, items + more, overlap)
    assert copies(first) == dict.fromkeys(range(items), min(overlap, people))
    assert copies(second) == dict.fromkeys(range(items + more), min(overlap, people))
    assert spread(first) <= 1 and spread(second) <= 1
    assert all(second[name][: len(hand)] == hand for name, hand in first.items())


def test_each_annotator_has_an_order_of_their_own_and_meets_every_other():
    assert len({tuple(hand) for hand in dealt(fresh(3), 50).values()}) == 3
    hands = dealt(fresh(6), 300, overlap=2)
    assert all(set(one) & set(other) for one in hands.values() for other in hands.values())


def test_the_open_sample_goes_to_everyone():
    counts = copies(dealt(fresh(5), 100, common={3, 7}))
    assert counts == {item: 5 if item in (3, 7) else 3 for item in range(100)}


def test_annotators_who_come_one_by_one_end_with_even_shares():
    hands = {}
    for name in fresh(7):
        hands = dealt({**hands, name: []}, 210, common={0})
    assert copies(hands) == {item: 3 if item else 7 for item in range(210)}
    assert spread(hands) <= 1


def test_a_late_joiner_takes_only_what_the_others_have_not_reached():
    before = dealt(fresh(4), 200)
    after = dealt({**before, "late": []}, 200, fixed=dict.fromkeys(before, 60))
    assert all(after[name][:60] == hand[:60] for name, hand in before.items())
    assert set(copies(after).values()) == {3}
    assert spread(after) <= 1


def test_one_who_joins_when_all_is_labelled_still_gets_a_share():
    before = dealt(fresh(4), 200)
    after = dealt({**before, "late": []}, 200, fixed=dict.fromkeys(before, 150))
    assert len(after.pop("late")) == 120
    assert after == before


def test_what_a_leaver_had_not_labelled_is_dealt_again():
    hands = dealt(fresh(5), 100)
    gone = hands.pop("person 0")
    counts = copies(dealt(hands, 100, left_behind=gone[:20]))
    assert counts == {item: 2 if item in gone[:20] else 3 for item in range(100)}


def test_an_item_that_only_a_leaver_held_is_dealt_again_even_if_they_labelled_it():
    hands = dealt(fresh(3), 30, overlap=1)
    gone = hands.pop("person 0")
    assert copies(dealt(hands, 30, overlap=1, left_behind=gone)) == dict.fromkeys(range(30), 1)
