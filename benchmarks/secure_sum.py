"""What a round costs the server, apart from training: `python -m benchmarks.secure_sum KIND ANNOTATORS...`

KIND is plain, anytime or together. The annotators are real sessions over TLS that train nothing, and an update is 4 MB.
Under together they stay connected. Otherwise they come one at a time, and under anytime once more, to register. The
server's figures are for its whole process. Masking is one client's CPU time, from its update to its masked vector.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.usage import PeakMemory, machine
from flead_common.secure.uploads import Upload
from tests.support.study import Study
from tests.support.summing import Summer

VALUES = 1_000_000


def _visit(study: Study, name: str, step: float) -> float:
    """The CPU seconds that the client took up to its masked upload."""
    seconds = [0.0]

    def timed(_, reply):
        if Upload.read(reply):
            seconds.append(time.thread_time())
        return reply

    Summer(study, name, timed, once=True, step=step).finish()
    return seconds[-1]


def _take_part(study: Study, kind: str, steps: dict[str, float]) -> float:
    if kind == "together":
        for client in [Summer(study, name, step=step) for name, step in steps.items()]:
            client.join()
        return 0.0
    for name in list(steps)[:0:-1] if kind == "anytime" else ():
        _visit(study, name, 0.0)
    return max(_visit(study, name, step) for name, step in steps.items())


def measure(kind: str, count: int) -> str:
    steps = {f"annotator{place}": step for place, step in enumerate(np.linspace(-1e-3, 2e-3, count, dtype=np.float32))}
    privacy = {} if kind == "plain" else {"privacy": "secure", "secure_sum": kind}
    waits = {} if kind == "together" else {"secure_wait": "0.01s", "final_wait": "0.01s"}
    with tempfile.TemporaryDirectory() as scratch:
        (model := Path(scratch, "model")).mkdir()
        (model / "config.json").write_text("{}")
        (model / "model.safetensors").write_bytes(b"")
        with Study(Path(scratch), model, rounds=1, **privacy, **waits) as study:
            start = np.random.default_rng(0).normal(0, 0.02, VALUES).astype(np.float32)
            server = study.start_from({"weights": start}).invite(*steps).server()
            with PeakMemory({"server": server.popen.pid}) as memory:
                masking = _take_part(study, kind, steps)
                _, status, usage = os.wait4(server.popen.pid, 0)
            assert status == 0, server.output
            plain = sum((start + step).astype(np.float64) for step in steps.values()) / count
            error = np.abs(study.store.open(1).weights["weights"] - plain.astype(np.float32)).max()
    cpu, peak = usage.ru_utime + usage.ru_stime, 1000 * memory.peaks["server"]
    return f"| {kind} | {count} | {cpu:.1f} | {peak:.0f} | {f'{masking:.1f}' if masking else ''} | {error:.0e} |"


if __name__ == "__main__":
    print(machine())
    print("| Kind | Annotators | Server CPU s | Server peak MB | Masking s | Largest difference from the mean |")
    for count in map(int, sys.argv[2:]):
        print(measure(sys.argv[1], count), flush=True)
