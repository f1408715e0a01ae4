"""Histories that need an exact order of events, or a clock."""

import re

import pytest

from flead_client.secure import uploader
from flead_common.protocol.codes import Outcome
from flead_common.protocol.messages import reply_with
from flead_common.secure.masking import SEALED_SIZE, WORD
from flead_common.secure.messages import Opening, openings_content
from flead_server.membership import administration
from flead_server.monitoring.closing import close_round
from tests.server.coordination.world import NAMES

DAY = 86400.0
FIVE = NAMES[:5]
ANA, BO, CY, DI, ED = FIVE


@pytest.fixture
def helped(new_world):
    """Makes a study of one round, with five annotators and a helper."""

    def make(**settings):
        world = new_world(**{"rounds": 1, **settings})
        world.invite("helper", helper=True)
        world.invite(*FIVE)
        return world

    return make


def scorers(world):
    record = world.store.newest_record()
    assert record.finished
    return {point.round: point.annotators for point in record.curve}.get(record.round)


def test_an_annotator_with_nothing_held_out_does_not_restart_the_final_scoring(helped):
    world = helped()
    world.clients[BO].has_held_out = False
    world.play(world.visit("helper", *FIVE, "helper", *FIVE, "helper"))
    assert scorers(world) == 4


@pytest.mark.parametrize("by_close", [False, True])
def test_a_helper_who_is_there_opens_the_final_scores_when_the_wait_for_an_absentee_ends(helped, by_close):
    def script():
        yield from world.visit("helper", *FIVE, "helper", ANA, BO, CY, DI)
        world.connect("helper")
        yield from world.quiet()
        if by_close:
            close_round(world.folder)
        else:
            world.now += DAY
        yield from world.quiet()

    (world := helped(final_wait=DAY)).play(script())
    assert scorers(world) == 4


def test_the_study_ends_without_final_scores_if_a_helper_who_is_there_never_answers(helped):
    def script():
        yield from world.visit("helper", *FIVE, "helper", *FIVE)
        world.connect("helper")
        yield
        assert not world.store.newest_record().finished
        world.now += DAY
        yield

    (world := helped()).play(script())
    assert scorers(world) is None


def test_those_who_must_send_again_get_their_time_from_when_they_can(helped):
    def script():
        yield from world.visit("helper", *FIVE)
        opened_at = world.state.round.opened_at
        world.invite("second", helper=True)
        administration.revoke(world.folder, "helper")
        yield
        world.now += 2 * DAY
        yield from world.visit("second", ANA, BO, CY, "second")
        assert world.status().open_round.resenders == [DI, ED] and world.state.due < world.now
        yield from world.visit(DI)
        world.now += DAY
        yield from world.visit("second")
        assert world.store.record(1).members == (ANA, BO, CY, DI)
        assert world.store.record(1).seconds == pytest.approx(world.now - opened_at, abs=1)

    (world := helped(deadline=DAY)).play(script())


def test_a_chosen_holder_who_stays_away_is_passed_over_but_not_before_three_days(new_world):
    def script():
        yield from world.visit(ANA, BO, CY, DI, ED)
        due = world.state.due
        for days, holders in [(1, [ANA, BO]), (2.9, [ANA, BO]), (0.2, [BO, CY])]:
            world.now += days * DAY
            yield
            yield
            assert [each.name for each in world.status().holders] == holders
        assert world.state.due == due and world.status().open_round.resenders == [BO, CY, DI, ED]
        assert f"{BO}, {CY}, {DI}, {ED}" in world.warnings[-1]
        yield from world.visit(DI, ED, BO, CY, BO)

    (world := new_world(rounds=1, deadline=DAY)).invite(*FIVE)
    world.play(script())
    assert world.store.record(1).members == (BO, CY, DI, ED)


@pytest.mark.parametrize("loses_key", [False, True])
def test_a_restored_backup_does_not_sum_the_open_sample_twice(helped, loses_key):
    def script():
        yield from world.visit("helper", ANA, BO, CY, DI)
        world.back_up()
        administration.revoke(world.folder, DI)
        yield from world.visit(ED, "helper")
        world.restore()
        yield
        if loses_key:
            world.clients["helper"].lose_key()
        yield from world.visit(*["helper", *FIVE] * 2, "helper")

    (world := helped()).play(script())
    ballots = [sent for sent, _ in world.opened_sums() if sent[0].purpose == "ballot"]
    assert [sorted(each.sender for each in sent) for sent in ballots] == [[ANA, BO, CY, ED]]
    updates = [each.clear.tobytes() for sent, _ in world.opened_sums() for each in sent if each.purpose == "update"]
    assert world.store.rounds() == [0, 1] and len(set(updates)) == len(updates)


def test_whoever_seals_garbage_to_one_of_two_holders_is_named(helped, monkeypatch):
    def script():
        yield from world.visit("helper", "second", ANA, BO, CY, DI)
        seal, spoilt = uploader.seal, world.clients["second"].holder.public_key
        monkeypatch.setattr(uploader, "seal", lambda *it: bytes(SEALED_SIZE) if it[1] == spoilt else seal(*it))
        yield from world.visit(ED, "helper", "second")

    (world := helped()).invite("second", helper=True)
    world.play(script())
    assert world.store.rounds() == [0] and re.search(rf"of {ED}\b.*'flead revoke'", world.warnings[-1])


def test_a_client_that_keeps_spoiling_the_sum_pauses_the_study(helped, monkeypatch):
    monkeypatch.setattr("flead_client.secure.uploader.weight_of", lambda *_: 0.1)
    world = helped()

    def script():
        for _ in range(5):
            yield from world.visit("helper", *FIVE, "helper")
            world.now += 600
            yield

    world.play(script())
    assert world.status().paused and world.store.rounds() == [0]
    assert sum(uploads[0].purpose == "update" for uploads, _ in world.opened_sums()) == 3


@pytest.mark.parametrize("scorers_before", [FIVE[:2], FIVE])
def test_a_paused_study_does_not_finish_in_its_final_scoring(helped, scorers_before):
    def script():
        yield from world.visit("helper", *FIVE, "helper", *scorers_before)
        administration.set_paused(world.folder, True)
        yield from world.visit(*FIVE, "helper")
        world.now += DAY
        yield from world.quiet()
        assert (world.status().state, world.store.newest_record().finished) == ("paused", False)
        administration.set_paused(world.folder, False)
        yield from world.visit("helper")

    (world := helped()).play(script())
    assert world.store.newest_record().finished


@pytest.mark.parametrize(("key", "extra"), [("update", 1), ("scores", 0), ("update:", -1), ("other", 0)])
def test_an_opening_of_the_wrong_length_or_for_no_purpose_is_malformed(helped, key, extra):
    def script():
        yield from world.visit("helper", *FIVE)
        world.connect("helper")
        yield
        request = world.network.mailbox.board.holder_requests["helper"]

        def verdict(key, length):
            content = openings_content({key: Opening({}, bytes(WORD.itemsize * length))})
            return request.screen(reply_with(content, request.envelope(0).message))

        assert verdict("update", 1 + len(NAMES)) == Outcome.OPENED
        assert verdict(key, 1 + len(NAMES) + extra) == Outcome.MALFORMED

    (world := helped()).play(script())
