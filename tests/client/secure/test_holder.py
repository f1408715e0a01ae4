import secrets
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from flead_client.secure import holder as holder_module
from flead_client.secure.holder import KeyHolder
from flead_common.errors import OutsideTerms, UserError
from flead_common.secure.masking import WORD, Slot, add_mask, seal, upload_id
from flead_common.secure.messages import ListEntry, RemovalRequest, SumList

EXACT, NOISED = Slot("update-1", 8), Slot("scores-1", 402, ((1, 0), (400, 1000)))


@pytest.fixture
def start(tmp_path):
    """Starts the holder anew from its folder."""
    return lambda **options: KeyHolder("study", SimpleNamespace(path=tmp_path), **options)


def uploaded(holder, names, slot=EXACT):
    """A list with a new upload of each sender, and each one's mask."""
    entries, masks = {}, {name: np.zeros(slot.length, WORD) for name in names}
    for name in names:
        add_mask(masks[name], seed := secrets.token_bytes(32))
        sealed = seal(seed, holder.public_key, slot.context("study", name))
        entries[name] = ListEntry(upload_id([sealed]), sealed.hex())
    return SumList(slot, entries), masks


def only(listed, names):
    return replace(listed, entries={name: listed.entries[name] for name in names})


def told(opening):
    return dict(opening.uploads), bytes(opening.total)


def test_it_answers_with_the_total_of_the_masks(start):
    listed, masks = uploaded(start(), "abc")
    ids = {name: entry.upload for name, entry in listed.entries.items()}
    assert told(start().open(listed)) == (ids, sum(masks.values()).tobytes())


def test_it_adds_all_of_the_noise_and_only_where_the_slot_says(start):
    listed, masks = uploaded(start(), "abc", NOISED)
    noise = (sum(masks.values()) - np.frombuffer(start().open(listed).total, WORD)).view("<i8")
    assert noise[0] == noise[-1] == 0 and 750 < noise[1:-1].std() < 1250


def test_fewer_than_three_are_refused_and_spend_nothing(start):
    listed, _ = uploaded(start(), "abc")
    with pytest.raises(OutsideTerms, match="fewer than 3"):
        start().open(only(listed, "ab"))
    for padding in (ListEntry("id", "00" * 80), listed.entries["a"]):
        assert start().open(replace(listed, entries={**listed.entries, "c": padding})) is None
    assert list(start().open(listed).uploads) == list("abc")


def test_an_unreadable_seed_is_left_out(start):
    listed, masks = uploaded(start(), "abc")
    uploads, total = told(start().open(replace(listed, entries={**listed.entries, "d": ListEntry("id", "zz")})))
    assert list(uploads) == list("abc") and total == sum(masks.values()).tobytes()


def test_asked_again_after_a_restart_it_gives_the_same_bytes_with_the_same_noise(start):
    listed, _ = uploaded(start(), "abc", NOISED)
    assert told(start().open(listed)) == told(start().open(listed))


@pytest.mark.parametrize("second", ["abc", "abcde", "def"])
def test_a_conflicting_list_gets_the_recorded_one(start, second):
    listed, _ = uploaded(start(), "abcdef")
    first = told(start().open(only(listed, "abcd")))
    assert told(start().open(only(listed, second))) == first


@pytest.mark.parametrize("slot", [NOISED, replace(NOISED, noise=()), replace(NOISED, length=500)])
def test_a_persons_new_upload_to_a_spent_slot_stays_shut_as_under_another_kit(start, slot):
    first = told(start().open(uploaded(start(), "abc", NOISED)[0]))
    assert told(start().open(uploaded(start(), "axy", slot)[0])) == first


def test_other_people_and_other_slots_are_opened_apart(start):
    start().open(uploaded(start(), "abc")[0])
    for listed, masks in (uploaded(start(), "def"), uploaded(start(), "abc", Slot("update-2", 8))):
        assert bytes(start().open(listed).total) == sum(masks.values()).tobytes()


def test_seeds_do_not_open_with_less_noise_than_their_senders_meant(start):
    assert start().open(replace(uploaded(start(), "abc", NOISED)[0], slot=replace(NOISED, noise=()))) is None


@pytest.mark.parametrize(
    "slot",
    [Slot("a", -1), Slot("a", 2**40), Slot("a", 2, ((3, 1),)), Slot("a", 2, ((1, -1),)), Slot("a", 2, ((-1, 1),))],
)
def test_an_impossible_slot_is_refused(start, slot):
    with pytest.raises(OutsideTerms, match="impossible"):
        start().open(replace(uploaded(start(), "abc")[0], slot=slot))


def test_a_list_that_cannot_be_recorded_is_not_answered(start, monkeypatch):
    def full(*_, **__):
        raise OSError("the disk is full")

    listed, _ = uploaded(start(), "abc")
    monkeypatch.setattr("flead_client.record_file.write_file", full)
    with pytest.raises(OSError, match="full"):
        start().open(listed)


@pytest.mark.parametrize("damage", [b"", b"[{", b"{}", b"[{}]", b"null", b"\xff"])
def test_a_damaged_record_opens_nothing_and_its_remedy_takes_the_key_too(start, tmp_path, damage):
    listed, _ = uploaded(start(), "abcd")
    start().open(listed)
    (record,) = (tmp_path / "holder").glob("*.json")
    record.write_bytes(damage)
    with pytest.raises(UserError, match=r"is damaged.*--take-over"):
        start().open(only(listed, "abc"))
    assert start(renew=True).open(only(listed, "abc")) is None


def test_a_kill_while_the_key_is_renewed_never_leaves_the_key_without_its_record(start, tmp_path, monkeypatch):
    def remove_records_and_die(folder, **_):
        for path in folder.glob("*.json"):
            path.unlink()
        raise KeyboardInterrupt

    listed, _ = uploaded(start(), "abcd")
    start().open(listed)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(holder_module.shutil, "rmtree", remove_records_and_die)
        start(renew=True)
    assert start().open(only(listed, "abc")) is None


def test_its_key_and_record_are_private(start, tmp_path):
    start().open(uploaded(start(), "abc")[0])
    assert [path.stat().st_mode & 0o077 for path in (tmp_path / "holder").iterdir()] == [0, 0]


@pytest.mark.parametrize("slot", [EXACT, NOISED, Slot("a", 8, ((8, 0),))])
def test_no_upload_is_opened_alone_where_any_value_has_no_noise(start, slot):
    start().open(uploaded(start(), "abc", slot)[0])
    with pytest.raises(OutsideTerms, match="has no noise"):
        start().open_alone(RemovalRequest(slot.name, "a", 0, []))
