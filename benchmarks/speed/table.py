"""The stored results, and the table and methods that the docs show of them."""

import ast
import json
import os
import platform
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from benchmarks.speed.row import Row
from flead_common.files import write_file

VERSION = 1
START, END = "<!-- written by python -m benchmarks.speed --publish -->", "<!-- end of what it writes -->"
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
    lines = ["| Part | Work | FLEAD | Peer | Target | Met |", "|---|---|---|---|---|---|"]
    for part in filter(results.__contains__, parts):
        for row in results[part]["rows"]:
            cells = [
                f"`{part}`",
                row["work"],
                row["flead"],
                row["peer"],
                row["target"],
                "Yes" if row["met"] else "**No**",
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _method(part: str) -> str:
    """Read without importing it, which may need an extra."""
    text = ast.get_docstring(ast.parse(Path(__file__).with_name(f"{part}.py").read_bytes()))
    return f"### `{part}`\n\n{text}"


def _conditions(results: Results, parts: Sequence[str]) -> str:
    places = sorted({f"on {results[part]['date']}, on {results[part]['machine']}" for part in parts})
    text = f"Measured {'; and '.join(places)}."
    if crowded := [f"`{part}`" for part in parts if results[part]["busy"] > 0.2]:
        text += f" Other programs were using the CPU as these began, which lengthens their times: {', '.join(crowded)}."
    return textwrap.fill(text, 120)


def publish(page: Path, results: Results, parts: Sequence[str]) -> None:
    measured = [part for part in parts if part in results]
    if not measured:
        raise SystemExit("Nothing has been measured yet. Run this without --publish first.")
    blocks = [table(results, measured), _conditions(results, measured)]
    if missing := [f"`{part}`" for part in parts if part not in results]:
        blocks.append(f"Not measured: {', '.join(missing)}.")
    blocks += ["## Method", *map(_method, measured)]
    before, rest = page.read_text(encoding="utf-8").split(START)
    write_file(page, "\n\n".join([before + START, *blocks, END + rest.split(END)[1]]).encode())
