"""A checkpoint's record at version 2 must open in every release. The file in `v2` is never regenerated."""

import shutil
from pathlib import Path

from flead_server.storage.checkpoints import Checkpoints

HERE = Path(__file__).parent


def test_a_record_with_tempered_scores_opens_after_one_without(tmp_path):
    store = Checkpoints(shutil.copytree(HERE / "v1" / "study" / "checkpoints", tmp_path / "checkpoints"))
    assert store.open(1).record.temperature(0) == 1
    shutil.copy(HERE / "v2" / "record.json", tmp_path / "checkpoints" / "round-000001")
    record = store.open(1).record
    assert [point.sums.tempered for point in record.curve] == [(), (290, 222, 226)]
    assert 1.3 < record.temperature(1) < 1.7
