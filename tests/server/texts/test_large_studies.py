"""A large study's status comes from summaries. Here the limits are lowered, so that 40 texts count as large."""

from dataclasses import asdict

import pytest

from flead_server.storage import stored, summaries
from flead_server.texts import assignments, files
from flead_server.texts.assignments import assignment_for_sheet, current_plan
from flead_server.texts.files import TextFiles
from flead_server.texts.open_sample import OpenTotals, write_totals

THREE = ("ana", "bo", "cy")


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(assignments, "LARGE_STUDY", 10)
    monkeypatch.setattr(summaries, "LARGE_FILE", 10)


def fresh_status(study):
    """As a new process would read it."""
    stored._seen.clear()
    summaries._stored_or_made.cache_clear()
    return study.operator.status()


def shares(status):
    return {each.name: each.assigned for each in status.annotators}


def says_undealt(status):
    return any("have not been dealt" in each for each in status.warnings)


def with_totals(study):
    texts, settings = TextFiles(study.folder), study.operator.settings
    numbers = current_plan(texts, settings).open_items
    write_totals(texts, settings, OpenTotals(3, numbers, [[2, 1, 0, 0]] * len(numbers)))
    return study


@pytest.mark.parametrize("tuning", ["lora", "linear"])
def test_invite_and_status_read_no_large_file_and_say_that_a_newcomer_waits(texts_study, monkeypatch, tuning):
    study = with_totals(texts_study(*THREE, tuning=tuning, open_sample=4))
    study.operator.add([f"more {number}" for number in range(8)])
    with monkeypatch.context() as patch:
        patch.setattr(files, "_read_batch", lambda path: pytest.fail(f"{path} was read"))
        patch.setattr(assignments, "_read", lambda path: pytest.fail(f"{path} was read"))
        status = fresh_status(study)
        assert shares(status) == dict.fromkeys(THREE, 48) and not says_undealt(status)
        assert len(status.agreement.contested) == 4
        study.operator.invite("di", study.made.path / "di.kit")
        status = fresh_status(study)
        assert shares(status) == {**dict.fromkeys(THREE, 48), "di": 0} and says_undealt(status)
    assignment_for_sheet(study.folder, "di")
    status = fresh_status(study)
    assert set(shares(status).values()) == {4 + 33} and not says_undealt(status)


@pytest.mark.parametrize("fate", ["missing", "damaged", "stale"])
def test_a_summary_that_cannot_be_used_is_made_again(texts_study, fate):
    study = with_totals(texts_study(*THREE, open_sample=4))
    before = {path: path.read_bytes() for path in study.folder.texts.glob(".*.json")}
    study.operator.remove("text 7")
    expected = asdict(fresh_status(study))
    assert len(before) == 2 and expected["annotators"][0]["assigned"] == 39
    for path, old in before.items():
        path.unlink() if fate == "missing" else path.write_bytes(old if fate == "stale" else old[:20])
    assert asdict(fresh_status(study)) == expected
    assert all(path.exists() for path in before)


def test_the_totals_keep_no_removed_text(texts_study):
    study = with_totals(texts_study(*THREE, texts=[f"<{number}>" for number in range(40)], open_sample=4))
    text = fresh_status(study).agreement.contested[0].text
    assert text in TextFiles(study.folder).totals(1).read_text()
    study.operator.remove(text)
    assert not any(text in path.read_text() for path in study.folder.texts.iterdir())


def test_totals_that_an_earlier_version_stored_without_their_texts_give_the_same_report(texts_study):
    study = with_totals(texts_study(*THREE, open_sample=4))
    expected, path = fresh_status(study).agreement, TextFiles(study.folder).totals(1)
    totals = stored.load(path, dict)
    assert totals.pop("rows")
    stored.store(path, totals)
    assert fresh_status(study).agreement == expected
