"""No test machine has a GPU, so these stand in for what PyTorch says of one."""

import pytest
import torch

from flead_common.errors import UserError
from flead_common.learning import devices

FUSED = ("flash", "mem_efficient", "cudnn")


@pytest.fixture
def listed_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)


def test_a_gpu_without_kernels_is_passed_over_unless_it_is_asked_for(listed_gpu, monkeypatch):
    def ones(*shape, device):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return torch.full(shape, 1.0)

    monkeypatch.setattr(torch, "ones", ones)
    assert devices.choose_device().type == "cpu"
    with pytest.raises(UserError, match="Use --device cpu"):
        devices.choose_device("cuda")


def test_on_cuda_attention_takes_the_kernel_that_repeats(listed_gpu, monkeypatch):
    turned = {}
    monkeypatch.setattr(devices, "_computes", lambda _: True)
    monkeypatch.setattr(torch, "use_deterministic_algorithms", lambda on, **_: turned.update(deterministic=on))
    for kind in FUSED:
        monkeypatch.setattr(torch.backends.cuda, f"enable_{kind}_sdp", lambda on, kind=kind: turned.update({kind: on}))
    assert devices.choose_device().type == "cuda"
    assert turned == {"deterministic": True, **dict.fromkeys(FUSED, False)}


@pytest.mark.parametrize(("has_mps", "chosen"), [(True, "mps"), (False, "cpu")])
def test_without_cuda_apples_gpu_is_chosen_where_there_is_one(monkeypatch, has_mps, chosen):
    monkeypatch.setattr(devices, "_computes", lambda _: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    assert devices.choose_device().type == chosen
    with pytest.raises(UserError, match="--device cpu"):
        devices.choose_device("cuda")
