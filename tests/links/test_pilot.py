"""A pilot and a second batch, each with its open sample, from links and kits."""

import time

import pytest

import flead as api
from flead_client.secure.holder import KeyHolder
from flead_server.monitoring.standings import Standing
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.open_sample import read_agreements
from flead_server.texts.vectors import TextVectors
from tests.support.links import Sender, by_rows, text_of
from tests.support.processes import wait_until
from tests.support.served import texts, unlabelled

ROWS = texts(50)
TRUTH = by_rows(ROWS)


def add(served, rows, open_sample):
    served.operator.add(unlabelled(rows), open_sample=open_sample)
    TextVectors(served.files, served.study.settings).read_texts()


@pytest.mark.slow
def test_each_batch_has_its_own_totals_and_a_removed_text_spoils_no_sum(links):
    served = links(ROWS[:30], open_sample=10, epsilon=100, overlap=None)
    ana, bo = (Sender(served.operator.invite_by_link(name)).join() for name in ("ana", "bo"))
    served.study.invite("cy")
    ana.send(lambda item: ["good"])
    bo.send(TRUTH)
    served.send(ROWS[:30], "cy")
    served.settle(1)

    add(served, ROWS[30:], 6)
    trained, fresh = [
        [text_of(each) for each in part if not each["is_open"]] for part in (ana.items()[:30], ana.items()[30:])
    ]
    served.send(ROWS, "cy")
    served.operator.remove(trained[0], fresh[0])
    assert len(ana.items()) == 48
    for each in (ana, bo):
        each.send(TRUTH)
    assert served.settle(2) == {"ana": 33, "bo": 33, "cy": 34}
    pilot, second = read_agreements(served.study.folder, served.study.settings)
    assert [(each.batch, each.items, each.annotators) for each in (pilot, second)] == [(1, 10, 3), (2, 6, 3)]
    low, high = pilot.alpha_interval
    assert low < pilot.krippendorff_alpha < high < second.krippendorff_alpha == 1


@pytest.mark.slow
def test_uploads_that_wait_with_votes_on_the_first_sample_count_without_them(links):
    served = links(ROWS[:30], open_sample=10, epsilon=100, overlap=None)
    served.study.invite("a", "b", "c", group="three").invite("cy", "di")
    ana = Sender(served.operator.invite_by_link("ana")).join()
    served.send(ROWS[:30], "a", "b", "c", "cy")
    served.operator.close()
    assert served.settle(1)["cy"] == 0
    add(served, ROWS[30:], 6)
    served.send(ROWS, "a", "b", "c", "di")
    ana.send(TRUTH)
    served.operator.close()
    wait_until(lambda: served.help() or served.study.status().round == 2, served.study.status)
    in_model = {each.name: each.in_model for each in served.study.status().annotators}
    assert in_model == {"a": 34, "b": 34, "c": 34, "ana": 34, "di": 34, "cy": 20}
    reports = read_agreements(served.study.folder, served.study.settings)
    assert [(each.annotators, each.krippendorff_alpha) for each in reports] == [(4, 1), (5, 1)]


def test_a_removed_text_leaves_a_sign_up_and_is_no_blank_on_a_links_ballot(links):
    served = links(ROWS[:30], open_sample=5, overlap=3, items_each=10)
    url, ana = served.operator.signup().url, Sender(served.operator.invite_by_link("ana")).join()
    early = Sender(url).join()
    dealt, opened = text_of(early.items()[0]), next(each for each in ana.items() if each["is_open"])
    served.operator.remove(dealt, text_of(opened))
    assert len(early.items()) == 9 and dealt not in map(text_of, early.items())
    assert early.send(TRUTH)["uploads"][0]["answers"] == 9
    assert ana.patiently("instruction")["ballot"]["removed"] == [opened["id"]] and "ballot" in ana.upload_of(TRUTH)


def before_an_opening(monkeypatch, act):
    """Runs `act` once, when a key holder has a list and has yet to answer, and lets the server poll meanwhile."""
    acts, real = [act], KeyHolder.open

    def open_later(holder, asked):
        if acts:
            acts.pop()()
            time.sleep(1)
        return real(holder, asked)

    monkeypatch.setattr(KeyHolder, "open", open_later)
    return acts


@pytest.mark.slow
def test_votes_that_come_after_the_list_is_fixed_stay_off_it(links, monkeypatch):
    served = links(ROWS[:40], open_sample=10)
    served.study.invite("hu", helper=True)
    kits, state = [served.study.kit(name) for name in ("hal", "hu")], served.study.path / "state"
    served.help = lambda: [api.helper(kit, once=True, state_dir=state) for kit in kits] and None
    late, *others = (Sender(served.operator.invite_by_link(name)) for name in ("ana", "bo", "cy", "di"))
    wait_until(lambda: served.help() or len(late.state()["holders"]) == 2, late.state)
    late.join()
    skipped = next(item["id"] for item in late.items() if not item["is_open"])
    late.send(lambda item: not item["is_open"] and item["id"] != skipped and TRUTH(item))
    for each in others:
        each.join().send(TRUTH)
    second = late.upload_of(TRUTH)
    undone = before_an_opening(monkeypatch, lambda: late.ask("upload", second))
    served.settle(1)
    agreement = served.study.status().agreement
    assert "ballot" in second and not undone and (agreement.annotators, agreement.items) == (3, 10)


@pytest.mark.slow
def test_a_new_open_sample_leaves_the_votes_that_are_on_a_fixed_list(links, monkeypatch):
    served = links(ROWS[:40], open_sample=10)
    people = [Sender(served.operator.invite_by_link(name)).join() for name in "abcdef"]
    for each in people[:3]:
        each.send(lambda item: not item["is_open"] and TRUTH(item))
    wait_until(lambda: len(served.study.status().having(Standing.DONE)) == 3)
    served.operator.close()
    served.settle(1)

    undone = before_an_opening(monkeypatch, lambda: add(served, ROWS[40:], 6))
    for each in people[3:]:
        each.send(TRUTH)
    wait_until(lambda: served.help() or len(read_sums(served.study.folder)) == 2, served.study.status)
    assert not undone and [each.annotators for each in served.study.status().agreements] == [3]
