"""The stored results, and the table that the docs show of them."""

import json
import os
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from benchmarks import page
from benchmarks.speed.row import Row
from flead_common.files import write_file

VERSION = 1
Results = dict[str, dict[str, Any]]
"""By part: its rows, and when and where they were measured."""


def _machine() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu, memory = name[1] if name else platform.machine(), psutil.virtual_memory().total / 2**30
    software = ", ".join(f"{package} {version(package)}" for package in ("flwr", "grpcio", "torch"))
    return f"{os.cpu_count()} cores of {cpu} with {memory:.0f} GiB, Python {platform.python_version()}, {software}"


def load(path: Path) -> Results:
    stored = json.loads(path.read_bytes()) if path.exists() else {"version": VERSION, "parts": {}}
    if stored["version"] != VERSION:
        raise SystemExit(f"{path} is of another version. Delete it, and measure again.")
    return stored["parts"]


def store(path: Path, part: str, rows: Iterable[Row], busy: float) -> None:
    """`busy` is the share of the machine's CPU that was in use just before."""
    entry = {"date": f"{datetime.now(UTC):%Y-%m-%d}", "machine": _machine(), "busy": busy}
    parts = load(path) | {part: entry | {"rows": list(map(asdict, rows))}}
    write_file(path, json.dumps({"version": VERSION, "parts": parts}, indent=1).encode() + b"\n")


def table(results: Results, parts: Sequence[str]) -> str:
    rows = ((part, row) for part in parts for row in results.get(part, {}).get("rows", ()))
    cells = ([f"`{part}`", row["work"], row["flead"], row["peer"]] for part, row in rows)
    return page.table(["Part", "Work", "FLEAD", "Beside it"], cells)


def publish(results: Results, parts: Sequence[str]) -> None:
    text = f"Measured on {'; and on '.join(sorted({part['machine'] for part in results.values()}))}."
    if crowded := [f"`{name}`" for name, part in results.items() if part["busy"] > 0.2]:
        text += f" Other programs were using the CPU as these began, which lengthens their times: {', '.join(crowded)}."
    page.fill("speed", f"{table(results, parts)}\n\n{text}")
