"""Releasing the memory of weights that are not in use.

Weights are memory-mapped from their file, and a page that has been read stays resident for as long as any of the file
is mapped. A page that is released is read again when it is needed, so only time is at stake.
"""

import ctypes
import mmap
import re
import sys
from contextlib import suppress
from pathlib import Path

_MAPPING = re.compile(r"^([0-9a-f]+)-([0-9a-f]+) \S+ \S+ \S+ \S+ +(.*)\n(?:.*\n)*?Anonymous: +(\d+) kB", re.MULTILINE)


def release_mapped_weights(folder: Path) -> None:
    """Release the pages of the weights in `folder`, on Linux. A mapping that has been written to is left alone."""
    if sys.platform == "linux":
        with suppress(OSError):
            files = {str(path.resolve()) for path in folder.glob("*.safetensors")}
            for start, end, path, written in _MAPPING.findall(Path("/proc/self/smaps").read_text(errors="replace")):
                if path in files and written == "0":
                    size = ctypes.c_size_t(int(end, 16) - int(start, 16))
                    ctypes.CDLL(None).madvise(ctypes.c_void_p(int(start, 16)), size, mmap.MADV_DONTNEED)
