"""Measure FLEAD beside its peers. Each part's result is stored, so the parts can be run one at a time."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

import psutil

from benchmarks.speed import table

PARTS = ("training", "float32", "quality", "empty_round", "connected", "thousand", "crowds", "commands")
"""Each is a module with `rows()`, whose docstring is its method."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument(
        "--publish", action="store_true", help="update docs/benchmarks.md; with no PART, measure nothing first"
    )
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results.json"), metavar="JSON")
    args = parser.parse_args()
    if unknown := [part for part in args.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}. Choose from {', '.join(PARTS)}.")
    if sys.platform != "linux":
        parser.error("it reads memory from /proc, so it runs on Linux only.")
    chosen = args.parts or (() if args.publish else PARTS)
    for part in chosen:
        print(f"Measuring {part}...", file=sys.stderr)
        busy = psutil.cpu_percent(interval=2) / 100
        table.store(args.results, part, import_module(f"benchmarks.speed.{part}").rows(), busy)
    results = table.load(args.results)
    print(table.table(results, chosen or PARTS))
    if args.publish:
        table.publish(results, PARTS)


if __name__ == "__main__":
    main()
