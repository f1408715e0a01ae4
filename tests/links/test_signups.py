"""A crowd, over real sockets, with a real server and helper."""

import json
import os
from collections import Counter
from functools import partial

import numpy as np
import pytest

import flead as api
from flead_common.protocol.codes import State
from flead_server.links import routes
from flead_server.links.pool import TextPool
from flead_server.links.routes import BURST
from flead_server.storage.link_records import read_link_records
from flead_server.storage.opened_sums import read_sums
from tests.support.links import Refusal, Sender, by_rows, masked, text_of
from tests.support.processes import free_port, wait_until
from tests.support.served import texts
from tests.support.tiny import LABELS

ROWS = texts(600)
TRUTH = by_rows(ROWS)


def by_name(served):
    return {each.name: each for each in served.study.status().annotators}


def test_a_crowd_that_comes_once_gives_a_model_and_the_texts_of_leavers_are_dealt_again(links, flead):
    served = links(ROWS[:400], items_each=100, completion_code="C0DE")
    url = flead("signup", served.study.folder.path).splitlines()[-1]
    leavers = [Sender(url, f"gone{at}").join() for at in range(3)]
    votes = Counter()
    for at in range(12):
        person = Sender(url, f"w{at}").join()
        assert person.state()["completion_code"] is None
        votes.update(map(text_of, person.items()))
        assert person.send(TRUTH)["completion_code"] == "C0DE"
    assert len(votes) == 400 and sum(votes.values()) == 1200
    while served.study.status().signups.missing_votes:
        (person := Sender(url).join()).send(TRUTH)
    in_model = served.settle(1)
    assert {in_model[f"w{at}"] for at in range(12)} == {100} and in_model["gone0"] == 0
    assert served.right_share(ROWS[400:]) > 0.75
    wait_until(lambda: person.state()["uploads"][0]["standing"] == "in_model", person.state)

    assert "finished" in Sender(url).ask("terms")["closed"]
    with pytest.raises(Refusal, match="403"):
        Sender(url).join()
    for late in leavers:
        late.send(TRUTH)
    assert served.settle(2)["gone0"] == 100
    wait_until(lambda: not any(part.words for each in read_link_records(served.study.folder) for part in each.parts))
    served.server.stop()
    stored = "".join(path.read_text() for path in served.study.folder.path.rglob("*.json*"))
    assert person.token not in stored and url.partition("=")[2] not in stored


@pytest.mark.slow
def test_garbage_failed_checks_and_leavers_cost_only_their_senders(links, flead, tmp_path):
    served = links(ROWS[:200], items_each=40, overlap=5, epsilon=100, failed_checks="drop")
    path = served.study.folder.path
    assert served.operator.set_checks(ROWS[200:210]) == 10
    url = served.operator.signup(cap=8).url
    people = {name: Sender(url, name).join() for name in ["a", "b", "c", "d", "noise", "seed", "lazy", "gone"]}
    checks = [item for item in people["a"].items() if "check" in item]
    assert len(checks) == 4 and all(item["check"] == TRUTH(item) for item in checks)
    assert "as many people" in Sender(url).ask("terms")["closed"]

    for name in ("a", "b", "c", "d", "gone"):
        people[name].send(TRUTH, passed_checks=True)
    people["lazy"].send(lambda _: [LABELS[0]], passed_checks=False)
    assert people["gone"].ask("leave", {})["phase"] == "left"
    noise = people["noise"].upload_of(TRUTH)
    noise["part"]["words"] = noise["part"]["words"][:-16] + os.urandom(8).hex()
    people["noise"].ask("upload", noise)
    assert "'flead close'" in flead("status", path)
    seed = people["seed"].upload_of(TRUTH)
    seed["part"]["sealed"] = [os.urandom(80).hex()]
    people["seed"].ask("upload", seed)

    assert {name for name, answers in served.settle(1).items() if answers} == set("abcd")
    assert np.abs(read_sums(served.study.folder)[0].total).max() < 200 * 1000
    assert {name for name, each in by_name(served).items() if each.left_out} == {"noise", "seed", "lazy", "gone"}
    assert people["noise"].state()["uploads"][0]["standing"] == "left_out"
    assert served.study.status().leave_requests == ["gone"]

    people["d"].ask("leave", {})
    flead("withdraw", path, "d", "--yes")
    wait_until(lambda: served.help() or people["d"].state()["is_withdrawn"], served.study.status)
    assert set(read_sums(served.study.folder)[0].senders) == set("abc")
    wait_until(lambda: served.study.status().state == State.FINISHED, served.study.status)
    assert json.loads(flead("status", path, "--json"))["one_visit"]["answers"] == 120


@pytest.mark.slow
def test_close_ends_the_wait_and_uploads_outlast_a_restart_and_a_second_helper(links, flead):
    served = links(ROWS[:200], items_each=20)
    url = served.operator.signup().url
    people = [Sender(url, "same").join() for _ in range(3)]
    receipts = [each.send(TRUTH)["uploads"] for each in people]
    served.server.stop()
    served.study.invite("hu", helper=True)
    served.serve()
    assert people[0].patiently("upload", people[0].last_upload)["uploads"] == receipts[0]
    wait_until(lambda: served.study.status().state == State.TRAINING, served.study.status)
    flead("close", served.study.folder.path, "--yes")
    assert served.settle(1) == {"same": 20, "same-2": 20, "same-3": 20}


def test_requests_are_limited_and_bad_ones_store_nothing(links, monkeypatch):
    served = links(ROWS[:50])
    url = served.operator.signup().url
    person = Sender(url).join()
    good = person.upload_of(TRUTH)
    bad = {
        413: [b"x" * 20_000],
        409: [good | {"part": good["part"] | {"number": 1}}, good | {"holder_keys": ["00" * 32]}],
        400: [
            b"{",
            b"[]",
            *(good | {"part": good["part"] | each} for each in [{"words": "00"}, {"words": "zz"}, {"sealed": []}]),
            *(good | {"part": good["part"] | each} for each in [{"answers": 0}, {"answers": 31}, {"covered": 31}]),
        ],
    }
    for status, bodies in bad.items():
        for body in bodies:
            with pytest.raises(Refusal, match=str(status)):
                person.ask("upload", body)
    assert person.state()["uploads"] == []
    for caller, path, body in [(Sender(url), "items", None), (Sender(url), "leave", {}), (person, "signup", {})]:
        with pytest.raises(Refusal, match="401"):
            caller.ask(path, body)
    with pytest.raises(Refusal, match="400"):
        Sender(url, "=cmd|' /C calc'!A0").join()

    monkeypatch.setattr(routes, "BURST", BURST)
    stranger, statuses = Sender(url.replace("signup=", "signup=x"), address="192.0.2.2"), set()
    for _ in range(200):
        with pytest.raises(Refusal) as refusal:
            stranger.ask("terms")
        statuses.add(refusal.value.args[0])
    assert statuses == {401, 429}
    assert person.ask("upload", good)["uploads"]


@pytest.mark.parametrize("seed", range(20))
def test_the_pool_fills_every_text_whoever_leaves(seed):
    draw = np.random.default_rng(seed)
    items, each, overlap = int(draw.integers(10, 80)), int(draw.integers(1, 30)), int(draw.integers(1, 6))
    pool, votes = TextPool(items, overlap, kept_back={0, 1}), np.zeros(items, int)
    while pool.missing:
        own = pool.draw(each)
        pool.count(voter := object(), own, [])
        assert len(set(own)) == min(each, items - 2)
        assert (votes[own] < overlap).sum() == min(each, (votes[2:] < overlap).sum())
        if draw.random() > 0.3:
            pool.count(voter, own, own)
            votes[own] += 1
    assert votes[:2].max() == 0 and votes[2:].min() >= overlap
    pool.count(voter, own, [])
    assert pool.missing == (votes[own] == overlap).sum() > 0


@pytest.mark.slow
def test_two_holders_leave_out_an_upload_that_one_cannot_read_and_invited_votes_count(links):
    served = links(ROWS[:30], overlap=4)
    served.study.invite("hu", helper=True)
    state = served.study.path / "state"
    helpers = [partial(api.helper, served.study.kit(name), once=True, state_dir=state) for name in ("hal", "hu")]
    served.help = lambda: [each() for each in helpers] and None
    invited = Sender(served.operator.invite_by_link("ana"))
    wait_until(lambda: served.help() or len(invited.state()["holders"]) == 2, invited.state)
    url = served.operator.signup(cap=4).url
    bad, *good = (Sender(url, name).join() for name in ("bad", "a", "b", "c"))
    upload, asked = bad.upload_of(TRUTH), bad.ask("instruction")
    upload["part"] |= masked(np.zeros(97 * 4, "<u8"), asked["holder_keys"][:1], asked["context"])
    upload["part"]["sealed"].append(os.urandom(80).hex())
    bad.ask("upload", upload)
    invited.join().send(TRUTH)
    assert served.study.status().signups.missing_votes == 60

    # The same key under a new kit still opens what was sealed to it.
    served.operator.revoke("hu")
    served.study.invite("hu", helper=True)
    helpers[1] = partial(api.helper, served.study.kit("hu"), once=True, state_dir=state)
    wait_until(lambda: served.help() or len(invited.state()["holders"]) == 2, invited.state)
    for each in good:
        each.send(TRUTH)
    assert served.settle(1) == {"ana": 30, "a": 30, "b": 30, "c": 30, "bad": 0}


def test_a_running_server_follows_the_settings_of_links(links):
    served = links(ROWS[:30])
    person = Sender(served.operator.signup().url).join()
    served.study.set(web_bind=f"127.0.0.1:{free_port()}", items_each=7)
    assert Sender(served.operator.signup().url).join().state()["total"] == 7
    with pytest.raises(ConnectionRefusedError):
        person.ask("state")
