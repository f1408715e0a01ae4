"""A server and three client processes pass 5 MB of float32 weights, in 20 tensors, over loopback. FLEAD is the real
`flead server` and the real client with only the training left out, so every checksum, check, sync and checkpoint is
in the time. The figure is the median of 60 rounds, after 5 that warm up.

The stock peer is a SuperLink with three SuperNodes and Flower's `FedAvg`, without TLS and with its state in memory: the
median of 2 rounds, after 1. The echo is grpcio with its default settings under mutual TLS, and is timed like FLEAD. It
sends raw pieces of 1 MiB to each client, which sends each straight back; it checks, stores and averages nothing. The
storing echo differs in one way: each client, and then the server, syncs the update to disk before going on.
"""

from dataclasses import asdict

from benchmarks.speed.row import Row
from benchmarks.speed.stock import stock_seconds
from benchmarks.speed.studies import echo_rounds, flead_rounds

CLIENTS, SIZE = 3, 5_000_000
SKIPPED, ROUNDS = 5, 60


def rows() -> list[Row]:
    ours = flead_rounds(CLIENTS, SIZE, CLIENTS, SKIPPED, ROUNDS)
    echo, storing = (echo_rounds(CLIENTS, SIZE, SKIPPED, ROUNDS, mode) for mode in ("bare", "storing"))
    stock = stock_seconds(CLIENTS, SIZE, skipped=1, rounds=2)
    faster, slower = stock / ours.seconds, ours.seconds / echo.seconds
    return [
        Row(
            "An empty round, 3 clients, 5 MB",
            f"{ours.seconds:.3f} s, {faster:.0f}x faster",
            f"Stock SuperLink and SuperNodes: {stock:.1f} s",
            {"flead": asdict(ours), "stock_seconds": stock},
        ),
        Row(
            "The same",
            f"{slower:.1f}x the bare echo's time, and {ours.seconds / storing.seconds:.1f}x the storing one's",
            f"A bare gRPC echo: {echo.seconds:.3f} s. A storing echo: {storing.seconds:.3f} s",
            {"echo": asdict(echo), "storing_echo": asdict(storing)},
        ),
    ]
