"""Where training runs, and how much of the machine it takes."""

import psutil
import torch

from flead_common.errors import UserError

ALL_CORES = torch.get_num_threads()
"""PyTorch's own choice: a thread for each core that this process may use, unless OMP_NUM_THREADS says otherwise."""


def _computes(name: str) -> bool:
    """Whether the device can multiply. PyTorch also lists a GPU that is too old or too new for its kernels."""
    try:
        ones = torch.ones(2, 2, device=name)
        return (ones @ ones).sum().item() == 8
    except RuntimeError:
        return False


def choose_device(wanted: str = "auto") -> torch.device:
    """The device named `wanted`, or for "auto" the first of CUDA, MPS and the CPU that works."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        wanted = next(name for name, found in present.items() if found and _computes(name))
    elif not (present.get(wanted) and _computes(wanted)):
        raise UserError(f"--device: this machine's PyTorch has no '{wanted}' device that it can use. Use --device cpu.")
    if wanted == "cuda":
        _make_cuda_deterministic()
    return torch.device(wanted)


def _make_cuda_deterministic() -> None:
    """Make CUDA give the same bits in every run.

    Without `warn_only`, some image models would stop at a pooling that has no deterministic kernel. With it, fused
    attention would keep its non-deterministic gradient, so that is switched off.
    """
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    torch.backends.cuda.enable_cudnn_sdp(False)


def limit_threads(threads: int | None = None) -> None:
    """Compute on `threads` CPU threads. By default that is half of the cores, which leaves a laptop usable."""
    torch.set_num_threads(threads or max(1, (psutil.cpu_count(logical=False) or 1) // 2))
