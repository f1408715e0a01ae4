"""`flead simulate --preset crowd --set tuning=head`, as a process of its own on one thread, from its start to the end
of the export.

MD-Agreement is its three files together, with all 819 annotators, on roberta-base. The cache is filled first, and
that is not timed. The 2,457 annotators each give random labels of ten classes to 200 of the same texts, as CIFAR-10H's
each label 200 images. That run is one round of one epoch with everyone in it, and is set against one with a tenth of
the annotators. An update is 2.4 MB, so one for each annotator would take 5.9 GB.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.public_sets import data_folder, read
from benchmarks.speed.row import Row
from flead_common.tables.sheets import write_csv

EACH, CLASSES, ANNOTATORS = 200, 10, 2457
HEADER = ("text", "annotator", "label")
FLAGS = ("--preset=crowd", "--set=tuning=head")


def _simulate(file: Path, *flags: str) -> dict[str, float]:
    command = [sys.executable, "-m", "flead", "simulate", file, "--out", file.with_suffix(""), "--force", "--json"]
    start = time.monotonic()
    with subprocess.Popen(
        [*command, "--threads=1", *flags], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        printed, (_, _, usage) = child.stdout.read(), os.wait4(child.pid, 0)
    done = json.loads(printed)
    return {
        "seconds": time.monotonic() - start,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gb": usage.ru_maxrss * 1024 / 1e9,
        "annotators": done["annotators"],
        "cross_entropy": done["curve"][-1]["cross_entropy"],
    }


def _md_agreement(path: Path, votes: list[tuple[str, str, str]]) -> Row:
    write_csv(path, HEADER, votes)
    _simulate(path, *FLAGS, "--set=rounds=1")
    run = _simulate(path, *FLAGS)
    ours = f"{run['seconds']:.0f} s and {run['peak_gb']:.1f} GB"
    work = f"MD-Agreement, {len({name for _, name, _ in votes})} annotators, simulated with `head`"
    return Row(work, ours, "", run)


def _synthetic(path: Path, texts: list[str], annotators: int) -> dict[str, float]:
    draw = random.Random(0)
    votes = (
        (text, f"a{who}", draw.randrange(CLASSES)) for who in range(annotators) for text in draw.sample(texts, EACH)
    )
    write_csv(path, HEADER, votes)
    return _simulate(path, *FLAGS, "--set=rounds=1", "--set=sample=", "--set=local_epochs=1")


def rows() -> list[Row]:
    files = [read(data_folder(), f"lewidi2023/MD-Agreement_{part}.json") for part in ("train", "dev", "test")]
    votes = [
        (*file.items[item].texts, name, label)
        for file in files
        for name, given in file.annotations.items()
        for item, label in given
    ]
    texts = sorted({text for text, _, _ in votes})
    with tempfile.TemporaryDirectory() as name:
        first = _md_agreement(path := Path(name) / "votes.csv", votes)
        few, many = (_synthetic(path, texts, count) for count in (ANNOTATORS // 10, ANNOTATORS))
    ours = f"{many['seconds']:.0f} s and {many['peak_gb']:.2f} GB; {few['peak_gb']:.2f} GB with a tenth of them"
    return [first, Row(f"{many['annotators']:,} simulated annotators", ours, "", {"few": few, "many": many})]
