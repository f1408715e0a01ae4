"""Groups in one visit, with a real server, a helper and real clients."""

import json
import random
from collections import Counter

import numpy as np
import pytest

import flead as api
from flead_client import wording
from flead_common.study.kit import Kit
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.allocation import allocate
from tests.support.processes import wait_until
from tests.support.served import texts, unlabelled

ROWS = texts(300)
HARSH = [row | {"label": "bad" if row["label"] == "so-so" else row["label"]} for row in ROWS]
MILD, STERN = ("m1", "m2", "m3"), ("s1", "s2", "s3")


def bad_share(model):
    middling = unlabelled([row for row in ROWS[200:] if row["label"] == "so-so"])
    return np.mean([each["label"] == "bad" for each in api.predict(model, middling)])


@pytest.mark.slow
def test_each_group_gets_a_model_and_too_few_wait_without_sending_again(one_visit, flead, tmp_path):
    served = one_visit("alone", overlap=None, epsilon=20)
    path = served.study.folder.path
    served.study.invite(*MILD, group="mild").invite(*STERN, group="stern")
    assert any("“stern”" in line for line in wording.promise(Kit.read(served.study.kit("s1"))))
    served.add(ROWS[:200])
    served.serve()
    served.send(ROWS[:200], "alone", *MILD)
    served.send(HARSH[:200], *STERN)
    served.help()
    wait_until(lambda: served.study.status().state == "finished", served.study.status)
    assert {each.group: tuple(each.senders) for each in read_sums(served.study.folder)} == {
        "mild": MILD,
        "stern": STERN,
    }
    assert served.study.status().one_visit.waiting == ["alone"]

    for group in ("mild", "stern"):
        flead("export", path, tmp_path / group, "--group", group)
    assert bad_share(tmp_path / "mild") < 0.2 and bad_share(tmp_path / "stern") > 0.8
    assert "600 answers" in (card := (tmp_path / "stern" / "README.md").read_text()) and "`stern`" in card
    compared, truth = served.operator.compare_groups(10), {row["text"]: row["label"] for row in ROWS}
    assert [truth[each.text] for each in compared.differences] == ["so-so"] * 10
    assert 0.02 < compared.chance_gap < compared.differences[-1].gap
    assert "'stern'" in flead("export", path, tmp_path / "none", "--group", "sterm", status=2)

    served.server.stop()
    served.study.invite("late1", "late2", group="late")
    served.serve()
    served.send(ROWS[:200], "late1", "late2")
    wait_until(lambda: served.help() or served.study.status().one_visit.senders == 9, served.study.status)
    assert read_sums(served.study.folder)[-1].group == ""
    assert "three" in flead("export", path, tmp_path / "late", "--group", "late", status=2)


def test_a_group_is_for_life_and_for_one_visit(one_visit, scripted_study, flead, tmp_path):
    path, kit = one_visit("ana").study.folder.path, tmp_path / "bo.kit"
    flead("invite", path, "bo", "--group=a", "--out", kit)
    flead("invite", path, "bo", "--renew", "--out", kit)
    assert Kit.read(kit).group == "a"
    flead("invite", path, "bo", "--renew", "--group=b", "--out", kit, status=2)
    flead("invite", path, "cy", "--group=A", "--out", tmp_path / "cy.kit", status=2)
    flead("invite", scripted_study().folder.path, "cy", "--group=a", "--out", tmp_path / "cy.kit", status=2)


@pytest.mark.parametrize("seed", range(30))
def test_each_text_goes_to_as_many_groups_as_the_overlap_allows(seed):
    draw = random.Random(seed)
    groups = {f"{group}{at}": group for group in "abc"[: draw.randint(2, 3)] for at in range(draw.randint(3, 5))}
    names, overlap, held = [*groups, *["none"] * draw.randint(0, 1)], draw.randint(1, 4), {}
    draw.shuffle(names)
    for name in names:
        options = {"common": [0], "fixed": {}, "left_behind": [], "rng": draw, "groups": groups}
        held = allocate({**held, name: []}, items=120, overlap=overlap, **options)
    assert set(Counter(item for own in held.values() for item in own if item).values()) == {overlap}
    for item in range(1, 120):
        reached = {groups[name] for name in groups if item in held[name]}
        assert len(reached) == min(overlap, len(set(groups.values())))


@pytest.mark.slow
def test_a_report_calls_chance_chance_and_owns_up_to_removed_texts(one_visit, tmp_path):
    served = one_visit("alone", overlap=None)
    served.operator.revoke("alone")
    served.study.invite(*MILD, group="a").invite(*STERN, group="b")
    served.add(ROWS[:60])
    served.serve()
    served.send(ROWS[:60], *MILD, *STERN)
    wait_until(lambda: served.help() or served.study.status().one_visit.senders == 6, served.study.status)
    served.operator.remove(ROWS[0]["text"])
    page = served.operator.report(tmp_path / "report")
    report = json.loads(page.with_suffix(".json").read_text())
    assert report["groups"]["differences"][-1]["gap"] < report["groups"]["chance_gap"]
    assert "within chance" in page.read_text() and "later removed 1 " in report["methods"]
    served.operator.export(tmp_path / "model")
    assert "later removed 1 " in (tmp_path / "model" / "README.md").read_text()
