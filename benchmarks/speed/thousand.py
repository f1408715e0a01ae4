"""1,000 clients, run as in `connected` but in 10 processes, complete two empty rounds with updates of 0.1 MB, and then
two of another study with updates of 1 MB. The time is the second round's. A round's updates thus grow by 900 MB.
"""

from dataclasses import asdict

from benchmarks.speed.row import Row
from benchmarks.speed.studies import flead_rounds

CLIENTS, SMALL, LARGE = 1000, 100_000, 1_000_000


def rows() -> list[Row]:
    small, large = (flead_rounds(CLIENTS, size, processes=10, skipped=1, rounds=1) for size in (SMALL, LARGE))
    return [
        Row(
            "1,000 connected clients",
            f"Updates of 0.1 MB: {small.seconds:.0f} s a round, {small.server_mb:.0f} MB. "
            f"Of 1 MB: {large.seconds:.0f} s, {large.server_mb:.0f} MB, "
            f"and {1000 * large.server_cpu_seconds / CLIENTS:.1f} ms of the server's CPU a client",
            "",
            {"small": asdict(small), "large": asdict(large)},
        )
    ]
