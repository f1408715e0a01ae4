"""The peak memory and CPU time of `flead predict` on so many texts. The model is tiny, so that it hides no growth.

python -m benchmarks.predict_memory [COUNT...]
"""

import os
import random
import sys
import tempfile
from pathlib import Path

from flead_common.tables.sheets import write_csv
from tests.support.tiny import FILLER

EXPORT = """
import sys
from pathlib import Path
from flead_common.learning.tasks.task import open_task
from tests.support.tiny import LABELS, save_encoder

folder = Path(sys.argv[1])
open_task("text_classification", save_encoder(folder / "base"), LABELS).save(folder / "model")
"""


def python(*arguments: object) -> tuple[float, float]:
    """Its CPU seconds, and its peak in MB. A child's peak starts at its parent's, so this process loads no model."""
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, [sys.executable, *map(str, arguments)], os.environ), 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        python("-c", EXPORT, folder := Path(name))
        for count in map(int, sys.argv[1:] or (1000, 1_000_000)):
            draw, texts = random.Random(0), folder / "texts.csv"
            write_csv(texts, ["id", "text"], ((f"n{at}", " ".join(draw.choices(FILLER, k=8))) for at in range(count)))
            flags = ("--out", folder / "out.csv", "--threads", 1)
            seconds, peak = python("-m", "flead", "predict", folder / "model", texts, *flags)
            print(f"{count:,} texts: {peak:.0f} MB, {seconds:.0f} CPU seconds", flush=True)
