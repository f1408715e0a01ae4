import os
import time

import pytest

from flead_client.labels import source as label_source
from flead_client.labels.source import LabelSource
from flead_common.study.labels import LabelRules
from flead_common.tables import ReadOptions
from tests.support.tiny import LABELS, labelled, write_labels


@pytest.fixture
def watched(tmp_path):
    file, warnings = write_labels(tmp_path / "labels.csv", labelled(20)), []
    return file, LabelSource(file, LabelRules(LABELS), ReadOptions(), warnings.append), warnings


def test_new_labels_are_noticed_and_an_unchanged_save_is_not(watched):
    file, source, warnings = watched
    first = source.examples()
    write_labels(file, labelled(20))
    assert source.examples() == first
    write_labels(file, labelled(25))
    assert (len(source.examples()), warnings) == (25, [])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:-4]),
        lambda file: file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:8])),
        lambda file: file.write_bytes(b"PK\x03\x04 half of a workbook"),
    ],
    ids=["missing", "empty", "cut in a row", "cut after a row", "cut workbook"],
)
def test_a_half_saved_file_means_one_warning_and_the_last_good_reading(watched, spoil):
    file, source, warnings = watched
    good = source.examples()
    spoil(file)
    assert source.examples() is source.examples() is good
    assert len(warnings) == 1 and "last good reading" in warnings[0]
    write_labels(file, labelled(21))
    assert len(source.examples()) == 21


def test_a_locked_file_is_read_once_it_is_free(watched, monkeypatch):
    file, source, warnings = watched
    write_labels(file, labelled(25))
    monkeypatch.setattr(label_source, "_RETRY_AFTER", 0)
    with monkeypatch.context() as locked:
        locked.setattr(type(file), "open", lambda *_, **__: (_ for _ in ()).throw(PermissionError(13, "in use")))
        assert (len(source.examples()), len(warnings)) == (20, 1)
    assert len(source.examples()) == 25


def test_labels_that_stay_deleted_are_dropped(watched, monkeypatch):
    file, source, _ = watched
    write_labels(file, labelled(12))
    assert len(source.examples()) == 20
    later = label_source.time.monotonic() + label_source.SHRUNK_FOR + 1
    monkeypatch.setattr(label_source.time, "monotonic", lambda: later)
    assert len(source.examples()) == 12


def test_an_edit_is_as_old_as_its_file_and_not_as_our_first_sight_of_it(watched):
    file, source, warnings = watched
    write_labels(file, labelled(19))
    saved = time.time() - label_source.SHRUNK_FOR - 1
    os.utime(file, (saved, saved))
    assert (len(source.examples()), warnings) == (19, [])


def test_a_new_file_in_a_folder_is_noticed(tmp_path):
    items, warnings = labelled(30), []
    write_labels(tmp_path / "batch1.csv", items[:20])
    source = LabelSource(tmp_path, LabelRules(LABELS), ReadOptions(), warnings.append)
    write_labels(tmp_path / "batch2.csv", items[20:])
    assert (len(source.examples()), warnings) == (30, [])


def test_starting_on_a_second_batch_alone_is_warned_of(tmp_path):
    items = labelled(32)
    first, second = write_labels(tmp_path / "a.csv", items[:20]), write_labels(tmp_path / "b.csv", items[20:])

    def warnings_of(source):
        warnings = []
        LabelSource(source, LabelRules(LABELS), ReadOptions(), warnings.append).remember_in(tmp_path)
        return warnings

    assert warnings_of(first) == []
    assert warnings_of(second)[0].startswith(f"20 of the 20 items that you had labelled before are not in {second}")
    assert warnings_of([first, second]) == warnings_of(first) == []


def test_a_file_that_is_replaced_by_a_larger_batch_is_warned_of(watched):
    file, source, warnings = watched
    write_labels(file, labelled(50)[20:])
    assert len(source.examples()) == 30 and "20 of the 20 items" in warnings[0]
