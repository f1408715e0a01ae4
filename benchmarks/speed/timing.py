"""Timing the rounds of a server and its clients, the same way for FLEAD and for its peers."""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
TENSORS = 20


@dataclass(frozen=True)
class Timing:
    """Of one round."""

    seconds: float
    """The median."""
    slowest: float
    cpu_seconds: float
    """The mean, over all the processes."""
    server_cpu_seconds: float
    rounds: int
    server_mb: float
    """The most that the server has held since it started."""


@contextmanager
def running(module: str, *arguments: object) -> Iterator[subprocess.Popen[str]]:
    direct = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    command = [sys.executable, "-u", "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT, env=direct) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(process: subprocess.Popen[str], words: str) -> None:
    assert process.stdout
    if not any(words in line for line in process.stdout):
        raise RuntimeError(f"{process.args!r} ended without saying {words!r}")


def _cpu_seconds(processes: Sequence[subprocess.Popen[str]]) -> list[float]:
    return [sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes]


def _peak_mb(process: subprocess.Popen[str]) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def time_rounds(server: Sequence[object], clients: Sequence[Sequence[object]], skipped: int, rounds: int) -> Timing:
    """Each command is a module and its arguments. A round lasts from one "Round N is done" to the next."""
    with ExitStack() as stack:
        processes = [stack.enter_context(running(*server))]
        wait_for(processes[0], "Listening on")
        processes += [stack.enter_context(running(*client)) for client in clients]
        wait_for(processes[0], f"Round {skipped} is done")
        ends, before = [time.perf_counter()], _cpu_seconds(processes)
        for number in range(skipped + 1, skipped + rounds + 1):
            wait_for(processes[0], f"Round {number} is done")
            ends.append(time.perf_counter())
        cpu = [(now - then) / rounds for now, then in zip(_cpu_seconds(processes), before, strict=True)]
        lengths = [end - start for start, end in pairwise(ends)]
        return Timing(statistics.median(lengths), max(lengths), sum(cpu), cpu[0], rounds, _peak_mb(processes[0]))
