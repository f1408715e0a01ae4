from dataclasses import replace

import pytest

from flead_client.page.folder import LabelFolder
from flead_client.page.journal import Journal, JournalClient, Judgement, JudgementKind
from flead_client.state import StateFolder
from flead_common.errors import UserError
from tests.support.page import give_share

YES, UNSURE, SKIPPED = (
    Judgement(JudgementKind.LABEL, "sí"),
    Judgement(JudgementKind.UNSURE),
    Judgement(JudgementKind.SKIPPED),
)


def test_a_file_of_version_1_opens(tmp_path):
    (path := tmp_path / "answers.jsonl").write_text(
        '{"format": "flead-answers", "version": 1}\n'
        '{"answers": {"a": ["label", "sí"], "b": ["unsure", ""], "c": ["label", "no"]}, "finished": false}\n'
        '{"answers": {"c": null}, "finished": false}\n'
        '{"answers": {"d": ["skipped", ""]}, "finished": true}\n',
        encoding="utf-8",
    )
    journal = Journal(path)
    assert journal.answers == {"a": YES, "b": UNSURE, "d": SKIPPED}
    assert journal.votes() == {"a": "sí", "b": None}
    assert journal.has_said_finished


def test_a_write_that_is_cut_off_anywhere_loses_no_other_answer(tmp_path):
    journal = Journal(path := tmp_path / "answers.jsonl")
    journal.record({"a": YES})
    before = path.stat().st_size
    journal.record({"b": YES, "c": YES})
    whole = path.read_bytes()
    for size in range(before, len(whole) - 1):
        path.write_bytes(whole[:size])
        Journal(path).record({"d": UNSURE})
        assert Journal(path).answers == {"a": YES, "d": UNSURE}


def test_a_follower_waits_for_the_end_of_a_line(tmp_path):
    writer, follower = Journal(path := tmp_path / "answers.jsonl"), Journal(path)
    writer.record({"a": YES})
    whole = path.read_bytes()
    path.write_bytes(whole[:-9])
    follower.catch_up()
    assert follower.answers == {}
    path.write_bytes(whole)
    follower.catch_up()
    assert follower.answers == {"a": YES}


def test_the_process_that_sends_sees_at_once_that_a_new_answer_takes_back_finished(kit, tmp_path):
    kit, state = replace(kit, terms=replace(kit.terms, one_visit=True)), StateFolder(kit, tmp_path)
    give_share(kit, tmp_path, ["one", "two"])
    LabelFolder.beside(state.path).path.mkdir()
    page, background = JournalClient(kit, state), JournalClient(kit, state)
    (first, second), yes = (item.key for item in page.items), Judgement(JudgementKind.LABEL, "yes")
    page.journal.record({first: yes, second: SKIPPED}, finishing=True)
    assert (background.is_done, background.labelled) == (True, 1)
    page.journal.record({second: yes})
    assert (background.is_done, background.labelled) == (False, 2)


def test_a_newer_file_is_refused_and_left_as_it_is(tmp_path):
    (path := tmp_path / "answers.jsonl").write_text(content := '{"format": "flead-answers", "version": 2}\n')
    with pytest.raises(UserError, match="Upgrade FLEAD"):
        Journal(path)
    assert path.read_text() == content
