import pytest

from flead_common.errors import UserError
from flead_server.storage.folder import StudyFolder
from flead_server.storage.link_records import LinkRecord, read_link_records


@pytest.mark.parametrize(
    ("old", "new", "why"), [('"version": 1', '"version": 2', "newer version"), ("[7]", '["x"]', "damaged")]
)
def test_records_are_read_in_order_and_one_that_cannot_be_is_named(tmp_path, old, new, why):
    folder, records = StudyFolder(tmp_path), [LinkRecord("Zoë", node, items=[7]) for node in (9, 10)]
    assert read_link_records(folder) == []
    for record in records:
        record.write(folder)
    assert read_link_records(folder) == records
    path = folder.links / "node-9.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=rf"node-9\.json .*{why}"):
        read_link_records(folder)
