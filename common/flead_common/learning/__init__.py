"""Models and training. The only part of `flead_common` that imports torch."""

import os
import sys

from flead_common.errors import UserError

os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
# cuBLAS repeats its results only with a fixed workspace, which must be chosen before its first call.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
# oneDNN keeps a kernel for each shape that it has seen. Batches come in ever new lengths, and a thousand such kernels
# scattered over the heap held on to 700 MB. A few dozen serve all the layers of one pass.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32")
os.environ.setdefault("LRU_CACHE_CAPACITY", "1")

try:
    import torch  # noqa: F401
except (ImportError, OSError) as error:
    _RUNTIME = "Install Microsoft's Visual C++ Redistributable, from https://aka.ms/vs/17/release/vc_redist.x64.exe"
    _REMEDY = _RUNTIME if sys.platform == "win32" else "Install FLEAD again"
    raise UserError(f"PyTorch does not load on this computer ({error}). {_REMEDY}, and start FLEAD again.") from None
