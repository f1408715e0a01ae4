import json
from dataclasses import dataclass

import pytest

from flead_client import record_file
from flead_client.record_file import RecordFile
from flead_common.errors import UserError


@dataclass(frozen=True)
class Count:
    labels: int = 0


@pytest.fixture
def path(tmp_path):
    return tmp_path / "count.json"


def test_a_reader_sees_each_write_and_parses_an_unchanged_file_once(path):
    reader, writer = RecordFile(path, Count), RecordFile(path, Count)
    assert reader.read() == Count()
    for labels in (1, 22):
        writer.write(Count(labels))
        assert reader.read() == Count(labels) and reader.read() is reader.read()


@pytest.mark.parametrize("damage", [b"", b"[]", b"\xff", b'{"labels": "many"}', b'{"labelz": 3}'])
def test_a_damaged_file_is_an_error_unless_its_record_can_be_made_again(path, damage):
    path.write_bytes(damage)
    assert RecordFile(path, Count).read() == Count()
    with pytest.raises(UserError) as raised:
        RecordFile(path, Count, if_damaged=record_file.RESTORE_OR_DELETE).read()
    assert str(path) in str(raised.value) and record_file.RESTORE_OR_DELETE in str(raised.value)


def test_a_version_is_stored_beside_the_fields_and_a_newer_one_is_refused(path):
    RecordFile(path, Count, version=2).write(Count(3))
    assert json.loads(path.read_bytes()) == {"version": 2, "labels": 3}
    with pytest.raises(UserError, match="newer"):
        RecordFile(path, Count, version=1).read()
