"""What a secure round costs the server, apart from training: `python -m benchmarks.secure_sum [ANNOTATORS]...`

The annotators are real sessions over TLS that train nothing, and the update has the size of the default one.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.usage import PeakMemory, machine
from tests.support.study import Study
from tests.support.summing import Summer

VALUES = 700_000


def measure(count: int) -> str:
    names = [f"annotator{number}" for number in range(count)]
    with tempfile.TemporaryDirectory() as scratch:
        (model := Path(scratch, "model")).mkdir()
        (model / "config.json").write_text("{}")
        (model / "model.safetensors").write_bytes(b"")
        with Study(Path(scratch), model, privacy="secure", rounds=1) as study:
            start = np.random.default_rng(0).normal(0, 0.02, VALUES).astype(np.float32)
            server = study.start_from({"weights": start}).invite(*names).server()
            steps = np.linspace(-1e-3, 2e-3, count, dtype=np.float32)
            clients = [Summer(study, name, step=step) for name, step in zip(names, steps, strict=True)]
            with PeakMemory({"server": server.popen.pid}) as memory:
                _, status, usage = os.wait4(server.popen.pid, 0)
            for client in clients:
                client.close()
            assert status == 0, server.output
            plain = sum((start + step).astype(np.float64) for step in steps) / count
            error = np.abs(study.store.open(1).weights["weights"] - plain.astype(np.float32)).max()
    return f"| {count} | {usage.ru_utime + usage.ru_stime:.0f} | {memory.peaks['server']} | {error:.0e} |"


if __name__ == "__main__":
    print(machine())
    print("| Annotators | Server CPU seconds | Server peak GB | Largest difference from plain |\n|---|---|---|---|")
    for count in map(int, sys.argv[1:] or (3, 10, 30)):
        print(measure(count), flush=True)
