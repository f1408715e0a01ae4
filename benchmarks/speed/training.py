"""A real server and three client processes, each on one thread and with an empty cache, run ten rounds with default
settings on four fifths of SentiMP English. The time is the CPU time of all four processes, from start to exit. The
exported model is scored on the other fifth, which is 96 tweets, so its F1 has several points of noise.

Each peer is `transformers.Trainer` as it comes: float32, batches of 16, each padded to its longest text. peft has its
defaults, with rank 8 on every layer. Each is timed over 48 of the same items, after a first step, and scaled to the
study's training passes. Loading, scoring and averaging are counted for FLEAD alone. FLEAD uses bfloat16 if the CPU
has it, and `quality` gives the peers that too.

For memory, one client also does a round on 100 of the items, and one on ten copies of them with their words shuffled.
`FLEAD_DATA` names the folder of `flead data get sentimp`; it is `data` by default.
"""

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed.peers import TITLES
from benchmarks.speed.row import Row
from benchmarks.speed.sentimp import ROUNDS, first_fold, flead_study, run_clients
from flead_common.items.annotations import Example
from flead_common.tables.sheets import write_csv
from tests.support.study import Study

PEER_ITEMS = 48


def peer(kind: str, file: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.speed.peers", kind, str(file), str(PEER_ITEMS)]
    return json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1])


def _tenfold(examples: Sequence[Example]) -> list[Example]:
    draw, texts = random.Random(0), [(each.texts[0].split(), each.label) for each in examples]
    return [Example((" ".join(draw.sample(words, len(words))),), label) for words, label in texts * 10]


def rows() -> list[Row]:
    pooled, trial = first_fold()
    settings, labels = trial.settings, next(iter(trial.clients.values()))
    passes = ROUNDS * settings.epochs * len(trial.training.votes)
    with tempfile.TemporaryDirectory() as name:
        first, second, file = Path(name) / "first", Path(name) / "second", Path(name) / "labels.csv"
        seconds, peak, quality = flead_study(first, pooled, trial)
        write_csv(file, ["text", "label"], [(*each.texts, each.label) for each in labels])
        peers = {kind: peer(kind, file) for kind in TITLES}
        few, peaks = labels[:100], []
        for examples in (few, _tenfold(few)):
            with Study(
                second / str(len(examples)),
                settings.model,
                labels=pooled.labels,
                rounds=1,
                min_annotators=1,
                privacy="plain",
            ) as study:
                peaks.append(run_clients(study, {"one": examples})[1])

    def against(kind: str, work: str) -> Row:
        theirs = peers[kind]["seconds_an_item"] * passes
        ours = f"{seconds:,.0f} s, {theirs / seconds:.1f}x faster; macro-F1 {quality.macro_f1:.3f}"
        figures = {"seconds": seconds, "passes": passes, "cross_entropy": quality.cross_entropy, **peers[kind]}
        peer = f"{TITLES[kind]}: {theirs:,.0f} s, scaled"
        return Row(work, ours, peer, figures)

    return [
        against("full", "CPU time of a ten-round study, SentiMP English, roberta-base"),
        against("peft", "The same"),
        Row(
            "A client's peak memory",
            f"{peak:.2f} GB in that study; {peaks[0]:.2f} GB with 100 items, and {peaks[1]:.2f} GB with 1,000",
            f"Full fine-tuning: {peers['full']['peak_gb']:.1f} GB",
            {"peak_gb": peak, "peaks_gb": peaks},
        ),
    ]
