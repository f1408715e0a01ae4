"""Each command runs five times as a new process, and the figure is the median from its start to its exit. The study
has three annotators and its server is down. The file is a CSV of 40 labels.
"""

import statistics
import subprocess
import sys
import time

from benchmarks.speed.row import Row
from benchmarks.speed.studies import empty_study


def _seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "flead", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def rows() -> list[Row]:
    with empty_study(3, 1_000_000) as study:
        commands = [
            ["--help"],
            ["status", study.folder.path],
            ["check", study.path / "0.kit", study.path / "labels.csv"],
        ]
        medians = {each[0]: statistics.median(_seconds(*each) for _ in range(5)) for each in commands}
    shown = ", ".join(f"{seconds:.2f} s" for seconds in medians.values())
    work = "`flead --help`, `status`, and `check` on a small file"
    return [Row(work, shown, "", medians)]
