"""Personal links, beside kits, with a real server and helper."""

import secrets
from functools import partial

import numpy as np
import pytest

import flead as api
from flead_client.page.folder import LabelFolder
from flead_client.secure.holder import KeyHolder
from flead_client.state import StateFolder
from flead_common.one_visit.accounting import CHECK_FACTOR
from flead_common.secure.masking import SEALED_SIZE, WORD, Slot
from flead_common.secure.messages import CheckRequest
from flead_common.study.kit import Kit
from flead_server.membership.roster import Roster
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.assignments import current_plan
from flead_server.texts.files import all_items
from flead_server.texts.vectors import TextVectors
from tests.support.links import Refusal, Sender, by_rows, masked, text_of
from tests.support.processes import wait_until
from tests.support.served import texts
from tests.support.tiny import LABELS

ROWS = texts(90)
TRUTH = by_rows(ROWS)


def test_links_and_a_kit_make_one_sum_with_an_open_sample_and_a_later_batch(links, flead):
    served = links(ROWS[:60], open_sample=10, epsilon=100)
    path = served.study.folder.path
    printed = flead("invite", path, "ana", "bo", "--link").splitlines()[-2:]
    ana, bo = (Sender(line.split("\t")[1]) for line in printed)
    served.study.invite("cy")
    with pytest.raises(Refusal, match="403"):
        ana.patiently("items")
    half = {row["text"] for row in ROWS[:30]}
    ana.join().send(lambda item: (item["is_open"] or text_of(item) in half) and TRUTH(item))
    assert [each["part"] for each in ana.send(TRUTH)["uploads"]] == [0, 1]
    bo.join().send(TRUTH)
    served.send(ROWS[:60], "cy")
    assert served.settle(1) == {"ana": 50, "bo": 50, "cy": 50}

    # Two parts and one upload give the same sum, up to the noise.
    settings, label = served.study.settings, {row["text"]: LABELS.index(row["label"]) for row in ROWS}
    numbers, items = current_plan(served.files, settings).offered("cy"), all_items(served.files)
    answers = np.eye(len(LABELS) + 1)[[label[items[each].texts[0]] for each in numbers]]
    exact, (opened,) = (
        3 * TextVectors(served.files, settings).queries()[numbers].T @ answers,
        read_sums(served.study.folder),
    )
    assert np.abs(opened.total - exact.ravel()).max() < 6 * opened.variance**0.5
    agreement = served.study.status().agreement
    assert (agreement.annotators, agreement.items, agreement.krippendorff_alpha) == (3, 10, 1.0)

    served.add(ROWS[60:])
    assert not ana.state()["is_done"]
    for each in (ana, bo):
        each.send(TRUTH)
    served.send(ROWS, "cy")
    assert served.settle(2) == {"ana": 80, "bo": 80, "cy": 80}


@pytest.mark.slow
@pytest.mark.parametrize("spoilt", ["words", "sealed"])
def test_garbage_in_place_of_votes_costs_only_its_senders_votes(links, spoilt):
    served = links(ROWS[:40], open_sample=10)
    ana, *others = (Sender(served.operator.invite_by_link(name)).join() for name in ("ana", "bo", "cy", "di"))
    votes = (upload := ana.upload_of(TRUTH))["ballot"]
    garbage = {"words": secrets.token_hex(len(votes["words"]) // 2), "sealed": [secrets.token_hex(SEALED_SIZE)]}
    ana.ask("upload", upload | {"ballot": votes | {spoilt: garbage[spoilt]}})
    for each in others:
        each.send(TRUTH)
    assert served.settle(1).keys() == {"ana", "bo", "cy", "di"}
    agreement = served.study.status().agreement
    assert (agreement.annotators, agreement.items, agreement.krippendorff_alpha) == (3, 10, 1.0)


@pytest.mark.slow
def test_a_new_key_holder_needs_the_answers_again_and_a_revoked_link_stops(links):
    served = links(ROWS[:30])
    people = [Sender(served.operator.invite_by_link(name)) for name in ("ana", "bo", "cy", "di")]
    people[0].join().send(TRUTH)
    served.operator.revoke("di")
    assert people[3].state()["phase"] == "revoked"
    served.study.invite("hu", helper=True)
    served.operator.revoke("hal")
    served.help = lambda: api.helper(served.study.kit("hu"), once=True, state_dir=served.study.path / "state") and None
    wait_until(lambda: served.help() or people[0].state()["holders"] == ["hu"], people[0].state)
    assert [each["standing"] for each in people[0].state()["uploads"]] == ["send_again"]
    people[0].sent.clear()
    for each in people[:3]:
        each.join().send(TRUTH)
    assert served.settle(1) == {"ana": 30, "bo": 30, "cy": 30}


def test_several_kits_in_one_call_or_none(scripted_study, flead, tmp_path):
    study = scripted_study("ana")
    (names := tmp_path / "names.txt").write_text("bo\r\n\r\n../cy\r\nANA\r\n", encoding="utf-16")
    assert "'ANA'" in flead("invite", study.folder.path, "--names", names, "--out", tmp_path / "kits", status=2)
    assert list(Roster(study.folder.roster).everyone()) == ["ana"]
    names.write_text("bo\n../cy\n")
    flead("invite", study.folder.path, "di", "--names", names, "--out", tmp_path / "kits")
    flead("invite", study.folder.path, "fa", "--out", tmp_path / "kits")
    assert {Kit.read(path).name for path in (tmp_path / "kits").glob("*.kit")} == {"bo", "../cy", "di", "fa"}
    assert "one-visit" in flead("invite", study.folder.path, "ed", "--link", status=2)


def test_links_need_a_key_holder_who_is_no_browser(new_study, unloadable_model, flead):
    study = new_study(unloadable_model, has_texts=True)
    assert "--helper" in flead("signup", study.folder.path, status=2)


@pytest.mark.parametrize(
    ("noise", "sigma"), [(((20_000, 3),), 3 * CHECK_FACTOR), ((), 2**54)], ids=["answers", "votes"]
)
def test_a_range_check_has_its_noise_repeats_and_never_opens_a_clients_upload(scripted_study, noise, sigma):
    kit = Kit.read((study := scripted_study("hal")).kit("hal"))
    holder, slot = KeyHolder("study", StateFolder(kit, study.path)), Slot("slot", 20_000, noise)

    def remainder(is_link):
        context = slot.context("study", "ana", is_link=is_link).decode()
        upload = masked(np.zeros(slot.length, WORD), [holder.public_key], context)
        asked = CheckRequest(slot, [("ana", 0, upload["sealed"][0])])
        assert (holder.check(asked) == holder.check(asked)) == is_link
        words = np.frombuffer(bytes.fromhex(upload["words"]), WORD) - np.frombuffer(holder.check(asked).total, WORD)
        return words.view("<i8").astype(float)

    first, second = remainder(is_link=True), remainder(is_link=True)
    assert first.std() == pytest.approx(sigma, rel=0.03) and abs(np.corrcoef(first, second)[0, 1]) < 0.05
    assert remainder(is_link=False).std() > 2**60


@pytest.mark.slow
def test_a_deleted_sums_part_is_sent_again_and_a_later_one_is_not(links):
    served = links(ROWS[:30], overlap=None)
    ana, bo, cy = (Sender(served.operator.invite_by_link(name)).join() for name in ("ana", "bo", "cy"))
    for each in (ana, bo, cy):
        each.send(TRUTH)
    served.settle(1)
    first, di = set(ana.sent), Sender(served.operator.invite_by_link("di"))
    served.add(ROWS[30:60])
    cy.ask("leave", {})
    for each in (ana, bo, di.join()):
        each.send(TRUTH)
    served.settle(2)
    served.study.invite("hu", helper=True)
    served.operator.withdraw("cy")
    served.operator.revoke("hal")
    come = partial(api.helper, served.study.kit("hu"), once=True, state_dir=served.study.path / "state")
    wait_until(lambda: come() and ana.state()["holders"] == ["hu"], ana.state)
    assert ana.state()["uploads"][0]["standing"] == "send_again"
    ana.sent -= first
    state = ana.send(TRUTH)
    assert (state["next_part"], [each["answers"] for each in state["uploads"]]) == (2, [30, 30])


def test_whoever_left_by_the_command_keeps_their_labels_and_is_told_on_joining_again(links, flead):
    served = links(ROWS[:30])
    kit, root = served.study.invite("ana").kit("ana"), served.study.path / "state"
    folder = LabelFolder.beside(StateFolder(Kit.read(kit), root).path)
    folder.path.mkdir(parents=True)
    folder.answers.write_text("labels")
    flead("leave", kit, "--state-dir", root)
    assert folder.enrolment().awaits_withdrawal and folder.answers.read_text() == "labels"


def test_a_newcomer_takes_no_item_from_a_link_that_is_in_use(links):
    served = links(ROWS[:30], overlap=1, open_sample=0)
    ana, bo = (Sender(served.operator.invite_by_link(name)) for name in ("ana", "bo"))
    held = ana.join().items()
    served.operator.invite_by_link("cy")
    assert ana.items() == held and len(bo.join().items()) < len(held)
