"""A server that cheats, against a real annotator, uploader and key holder."""

import math
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from flead_client.secure import holder as holder_module
from flead_client.secure.holder import KeyHolder
from flead_client.secure.uploader import Uploader
from flead_client.training.annotator import Annotator, Machine
from flead_client.training.one_visit import SentAnswers
from flead_common.errors import OutsideTerms, UserError
from flead_common.items.annotations import Example, item_key
from flead_common.one_visit.sums import BOUND, QUERY_SIZE, SumLayout
from flead_common.protocol.codes import Purpose
from flead_common.protocol.messages import KEY_SIZE, Answer, Instruction, SecureConfig, Visit
from flead_common.secure.masking import WORD, upload_id
from flead_common.secure.messages import ListEntry, RemovalRequest, SumList, read_upload, slots_of
from flead_common.weights import Weights
from flead_server.storage.identity import settle_terms
from tests.support.study import Study
from tests.support.tiny import LABELS

LAYOUT = SumLayout(LABELS, "text_classification")
SIGMA = LAYOUT.sigma(3, 1e-6)
ONE_HOT = BOUND * np.eye(QUERY_SIZE, dtype=np.int64)


@pytest.fixture(scope="module")
def study(tmp_path_factory, unloadable_model):
    made = Study(tmp_path_factory.mktemp("study"), unloadable_model, has_texts=True, tuning="linear")
    return SimpleNamespace(settings=made.settings, terms=settle_terms(made.folder, made.settings))


class Server:
    """Each request starts its annotator anew from their folder. Items are numbers, and None is "unsure"."""

    def __init__(self, study, path):
        self.study, self.path, self.told = study, path, []
        self.answers = {name: {0: "good", 1: "bad"} for name in ("ana", "bo", "cy")}
        self.holder = self.new_holder("hal")

    def new_holder(self, name):
        (self.path / name).mkdir(exist_ok=True)
        return KeyHolder(self.study.terms.study, SimpleNamespace(path=self.path / name))

    def ask(self, name="ana", items=(0, 1), queries=None, upload=0, sent_before=0):
        (folder := self.path / name).mkdir(exist_ok=True)
        given, terms = self.answers[name].items(), self.study.terms
        annotator = Annotator(
            name,
            terms,
            Machine(None),
            lambda: [Example((str(item),), label) for item, label in given if label],
            print,
            unsure=lambda: [(str(item),) for item, label in given if not label],
            sent=SentAnswers(folder / "answers.json", self.told.append),
        )
        keys = b"".join(item_key((str(item),))[:KEY_SIZE] for item in items)
        vectors = np.asarray(ONE_HOT[list(items)] if queries is None else queries, "<i2").tobytes()
        secure = SecureConfig(("hal",), (self.holder.public_key,), 0, "equal")
        visit = Visit(1, upload, sent_before, keys=keys, queries=vectors)
        asked = Instruction(1, "", terms.fingerprint, self.study.settings, Weights.of({}), False, secure, visit)
        duties = SimpleNamespace(
            state=SimpleNamespace(path=folder), tell_holders=len, listen=lambda said: self.told.append(said.text)
        )
        reply = Uploader(annotator, None, duties).respond(asked.message(2))
        if reply.has_error():
            return None
        self.slot, own = slots_of(asked, terms)[Purpose.UPDATE], Answer.read(reply).item_sum
        (part,) = read_upload(reply).values()
        entry = ListEntry(upload_id(part.sealed), part.sealed[0].hex(), upload, own.parts)
        words = np.frombuffer(bytes(part.words[:]), WORD)
        return SimpleNamespace(entry=entry, words=words, counts=dict(own.counts()), records=list(reply.content))

    def ask_all(self, **request):
        return {name: self.ask(name, **request) for name in self.answers}

    def open(self, uploads, slot=None):
        """The total, with a row for each one-hot vector. None unless the holder answers for these uploads."""
        opening = self.holder.open(SumList(slot or self.slot, {name: each.entry for name, each in uploads.items()}))
        if opening and opening.uploads == {name: each.entry.upload for name, each in uploads.items()}:
            return unmasked(sum(each.words for each in uploads.values()), opening)
        return None

    def open_alone(self, name, upload, leanings=()):
        opening = self.holder.open_alone(RemovalRequest(self.slot.name, name, upload.entry.number, list(leanings)))
        return opening and unmasked(upload.words, opening)


def unmasked(words, opening):
    return (words - np.frombuffer(opening.total, WORD)).view("<i8").reshape(LAYOUT.shape)


@pytest.fixture
def server(study, tmp_path):
    return Server(study, tmp_path)


@pytest.fixture
def no_noise(monkeypatch):
    monkeypatch.setattr(holder_module, "discrete_gaussian", lambda *_: 0)


def test_one_hot_vectors_get_each_answer_under_all_of_the_noise(server):
    total = server.open(server.ask_all())
    total[[0, 1], [0, 1]] -= 3 * BOUND
    assert total.std() == pytest.approx(SIGMA, rel=0.2) and abs(total.mean()) < 6 * SIGMA / math.sqrt(total.size)


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        ({"queries": [ONE_HOT[0] + ONE_HOT[1] // BOUND, ONE_HOT[1]]}, "longer than"),
        ({"queries": np.full((2, QUERY_SIZE), -(2**15))}, "malformed"),
        ({"queries": ONE_HOT[:1]}, "malformed"),
        ({"items": (0, 0)}, "twice"),
    ],
)
def test_an_overlong_vector_or_an_item_twice_gets_nothing(server, asked, why):
    with pytest.raises(OutsideTerms, match=why):
        server.ask(**asked)
    assert not list((server.path / "ana").iterdir())


def test_what_travels_in_clear_is_the_same_whichever_answers_were_given(server):
    server.answers["bo"], server.answers["cy"] = {0: None, 1: None}, {0: "so-so", 1: None}
    first, *others = server.ask_all(items=(0, 1, 2)).values()
    assert first.records == ["upload", "item_sum"] and first.counts["answers"] == 2
    assert all((each.counts, each.records) == (first.counts, first.records) for each in others)


@pytest.mark.parametrize("answers", [{0: "good", 1: "good"}, {0: "good", 1: "bad"}, {0: None}])
def test_asking_again_with_the_vectors_swapped_does_not_show_whether_two_answers_are_equal(server, answers):
    server.answers["ana"] = answers
    first, again, swapped = server.ask(), server.ask(), server.ask(queries=ONE_HOT[[1, 0]])
    assert first.entry == again.entry != swapped.entry and not (first.words == swapped.words).any()


@pytest.mark.parametrize("lie", [{"upload": 1}, {"upload": 7}, {"upload": 2**31 - 1, "sent_before": 1}])
def test_an_answer_is_in_no_later_upload_whatever_the_server_says_of_earlier_ones(server, lie):
    server.ask()
    assert server.ask(**lie) is None


@pytest.mark.parametrize("seed", range(10))
def test_no_order_of_requests_gets_an_answer_into_two_sums(server, no_noise, seed):
    draw, opened, total = np.random.default_rng(seed), 0, np.zeros(LAYOUT.shape, np.int64)
    server.answers, kept = {name: dict.fromkeys(range(8), "good") for name in server.answers}, []
    for _ in range(6):
        items = draw.permutation(8)[: draw.integers(1, 5)]
        kept.append(server.ask_all(items=items, upload=int(draw.integers(4)), sent_before=0))
    distinct = {each["ana"].entry: each for each in kept if each["ana"]}
    for uploads in draw.permutation(list(distinct.values())):
        if (one := server.open(uploads)) is not None:
            opened, total = opened + 1, total + one
    assert opened and total[:, 0].max() == 3 * BOUND


def test_a_list_that_misstates_an_uploads_parts_or_noise_opens_nothing(server):
    server.ask_all(items=[0])
    uploads = server.ask_all()
    for lie in ({"count": 1}, {"number": 1, "count": 1}, {"number": 5}):
        forged = {name: SimpleNamespace(entry=replace(each.entry, **lie)) for name, each in uploads.items()}
        assert server.open(forged) is None
    for lie in ({"noise": ()}, {"noise": ((LAYOUT.length, SIGMA - 1),)}, {"name": "another"}):
        assert server.open(uploads, replace(server.slot, **lie)) is None
    assert server.open(uploads) is not None


def test_answers_of_a_fuller_upload_that_came_too_late_go_with_the_next(server, no_noise):
    early, late = server.ask_all(items=[0]), server.ask_all()
    first, second = server.open(early), server.open(server.ask_all(upload=1, sent_before=1))
    assert (first[:2, :2] // BOUND).tolist() == [[3, 0], [0, 0]]
    assert (second[:2, :2] // BOUND).tolist() == [[0, 0], [0, 3]]
    assert server.open(late) is None and not server.told


def test_a_restored_server_gets_the_opened_upload_again_as_it_was(server):
    first = server.ask()
    server.answers["ana"] |= {0: "bad", 2: "bad"}
    server.ask(items=(0, 1, 2), upload=1, sent_before=2)
    again = server.ask(items=(0, 1, 2))
    assert again.entry == first.entry and (again.words == first.words).all()


def test_with_a_lost_state_folder_only_answers_to_new_items_leave_and_that_is_told(server, no_noise):
    server.open(server.ask_all())
    shutil.rmtree(server.path / "ana")
    for own in server.answers.values():
        own[2] = "so-so"
    total = server.open(server.ask_all(items=(0, 1, 2), upload=1, sent_before=2))
    assert (total[:3, :3] // BOUND).tolist() == [[0, 0, 0], [0, 0, 0], [0, 0, 3]]
    assert len(server.told) == 1 and re.search(r": 2\b.* backup", server.told[0])


def test_with_lost_state_folders_the_holder_still_opens_no_first_upload_twice(server):
    server.open(server.ask_all())
    for name in server.answers:
        shutil.rmtree(server.path / name)
    assert server.open(server.ask_all()) is None


def test_new_key_holders_are_told_with_the_added_epsilon(server):
    server.ask(items=[0])
    server.holder = server.new_holder("other")
    server.ask()
    server.ask()
    assert sum(bool(re.search(r"epsilon 4\.4\b.* 3\.", each)) for each in server.told) == 1


def test_a_damaged_record_stops_the_client(server):
    server.ask()
    (server.path / "ana" / "answers.json").write_text("[]")
    with pytest.raises(UserError, match=r"answers\.json is damaged"):
        server.ask()


def test_a_leavers_upload_opens_alone_once_with_twice_the_noise_and_only_after_its_sum(server):
    uploads = server.ask_all()
    assert server.open_alone("ana", uploads["ana"]) is None
    server.open(uploads)
    alone = server.open_alone("ana", uploads["ana"])
    server.holder = server.new_holder("hal")
    assert (server.open_alone("ana", uploads["ana"], [[10**6] * LAYOUT.length]) == alone).all()
    alone[[0, 1], [0, 1]] -= BOUND
    assert alone.std() == pytest.approx(2 * SIGMA, rel=0.2)


def test_leanings_add_noise_along_their_direction_alone(server, no_noise):
    server.open(uploads := server.ask_all())
    alone = server.open_alone("bo", uploads["bo"], [[0] * (LAYOUT.length - 2) + [2**40, -(2**40)]]).ravel()
    assert alone[-1] == -alone[-2] != 0 and alone[:-2].sum() == 2 * BOUND
    with pytest.raises(OutsideTerms, match="impossible noise"):
        server.open_alone("cy", uploads["cy"], [[1]])


def test_a_kit_for_one_visit_refuses_a_round_of_training(study):
    ana = Annotator("ana", study.terms, Machine(None), lambda: [Example(("0",), "good")], print)
    with pytest.raises(OutsideTerms, match="the kit is for one visit"):
        ana.answer(Instruction(1, "", study.terms.fingerprint, study.settings, Weights.of({})))
