"""The public sets as the benchmarks read them, from the folder that `flead data get` has filled.

That is `data`, unless `FLEAD_DATA` names another.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from flead_common.items.annotations import group_key
from flead_common.tables import Annotation, Pooled, ReadOptions, read_pooled
from flead_lab.simulation.runtime import Hardware

ONE_THREAD = Hardware(device="cpu", threads=1)
RUNS = Path(os.environ.get("FLEAD_RUNS", "build/runs"))
"""Finished runs, which are not done again."""


def data_folder() -> Path:
    return Path(os.environ.get("FLEAD_DATA", "data"))


def read(data: Path, file: str, **options) -> Pooled:
    # The Spanish SentiMP has this slip of the hand twice.
    aliases = (("--1", "-1"),) if "sp_extended" in file else ()
    return read_pooled(data / file, None, ReadOptions(aliases=aliases, **options))


def some(pooled: Pooled, count: int) -> Pooled:
    """The items of the `count` groups with the lowest hashes."""
    keys = [group_key(item.texts) for item in pooled.items]
    wanted = set(sorted(set(keys))[:count])
    places = {old: new for new, old in enumerate(at for at, key in enumerate(keys) if key in wanted)}
    annotations = {
        name: kept
        for name, given in pooled.annotations.items()
        if (kept := [Annotation(places[item], label) for item, label in given if item in places])
    }
    return replace(pooled, items=[pooled.items[at] for at in places], annotations=annotations)


def as_panel(pooled: Pooled, size: int) -> Pooled:
    """Each item's first `size` votes, as if the same few annotators had cast them."""
    votes: dict[int, list[str]] = {}
    for name in sorted(pooled.annotations):
        for item, label in pooled.votes(name).items():
            votes.setdefault(item, []).append(label)
    panel = {
        f"vote {seat + 1}": [Annotation(item, labels[seat]) for item, labels in votes.items() if seat < len(labels)]
        for seat in range(size)
    }
    return replace(pooled, annotations=panel)


def store(path: Path, name: str, figures: object) -> None:
    """In a JSON file that has a line for each name. Several benchmarks may run side by side, one on each core."""
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4))
    with FileLock(RUNS / "figures.lock"):
        stored = (json.loads(path.read_text()) if path.exists() else {}) | {name: rounded}
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(stored.items()))
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
