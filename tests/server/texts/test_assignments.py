"""Shares and progress, between a real server and real clients."""

import json
import shutil
from collections import Counter
from dataclasses import astuple
from pathlib import Path

import pytest
from PIL import Image

from flead_common.errors import FleadError
from flead_common.texts import calls
from flead_common.texts.assignment import key_of
from flead_server.texts.assignments import assignment_for_sheet, assignment_of, current_plan
from flead_server.texts.files import TextFiles
from flead_server.texts.progress import read_progress

FOUR = ("ana", "bo", "cy", "di")


def keys(assignment):
    return [item.key for item in assignment.current.items]


def label(assignment, chosen):
    assignment.votes.update(dict.fromkeys(chosen, "good"))
    assignment.sync()


def progress(study):
    return {name: astuple(each) for name, each in read_progress(study.folder, study.operator.settings).items()}


def deal_now(study):
    return current_plan(TextFiles(study.folder), study.operator.settings)


def share_now(study, name):
    return [item.key for item in assignment_of(TextFiles(study.folder), deal_now(study), name).items]


def test_without_an_overlap_every_text_goes_to_everyone(texts_study):
    study = texts_study(*FOUR, overlap=None)
    assert [len(share_now(study, name)) for name in FOUR] == [40] * 4
    study.made.invite("late")
    assert [len(share_now(study, name)) for name in (*FOUR, "late")] == [40] * 5


def test_each_gets_their_share_and_the_guidelines_and_cannot_ask_for_another(texts_study, tmp_path):
    study = texts_study(*FOUR)
    (tmp_path / "guidelines.md").write_text("# Sé amable\r\n", encoding="utf-16")
    study.operator.add(guidelines=tmp_path / "guidelines.md")
    with study.operator.serve():
        ana, bo, *_ = everyone = [study.annotator(name) for name in FOUR]
        request = calls.encode(calls.PartRequest(calls.sha256(bo.current.to_bytes()), 0))
        assert bo._call(calls.PART, request) == bo.current.to_bytes()
        with pytest.raises(FleadError):
            ana._call(calls.PART, request)
    assert Counter(Counter(key for each in everyone for key in keys(each)).values()) == {3: 40}
    assert ana.current.guidelines.strip() == "# Sé amable"
    with pytest.raises(FleadError, match="listening"):
        ana.sync()
    assert len(ana.current.items) == 30


def test_the_server_learns_a_count_and_no_label(texts_study):
    study = texts_study(*FOUR)
    with study.operator.serve():
        ana = study.annotator("ana")
        ana.votes[keys(ana)[9]] = None
        label(ana, keys(ana)[:4])
        assert (progress(study)["ana"], progress(study)["bo"]) == ((30, 5, False), (30, 0, False))
        ana.say_done()
        assert ana.is_complete and progress(study)["ana"] == (30, 5, True)
    assert len(ana.examples()) == 4
    assert not any(b"good" in path.read_bytes() for path in study.folder.texts.iterdir())


def test_a_new_batch_undoes_done_before_the_client_can_answer_with_old_labels(texts_study):
    study = texts_study(*FOUR, rounds=1)
    with study.operator.serve():
        ana = study.annotator("ana")
        before = keys(ana)
        ana.say_done()
        assert ana.is_complete
        batch = study.operator.add(["text 0", *(f"more {number}" for number in range(8))])
        assert astuple(batch) == (8, 1, 48, 1, 0, 0)
        assert ana.is_done and not ana.is_complete
        assert keys(ana)[:30] == before and progress(study)["ana"] == (36, 0, False)


def test_a_batch_that_comes_before_anyone_is_done_adds_no_round(texts_study):
    assert texts_study(*FOUR).operator.add(["one more"]).more_rounds == 0


def test_a_label_outlasts_the_move_of_its_item_to_a_late_joiner(texts_study):
    study = texts_study(*FOUR)
    with study.operator.serve():
        ana = study.annotator("ana")
        ana.votes.update(dict.fromkeys(keys(ana), "good"))
        study.made.invite("late")
        assert len(keys(study.annotator("late"))) == 24
        ana.sync()
    assert len(ana.examples()) == 30 and progress(study)["ana"] == (24, 24, False)


def test_labels_of_moved_items_outlast_the_state_folder_and_unanswered_ones_stay_hidden(texts_study):
    study = texts_study(*FOUR)
    with study.operator.serve():
        ana = study.annotator("ana")
        ana.votes.update(dict.fromkeys(answered := keys(ana)[:-1], "good"))
        study.made.invite("late", "later")
        ana.sync()
        shutil.rmtree(study.made.path / "state")
        again = study.annotator("ana")
        assert len(keys(again)) == 20
        again.votes.update(ana.votes)
        again.sync()
    assert sorted(keys(again)) == sorted(answered) and len(again.examples()) == 29


def test_someone_who_is_revoked_and_invited_again_has_their_share_back(texts_study):
    study = texts_study(*FOUR)
    with study.operator.serve():
        ana = study.annotator("ana")
        label(ana, (before := keys(ana))[:10])
    others = {name: share_now(study, name) for name in FOUR[1:]}
    offered = deal_now(study).offered("ana")
    study.operator.revoke("ana")
    assert sum(len(share_now(study, name)) for name in FOUR[1:]) == 90 + 20
    study.made.invite("ana")
    assert share_now(study, "ana") == before and progress(study)["ana"] == (30, 10, False)
    assert {name: share_now(study, name) for name in FOUR[1:]} == others and not deal_now(study).left_behind
    # An upload covers the start of this list, so it must outlast a deal that comes before she connects.
    study.made.invite("late")
    assert deal_now(study).offered("ana") == offered


def test_nothing_is_taken_out_of_a_spreadsheet(texts_study):
    study = texts_study(*FOUR)
    sheet = assignment_for_sheet(study.folder, "ana")
    study.made.invite("late")
    assert assignment_for_sheet(study.folder, "ana") == sheet and progress(study)["late"][0] >= 24


@pytest.mark.parametrize("verb", ["revoke", "withdraw"])
def test_what_a_leaver_had_not_labelled_goes_to_the_others(texts_study, verb):
    study = texts_study(*FOUR)
    with study.operator.serve():
        ana = study.annotator("ana")
        label(ana, keys(ana)[:10])
    getattr(study.operator, verb)("ana")
    counts = [b'"labelled": 10' in path.read_bytes() for path in study.folder.texts.iterdir()]
    assert any(counts) == (verb == "revoke")
    copies = Counter(key_of(item.texts) for name in FOUR[1:] for item in assignment_for_sheet(study.folder, name).items)
    assert [copies[key] for key in keys(ana)] == [2] * 10 + [3] * 20


def test_images_and_shares_of_several_parts_arrive_whole(texts_study, tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "PART_SIZE", 200)
    for number in range(3):
        Image.effect_noise((16, 16), 50 + number).save(tmp_path / f"{number}.png")
    originals = {path.read_bytes() for path in tmp_path.iterdir()}
    study = texts_study(*FOUR[:3], task="images", texts=tmp_path)
    for path in tmp_path.iterdir():
        path.unlink()
    with study.operator.serve():
        share = study.annotator("ana").current
    assert {Path(item.texts.path).read_bytes() for item in share.items} == originals


def test_a_withdrawal_gives_back_the_rounds_that_a_batch_added(texts_study):
    study = texts_study(*FOUR, rounds=1)
    with study.operator.serve():
        label(ana := study.annotator("ana"), keys(ana))
        ana.say_done()
        ana.sync()
    assert study.operator.add(["one more"]).more_rounds == 1
    study.operator.withdraw("ana")
    assert study.operator.settings.rounds == 1
    assert study.operator.add(["another"]).more_rounds == 0


def test_the_stored_plan_keeps_the_keys_that_earlier_versions_wrote(texts_study):
    study = texts_study(*FOUR)
    study.operator.revoke("ana")
    stored = json.loads((study.folder.texts / "shares.json").read_text())
    assert (sorted(stored["hands"]), list(stored["departed"]["ana"])) == (sorted(FOUR[1:]), ["hand", "report"])
    assert len(progress(study)) == 3
