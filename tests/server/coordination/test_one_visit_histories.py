"""Seeded histories of a one-visit study that hands out its texts, with the real annotator's record and the real fit.

Each item's query vector has a coordinate of its own, so an upload shows which answers are in it.
"""

import shutil
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from flead_client.secure import holder as holder_module
from flead_client.secure.uploader import Uploader
from flead_client.training.annotator import Annotator, Machine
from flead_client.training.one_visit import SentAnswers
from flead_common.errors import UserError
from flead_common.items.annotations import Example
from flead_common.one_visit import fit
from flead_common.one_visit.sums import BOUND, QUERY_SIZE, SumLayout
from flead_common.protocol.codes import Outcome, State
from flead_common.protocol.messages import Answer
from flead_common.tables import Item
from flead_common.texts.calls import ProgressReport
from flead_server.membership import administration
from flead_server.monitoring import wording
from flead_server.monitoring.closing import close_round
from flead_server.rounds import one_visit
from flead_server.storage.identity import settle_terms
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.assignments import current_plan
from flead_server.texts.files import TextFiles, all_items, read_reports, write_batch, write_reports
from flead_server.texts.vectors import TextVectors
from flead_server.withdrawal import erasure
from tests.server.coordination.world import NAMES, Client, World
from tests.support.study import Study
from tests.support.tiny import LABELS

DAY, BATCH = 86400.0, 6
LAYOUT = SumLayout(LABELS, "text_classification")
SIGMA = LAYOUT.sigma(3, 1e-6)
MISHAPS = {
    "finish": 24,
    "label_some": 5,
    "visit": 10,
    "open": 8,
    "connect": 3,
    "respond": 4,
    "drop_upload": 3,
    "add": 5,
    "join": 3,
    "revoke": 1.5,
    "withdraw": 3,
    "withdraw_while_opening": 1.5,
    "add_while_opening": 1.5,
    "kill": 2,
    "kill_between_writes": 4,
    "back_up": 3,
    "restore": 2,
    "close": 5,
    "wait": 3,
    "lose_key": 1,
    "lose_record": 0.5,
    "vanish": 1,
}


class Labeller(Client):
    def __init__(self, world, name):
        super().__init__(world, name)
        self.world, self.votes, self.told = world, {}, []

    def label(self, share=1.0):
        files, world = TextFiles(self.world.folder), self.world
        assigned = current_plan(files, world.settings).assignments[self.name]
        for item in assigned.items[: round(share * len(assigned.items))]:
            self.votes.setdefault(item, world.draw.choice([*LABELS, None]))
        report = ProgressReport(len(self.votes.keys() & assigned.items), assigned.edition)
        write_reports(files, {**read_reports(files), self.name: report})

    def reply(self, message):
        files, votes = TextFiles(self.world.folder), self.votes.items()
        assigned = current_plan(files, self.world.settings).assignments[self.name]
        if not assigned.is_done(read_reports(files).get(self.name, ProgressReport())):
            return Answer(Outcome.LABELLING).reply_to(message)
        self._annotator = Annotator(
            self.name,
            self.terms,
            Machine(None),
            lambda: [Example((f"text {item}",), label) for item, label in votes if label],
            print,
            unsure=lambda: [(f"text {item}",) for item, label in votes if not label],
            sent=SentAnswers(self.state.path / "answers.json", self.told.append),
        )
        duties = SimpleNamespace(state=self.state, tell_holders=len, listen=lambda said: self.told.append(said.text))
        return Uploader(self, None, duties).respond(message)

    def answer(self, asked, fresh):
        if (answer := self._annotator.answer(asked)).item_sum:
            self.clear["update"] = np.frombuffer(answer.item_sum.words, "<i8") * 2.0**-28
        return answer


class OneVisitWorld(World):
    """A holder's noise is its standard deviation, so that a total shows exactly whose noise is in it."""

    new_client, algorithm = Labeller, one_visit.OneVisit

    def __init__(self, template, path, patch, seed=0, **settings):
        super().__init__(template, path, patch, seed, **settings)
        patch.setattr(one_visit, "time", SimpleNamespace(time=lambda: self.now))
        patch.setattr(one_visit, "Reader", lambda *_: None)
        patch.setattr(holder_module, "discrete_gaussian", lambda variance, _: round(variance**0.5))
        patch.setattr(holder_module, "random", SimpleNamespace(SystemRandom=lambda: SimpleNamespace(gauss=float)))
        # The fit's quality is tested elsewhere.
        patch.setattr(fit.LabelModel, "fit", lambda _, seen: np.zeros((seen[0].features.shape[1] + 1, len(LABELS))))
        self.add()

    def ballot(self):
        return None

    def add(self):
        files = TextFiles(self.folder)
        if (numbers := range(first := len(all_items(files)), first + BATCH)).stop > QUERY_SIZE:
            return
        with files.locked():
            write_batch(files, self.settings.task, [Item(None, (f"text {number}",)) for number in numbers])
        (folder := TextVectors(files, self.settings).folder).mkdir(exist_ok=True)
        np.save(folder / f"{files.batch_count:04d}-0000000.npy", np.random.default_rng(first).normal(size=(BATCH, 2)))
        np.save(folder / f"queries-{files.batch_count:04d}.npy", BOUND * np.eye(QUERY_SIZE, dtype=np.int16)[numbers])

    def finish(self, *names, share=1.0):
        for name in names:
            self.clients[name].label(share)
            yield from self.visit(name)

    def close(self):
        with suppress(UserError):
            close_round(self.folder)

    def in_model(self):
        return {each.name: each.in_model for each in self.status().annotators}

    def in_sums(self):
        """For each sender in each stored sum: the sum, their name, and what their masked upload hides."""
        clear = {each.masked.tobytes().hex(): each.clear.view("<i8") for each in self.uploads.values()}
        sums = read_sums(self.folder)
        return [(each, name, clear[own.words]) for each in sums for name, own in each.senders.items()]


def labelled_items(clear):
    return np.flatnonzero(clear.reshape(LAYOUT.shape)[:, :-1].any(axis=1)).tolist()


class History:
    def __init__(self, world, helpers):
        self.world, self.draw, self.told = world, world.draw, []
        world.invite(*(f"helper{number}" for number in range(helpers)), helper=True)
        world.invite(*NAMES[: self.draw.randint(3, 6)])

    def present(self, among=NAMES):
        return sorted((self.world.kits.keys() - self.world.gone).intersection(among))

    def holders(self):
        return self.present([each.name for each in self.world.status().holders])

    def script(self):
        for _ in range(self.draw.randint(5, 40)):
            (mishap,) = self.draw.choices(list(MISHAPS), list(MISHAPS.values()))
            yield from self.befall(mishap, self.draw.choice(self.present() or [None]))
            yield
        self.world.writes_left = None
        yield from self.follow_status()
        self.check_sums()
        self.check_in_model()
        self.check_nothing_is_lost()

    def befall(self, mishap, name):
        world, holder = self.world, self.draw.choice(self.holders() or [name])
        self.told.append(f"{mishap} {holder if mishap in ('lose_key', 'vanish') else name}")
        match mishap if name else "join":
            case "finish" | "label_some":
                yield from world.finish(name, share=1.0 if mishap == "finish" else 0.5)
            case "visit":
                yield from world.visit(name)
            case "open":
                yield from world.visit(*self.holders())
            case "connect":
                world.connect(name)
            case "respond":
                world.respond(self.draw.choice([*world.online] or [name]))
            case "drop_upload":
                world.clients[name].label()
                world.connect(name)
                yield
                world.respond(name)
                world.kill()
            case "add" | "close" | "kill" | "back_up":
                getattr(world, mishap)()
            case "join":
                world.join()
            case "revoke":
                world.revoke(name)
            case "withdraw":
                erasure.begin(world.folder, world.kits[name])
            case "withdraw_while_opening" | "add_while_opening":
                yield from world.finish(*self.present())
                world.connect(holder)
                yield
                yield from self.befall(mishap.partition("_")[0], name)
            case "restore" if (world.path / "backup").exists():
                world.restore()
            case "kill_between_writes":
                world.writes_left = self.draw.randrange(16)
            case "wait":
                world.now += self.draw.choice([100, DAY, 4 * DAY])
            case "lose_key":
                world.hang_up(holder)
                world.clients[holder].lose_key()
            case "lose_record":
                for file in ("answers.json", "sent.json"):
                    (world.path / name / file).unlink(missing_ok=True)
            case "vanish":
                world.hang_up(holder)
                world.gone.add(holder)

    def follow_status(self):
        """An operator who does only what the status and the server's warnings say."""
        world, refusals = self.world, 0
        for _ in range(30):
            yield from world.quiet()
            yield from world.quiet()
            status = world.status()
            self.told.append(headline := wording.headline(status, world.now))
            if status.state == State.FINISHED:
                return
            awaited = [each.name for each in status.holders if each.is_awaited]
            awaited = awaited or [each.name for each in status.annotators if each.is_awaited]
            if status.state == State.WAITING_FOR_ANNOTATORS:
                world.join()
            elif world.state.refused and world.state.refused == world.state.lists:
                assert any("--take-over" in each for each in world.warnings)
                assert "refused" in headline and not any(each.is_awaited for each in status.holders)
                if (refusals := refusals + 1) % 2 == 0 and self.holders():
                    world.hang_up(holder := self.holders()[0])
                    world.clients[holder].lose_key()
                yield from self.call_in(sorted(world.kits))
            elif awaited:
                yield from self.call_in(awaited)
            elif "hold a key" in headline and len(status.annotators) > 1:
                yield from self.call_in([each.name for each in status.annotators])
            else:
                assert any(each in headline for each in ("more annotators", "hold a key")), "nothing to do"
                world.join()
        raise AssertionError("the study does not end")

    def call_in(self, names):
        for name in names:
            if name in self.world.gone:
                self.world.revoke(name)
            else:
                yield from (self.world.finish if name in NAMES else self.world.visit)(name)

    def check_sums(self):
        """Each total is its senders' answers and the holders' noise, and the same holders open no answer twice."""
        world, in_sums = self.world, self.world.in_sums()
        for opened in (each for each in read_sums(world.folder) if each.senders):
            leavers, holders = len(opened.spent) - len(opened.senders), len(opened.holders)
            own = sum(clear for each, _, clear in in_sums if each.number == opened.number)
            assert len(opened.senders) >= 3 and holders and opened.variance == holders * SIGMA**2 * (1 + 4 * leavers)
            assert (opened.total == own + holders * SIGMA * (1 - 2 * leavers)).all()
        for _, name, clear in in_sums:
            given = clear.reshape(LAYOUT.shape).argmax(axis=1)
            assert all(LABELS[given[item]] == world.clients[name].votes[item] for item in labelled_items(clear))
        uploads = (each for sent, _ in world.opened_sums() if len(sent) > 1 for each in sent)
        opened = Counter((each.sender, each.slot, item) for each in uploads for item in labelled_items(each.clear))
        assert set(opened.values()) <= {1}
        stored = Counter((name, item) for _, name, clear in in_sums for item in labelled_items(clear))
        assert set(stored.values()) <= {1}

    def check_in_model(self):
        """An upload's last column has blanks beside "unsure", so the count lies between two bounds."""
        world, in_sums = self.world, self.world.in_sums()
        assert not {name for _, name, _ in in_sums} & (set(world.status().withdrawn) - world.kits.keys())
        for name, count in world.in_model().items():
            labels = sum(len(labelled_items(clear)) for _, sender, clear in in_sums if sender == name)
            unsure = list(world.clients[name].votes.values()).count(None)
            assert labels <= count <= labels + unsure
            assert world.network.mailbox.board.notice(name, world.kits[name].node).in_model == bool(count)

    def check_nothing_is_lost(self):
        """A label that is in no sum is still to be sent, or is withdrawn, or somebody was told of its loss."""
        world, in_sums = self.world, self.world.in_sums()
        if any("deleted a whole sum" in each for each in world.warnings):
            return
        deal, demand = current_plan(TextFiles(world.folder), world.settings), world.state.conditions.demand
        for name in self.present():
            client = world.clients[name]
            if f"withdraw {name}" in self.told or any("is lost" in each for each in client.told):
                continue
            summed = {item for _, sender, clear in in_sums if sender == name for item in labelled_items(clear)}
            asked = world.network._plan.instruction_for(name, demand)
            votes = {(f"text {item}",): label for item, label in client.votes.items()}
            sent, waiting = SentAnswers(client.state.path / "answers.json", client.told.append), set()
            while rest := sent.summed(asked.visit, LAYOUT, votes, None):
                waiting |= {*labelled_items(np.frombuffer(rest.words, "<i8"))}
                later = replace(asked.visit, upload=asked.visit.upload + rest.parts, sent_before=rest.covered)
                asked = replace(asked, visit=later)
            labels = {item for item in deal.offered(name) if client.votes.get(item)}
            assert labels <= summed | waiting or any("is lost" in each for each in client.told)


@pytest.fixture(scope="module")
def template(tmp_path_factory, unloadable_model):
    """Its id decides the deal."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(administration, "secrets", SimpleNamespace(token_hex=lambda size: "00" * size))
        study = Study(tmp_path_factory.mktemp("template"), unloadable_model, has_texts=True, tuning="linear", rounds=1)
    study.start_from({"head.projection.weight": np.zeros((3, 2), np.float32)})
    return SimpleNamespace(
        path=study.folder.path, settings=study.settings, terms=settle_terms(study.folder, study.settings)
    )


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 300))])
def test_a_study_ends_with_true_sums_and_no_answer_lost_or_opened_twice(template, tmp_path, monkeypatch, seed):
    world = OneVisitWorld(template, tmp_path, monkeypatch, seed, deadline=[None, DAY][seed // 3 % 2], overlap=3)
    history = History(world, helpers=seed % 3)
    try:
        world.play(history.script())
    except Exception as error:
        error.add_note("\n".join([f"History {seed}:", *history.told]))
        raise


@pytest.fixture
def world(template, tmp_path, monkeypatch):
    """Five annotators, who all get every text, and a helper who has registered."""
    made = OneVisitWorld(template, tmp_path, monkeypatch, overlap=5)
    made.invite("hal", helper=True)
    made.invite(*NAMES[:5])
    return made


def test_a_withdrawal_needs_the_helper_and_no_annotator(world):
    def script():
        yield from world.visit("hal")
        yield from world.finish(*NAMES[:5])
        yield from world.visit("hal")
        erasure.begin(world.folder, world.kits[NAMES[0]])
        yield from world.quiet()
        assert not any(world.in_model().values()) and "hal" in wording.headline(world.status(), world.now)
        yield from world.visit("hal")
        assert world.status().state == State.FINISHED and world.in_model() == dict.fromkeys(NAMES[1:5], BATCH)

    world.play(script())


def test_a_withdrawal_that_leaves_two_deletes_the_sum_and_the_model_and_says_so(world):
    def script():
        yield from world.visit("hal")
        yield from world.finish(*NAMES[:3])
        world.close()
        yield from world.visit("hal")
        erasure.begin(world.folder, world.kits[NAMES[0]])
        yield from world.quiet()
        yield from world.quiet()
        assert world.store.rounds() == [0] and not world.in_sums() and "deleted a whole sum" in world.warnings[-1]

    world.play(script())


def test_a_batch_that_is_added_while_a_sum_is_being_opened_is_waited_for(world):
    def script():
        yield from world.visit("hal")
        yield from world.finish(*NAMES[:5])
        world.connect("hal")
        yield
        assert world.state.round.listed
        world.add()
        yield from world.quiet()
        yield from world.finish(*NAMES[:3])
        assert [each.name for each in world.status().annotators if each.is_awaited] == NAMES[3:5]
        yield from world.finish(*NAMES[3:5])
        assert world.in_model() == dict.fromkeys(NAMES[:5], 2 * BATCH)

    world.play(script())


def test_a_late_upload_is_in_no_model_until_three_are_late(world):
    def script():
        yield from world.visit("hal")
        yield from world.finish(*NAMES[:3])
        world.close()
        world.connect("hal")
        yield from world.quiet()
        yield from world.finish(*NAMES[3:5])
        assert world.status().state == State.FINISHED and [*world.in_model().values()] == [BATCH] * 3 + [0, 0]
        world.invite(NAMES[5])
        world.settings = replace(world.settings, overlap=6)
        world.kill()
        yield
        yield from world.finish(NAMES[5])
        yield from world.visit("hal")
        assert world.in_model() == dict.fromkeys(NAMES[:6], BATCH)

    world.play(script())


def test_status_does_not_wait_for_a_holder_who_has_refused_the_list(world):
    def script():
        yield from world.visit("hal")
        yield from world.finish(*NAMES[:3])
        world.back_up()
        yield from world.finish(*NAMES[3:5])
        yield from world.visit("hal")
        world.restore()
        yield
        world.close()
        yield from world.visit("hal")
        assert world.state.refused and not (status := world.status()).holders[0].is_awaited
        assert wording.headline(status, world.now) == "The key holders have refused to open these uploads"
        yield from world.finish(*NAMES[3:5])
        assert (status := world.status()).holders[0].is_awaited and not status.open_round.is_refused

    world.play(script())


def test_of_two_uploads_of_one_kit_that_reach_the_coordinator_together_the_first_counts(world):
    def script():
        yield from world.visit("hal")
        world.clients[NAMES[0]].label()
        world.connect(NAMES[0])
        yield
        assert world.respond(NAMES[0])
        first = (events := world.network.mailbox.events).get_nowait()
        second = replace(first, envelope=Path(shutil.copy(first.envelope, world.path)), done=Future())
        events.put(first)
        events.put(second)
        yield
        assert [each.done.result(0) for each in (first, second)] == [Outcome.UPDATE, Outcome.DUPLICATE]

    world.play(script())
