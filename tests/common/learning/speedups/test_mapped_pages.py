import sys

import psutil
import pytest
import torch
from safetensors.torch import safe_open, save_file

from flead_common.learning.speedups.mapped_pages import release_mapped_weights

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
SIZE = 2**22


@pytest.fixture
def weight(tmp_path):
    save_file({"weight": torch.ones(SIZE // 4)}, tmp_path / "model.safetensors")
    with safe_open(tmp_path / "model.safetensors", "pt") as file:
        return file.get_tensor("weight")


def resident(folder):
    return sum(part.rss for part in psutil.Process().memory_maps() if part.path.startswith(str(folder)))


def test_weights_leave_memory_and_come_back(weight, tmp_path):
    assert weight.sum() == SIZE // 4
    assert resident(tmp_path) >= SIZE
    release_mapped_weights(tmp_path)
    assert resident(tmp_path) == 0
    assert weight.sum() == SIZE // 4


def test_a_weight_that_was_changed_in_place_keeps_its_value(weight, tmp_path):
    weight[5] = 2
    release_mapped_weights(tmp_path)
    assert weight[5] == 2
