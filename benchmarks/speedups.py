"""What `speedups/mapped_pages.py` gains: a client's first two rounds with it, and with it switched off.

python -m benchmarks.memory_tuning
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.public_sets import data_folder, read
from flead_common.learning.speedups import mapped_pages

ITEMS = 32


def _train() -> str:
    from flead_common.learning.learner import train
    from flead_common.learning.objectives import objective_of
    from flead_common.study.settings import Settings
    from flead_lab.simulation.runtime import Hardware, Runtime

    pooled = read(data_folder(), "sentimp/uk_extended_without_discarded.csv")
    settings, examples = Settings(labels=pooled.labels), pooled.examples(next(iter(pooled.annotations)))[:ITEMS]
    with tempfile.TemporaryDirectory() as cache:
        network = Runtime(Hardware(threads=1, cache=Path(cache))).load(settings).network
        objective = objective_of(settings.task, settings.labels, settings, None)
        began = time.process_time()
        for seed in range(2):
            train(network, examples, objective, settings, seed)
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return f"{time.process_time() - began:.1f} CPU seconds, and a peak of {int(peak) * 1024 / 1e9:.2f} GB"


if __name__ == "__main__":
    if len(sys.argv) == 1:
        for choice in ("With", "Without"):
            subprocess.run([sys.executable, "-m", "benchmarks.memory_tuning", choice], check=True)
    else:
        if sys.argv[1] == "Without":
            mapped_pages.release_mapped_weights = lambda _: None
        print(f"{sys.argv[1]} it: {_train()}")
