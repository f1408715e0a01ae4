"""Seeded histories of all that can befall a secure study, in any order, and what must hold in each of them."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from flead_common.errors import OutsideTerms, UserError
from flead_common.protocol.codes import State
from flead_common.secure.masking import from_words
from flead_common.secure.messages import ListEntry, SumList
from flead_server.membership import administration
from flead_server.membership.ledger import Ledger
from flead_server.monitoring import wording
from flead_server.monitoring.closing import close_round
from flead_server.monitoring.standings import SumStep
from flead_server.withdrawal import erasure
from tests.server.coordination.world import NAMES, World

DAY = 86400.0
MISHAPS = {
    "visit": 24,
    "connect": 5,
    "respond": 6,
    "hang_up": 4,
    "join": 3,
    "revoke": 2,
    "withdraw": 2,
    "kill": 2,
    "kill_between_writes": 4,
    "back_up": 4,
    "restore": 3,
    "restore_after_opening": 2,
    "close": 4,
    "wait": 4,
    "lose_key": 2,
    "vanish": 1,
    "lack_labels": 2,
    "pause": 1,
    "invite_helper": 0.5,
}


class History:
    def __init__(self, world, helpers):
        self.world, self.draw, self.told = world, world.draw, []
        world.invite(*(f"helper{number}" for number in range(helpers)), helper=True)
        world.invite(*NAMES[: self.draw.randint(2, 6)])
        world.clients[NAMES[1]].has_held_out = self.draw.random() < 0.7
        world.on_checkpoint = self.check_mean

    def script(self):
        for _ in range(self.draw.randint(5, 45)):
            (mishap,) = self.draw.choices(list(MISHAPS), list(MISHAPS.values()))
            yield from self.befall(mishap, self.draw.choice(sorted(self.world.kits.keys() - self.world.gone) or [None]))
            # Otherwise the next mishap reaches the server in the same turn.
            if mishap.startswith(("kill", "restore", "withdraw", "respond")) or self.draw.random() < 0.8:
                yield
        self.world.writes_left = None
        yield from self.follow_status()
        self.check_in_model(self.world.status())

    def befall(self, mishap, name):
        world = self.world
        holders = [each.name for each in world.state.round.holders] if world.state else []
        holder = self.draw.choice(holders or [name])
        self.told.append(f"{mishap} {holder if mishap in ('lose_key', 'vanish') else name}")
        match mishap if name else "join":
            case "visit":
                yield from world.visit(name)
            case "connect" | "hang_up":
                getattr(world, mishap)(name)
            case "respond":
                yield
                world.respond(self.draw.choice([*world.online] or [name]))
            case "join":
                world.join()
            case "revoke":
                world.revoke(name)
            case "withdraw" if name in NAMES:
                erasure.begin(world.folder, world.kits[name])
            case "kill" | "back_up":
                getattr(world, mishap)()
            case "restore" if (world.path / "backup").exists():
                world.restore()
            case "restore_after_opening":
                yield from self.restore_after_opening()
            case "kill_between_writes":
                world.writes_left = self.draw.randrange(16)
            case "close":
                with suppress(UserError):
                    close_round(world.folder)
            case "wait":
                world.now += self.draw.choice([100, DAY, 4 * DAY])
            case "lose_key":
                world.hang_up(holder)
                world.clients[holder].lose_key()
            case "vanish":
                world.hang_up(holder)
                world.gone.add(holder)
            case "lack_labels":
                world.clients[name].has_labels ^= True
            case "pause":
                administration.set_paused(world.folder, not world.folder.pause_mark.exists())
            case "invite_helper" if sum(each.is_helper for each in world.kits.values()) < 2:
                world.invite(f"helper{len(world.clients)}", helper=True)

    def restore_after_opening(self):
        """Chance alone would seldom have holders open a round between a backup and its restoring."""
        world = self.world
        present = [name for name in world.kits if name not in world.gone]
        helpers, others = [name for name in present if name not in NAMES], [name for name in present if name in NAMES]
        early = others[: self.draw.choice([2, 3, 3, 4])]
        yield from world.visit(*helpers, *early, *early[:1])
        world.back_up()
        yield from world.visit(*others[len(early) : 3])
        with suppress(UserError):
            close_round(world.folder)
        yield from world.visit(*helpers, *early, *early)
        world.restore()

    def follow_status(self):
        """An operator who does only what the status says. No time passes unless it says so."""
        world = self.world
        for _ in range(40):
            yield from world.quiet()
            yield from world.quiet()
            status = world.status()
            self.told.append(headline := wording.headline(status, world.now))
            self.check_in_model(status)
            if status.state == State.FINISHED:
                return
            if status.state == State.PAUSED:
                administration.set_paused(world.folder, False)
            elif status.state == State.BETWEEN_ROUNDS:
                world.now += 300
            elif wording.awaited(status) and status.state in (State.TRAINING, State.SCORING):
                holders = [each.name for each in status.holders if each.is_awaited]
                yield from self.call_in(holders or [each.name for each in status.annotators if each.is_awaited])
            elif status.open_round and status.open_round.sum_step == SumStep.REGISTERING and "connect" in headline:
                if len(status.annotators) < 2:
                    world.join()
                yield from self.call_in([each.name for each in status.annotators])
            else:
                assert "invited" in headline or "more annotators" in headline, "the status names nothing to do"
                world.join()
        raise AssertionError("the study does not end")

    def call_in(self, names):
        for name in names:
            self.world.clients[name].has_labels = True
            if name in self.world.gone:
                self.world.revoke(name)
            else:
                yield from self.world.visit(name)

    def check_mean(self, checkpoint):
        """It is the mean of one opened sum, whose senders are its members."""
        record = checkpoint.record
        step = checkpoint.weights["own"] - self.world.store.open(record.round - 1).weights["own"]
        assert {NAMES[place] for place in np.flatnonzero(step)} == set(record.members) and len(record.members) >= 3
        updates = (sent for sent, _ in self.world.opened_sums() if sent[0].purpose == "update")
        means = (np.mean([from_words(each.clear)[1:] for each in sent], axis=0) for sent in updates)
        assert any(np.allclose(mean, step, rtol=0, atol=1e-6) for mean in means)

    def check_in_model(self, status):
        world, ledger = self.world, Ledger.read(self.world.folder)
        weights = world.store.open(status.best_round or 0).weights["own"]
        in_model = {NAMES[place] for place in np.flatnonzero(weights)}
        assert not in_model & {each.name for each in ledger.withdrawals.values() if each.name in status.withdrawn}
        for name, kit in world.kits.items():
            assert world.network.mailbox.board.notice(name, kit.node).in_model == (name in in_model)
        assert {each.name for each in status.annotators if each.in_model} == in_model & world.kits.keys()


def played(template, path, seed):
    with pytest.MonkeyPatch.context() as patch:
        deadline, final_wait = [None, DAY][seed // 3 % 2], [60.0, DAY][seed // 6 % 2]
        world = World(template, path, patch, seed, deadline=deadline, final_wait=final_wait)
        history = History(world, helpers=seed % 3)
        try:
            world.play(history.script())
        except Exception as error:
            error.add_note("\n".join([f"History {seed}:", *history.told]))
            raise
        ask_for_more(world)
    return world


def ask_for_more(world):
    """The server asks each holder for other lists of what it has kept: all of a slot, all but one, and two."""
    holders, by_slot = {each.holder.public_key: each.holder for each in world.clients.values()}, {}
    world.as_played = list(world.opened_sums())
    for key, upload in world.uploads.items():
        by_slot.setdefault((upload.slot, upload.keys, upload.purpose), {})[upload.sender] = key
    for (slot, keys, purpose), ids in by_slot.items():
        for names in (list(ids), list(ids)[1:], list(ids)[:2]):
            for place, key in enumerate(keys):
                entries = {name: ListEntry(ids[name], world.uploads[ids[name]].sealed[place].hex()) for name in names}
                with suppress(OutsideTerms):
                    if key in holders and (opening := holders[key].open(SumList(slot, entries))):
                        world.note_opening(holders[key], purpose, opening)


def check_opened_once(world):
    slots = Counter((each.sender, each.slot.name) for sent, _ in world.as_played for each in sent)
    assert set(slots.values()) == {1}


def check_nothing_else_opens(world):
    """Solve for all that follows from what the server ever received, as if the holders added no noise.

    The unknowns are each person's values and each mask. Whatever follows must be disjoint sums of three people or more.
    """
    for sent, totals in world.opened_sums():
        if sent[0].purpose != "scores":
            assert np.array_equal(sum(each.masked for each in sent) - sum(totals), sum(each.clear for each in sent))
    masks = [(each.masked - each.clear)[:2].tobytes() for each in world.uploads.values()]
    assert len({bytes(16), *masks}) == 1 + len(masks), "a mask is missing, or is used twice"
    for purpose in ("update", "scores", "ballot"):
        uploads = {key: each for key, each in world.uploads.items() if each.purpose == purpose}
        value_of = {key: (each.sender, each.clear.tobytes()) for key, each in uploads.items()}
        values = list(dict.fromkeys(value_of.values()))
        unknowns = [*values, *((key, holder) for key, each in uploads.items() for holder in each.keys)]
        known = [{value_of[key], *((key, holder) for holder in each.keys)} for key, each in uploads.items()]
        known += {
            frozenset((key, each.key) for key in each.uploads) for each in world.openings if each.purpose == purpose
        }
        if not known:
            continue
        equations = np.array([[unknown in each for unknown in unknowns] for each in known], float)
        of_values, of_masks = np.split(equations, [len(values)], axis=1)
        for row in _projection(of_values - _projection(of_masks.T) @ of_values):
            senders = [values[place][0] for place in np.flatnonzero(np.abs(row) > 1e-6)]
            is_one_sum = len(set(senders)) >= 3 and np.allclose(row[np.abs(row) > 1e-6], 1 / len(senders))
            assert is_one_sum or not senders, f"more than a sum follows, about the {purpose} of {senders}"


def _projection(rows):
    """Onto their span."""
    _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[sizes > 1e-8].T @ directions[sizes > 1e-8]


@pytest.fixture(
    scope="module", params=[0, 20, *(pytest.param(first, marks=pytest.mark.slow) for first in range(40, 1000, 20))]
)
def worlds(request, template, tmp_path_factory):
    """Each has been played to its end, with its checkpoints and `in_model` checked on the way."""
    seeds = range(request.param, request.param + 20)
    return [played(template, tmp_path_factory.mktemp("world"), seed) for seed in seeds]


def test_every_study_ends_with_nobodys_slot_in_two_sums(worlds):
    for world in worlds:
        assert world.store.newest_record().finished
        check_opened_once(world)


def test_all_that_the_server_ever_received_opens_no_upload_and_no_difference_of_sums(worlds):
    for world in worlds:
        check_nothing_else_opens(world)
