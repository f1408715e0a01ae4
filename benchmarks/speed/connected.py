"""The empty round with 1 MB of weights and 177 clients, each with its own kit, connection and state folder. They run
as threads of 4 processes, on the same cores and disk as the server. Those processes switch threads every 0.1 s and not
every 5 ms, as real clients would not compete for an interpreter. The time is the median of 9 rounds, after the one in
which they connect. The memory is the server's peak resident size since it started.
"""

from dataclasses import asdict

from benchmarks.speed.row import Row
from benchmarks.speed.studies import flead_rounds

CLIENTS = 177


def rows() -> list[Row]:
    timing = flead_rounds(CLIENTS, 1_000_000, processes=4, skipped=1, rounds=9)
    return [
        Row(
            "An empty round, 177 connected clients, 1 MB",
            f"{timing.seconds:.1f} s, {timing.server_mb:.0f} MB, "
            f"and {1000 * timing.server_cpu_seconds / CLIENTS:.1f} ms of the server's CPU a client",
            "",
            asdict(timing),
        )
    ]
