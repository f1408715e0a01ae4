"""What a round costs under `plain` and `secure`, apart from training: `python -m benchmarks.secure_sum MEMBERS...`

The members are real sessions over TLS that train nothing and come one at a time, and an update is 4 MB. The secure
study has one helper, who stays connected. The server's and the helper's figures are for their whole processes, from
start to exit. Masking is a client's CPU time from its instruction to its upload. The spool takes 8 MB a member.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.usage import PeakMemory, machine
from flead_client.secure.uploader import Uploader
from tests.support.processes import Process
from tests.support.study import Study
from tests.support.summing import Summer

VALUES = 1_000_000


@contextmanager
def _masking_times() -> Iterator[list[float]]:
    seconds, respond = [], Uploader.respond

    def timed(uploader, message):
        began, reply = time.thread_time(), respond(uploader, message)
        seconds.append(time.thread_time() - began)
        return reply

    with patch.object(Uploader, "respond", timed):
        yield seconds


def _cpu_seconds(process: Process) -> float:
    _, status, usage = os.wait4(process.popen.pid, 0)
    assert status == 0, process.output
    return usage.ru_utime + usage.ru_stime


def _start(study: Study) -> dict[str, Process]:
    if study.settings.privacy == "plain":
        return {"server": study.server()}
    server = study.invite("helper", helper=True).server()
    helper = study.run("helper", study.kit("helper"), "--state-dir", study.path / "state")
    server.wait_for("helper holds a key")
    return {"server": server, "helper": helper}


def measure(privacy: str, count: int) -> str:
    steps = {f"annotator{place}": step for place, step in enumerate(np.linspace(-1e-3, 2e-3, count, dtype=np.float32))}
    start = np.random.default_rng(0).normal(0, 0.02, VALUES).astype(np.float32)
    with tempfile.TemporaryDirectory() as scratch:
        (model := Path(scratch, "model")).mkdir()
        (model / "config.json").write_text("{}")
        (model / "model.safetensors").touch()
        with Study(Path(scratch), model, rounds=1, privacy=privacy, final_wait="0.01s") as study:
            processes = _start(study.start_from({"weights": start}).invite(*steps))
            with PeakMemory({name: each.popen.pid for name, each in processes.items()}) as memory:
                with _masking_times() as masking:
                    for name, step in steps.items():
                        Summer(study, name, once=True, step=step).finish()
                cpu = {name: _cpu_seconds(each) for name, each in processes.items()}
            last = study.store.open(1)
            assert len(last.record.members) == count
            mean = sum((start + step).astype(np.float64) for step in steps.values()) / count
            error = np.abs(last.weights["weights"] - mean.astype(np.float32)).max()
    used = {name: f"{cpu[name]:.1f} s, {1000 * memory.peaks[name]:.0f} MB" for name in cpu}
    masked = f"{statistics.median(masking):.3f} s, {max(masking):.3f} s" if masking else ""
    return f"| {count:,} | `{privacy}` | {used['server']} | {used.get('helper', '')} | {masked} | {error:.0e} |"


if __name__ == "__main__":
    print(machine())
    print("| Members | Privacy | Server | Helper | Masking: median, slowest | Largest difference from the mean |")
    for count in map(int, sys.argv[1:]):
        for privacy in ("plain", "secure"):
            print(measure(privacy, count), flush=True)
