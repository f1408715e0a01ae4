"""A real server and three client processes, each on one thread and with an empty cache, run ten rounds with default
settings on four fifths of SentiMP English. The time is the CPU time of all four processes, from start to exit. The
exported model is scored on the other fifth, which is 96 tweets, so its F1 has several points of noise.

Each peer is `transformers.Trainer` as it comes: float32, batches of 16, each padded to its longest text. peft has its
defaults, with rank 8 on every layer. Each is timed over 48 of the same items, after a first step, and scaled to the
study's training passes. Loading, scoring and averaging are counted for FLEAD alone. At hours a study, the peers were
not run to the end, so their quality is not known here. FLEAD uses bfloat16 if the CPU has it.

For memory, one client also does a round on 100 of the items, and one on ten copies of them with their words shuffled.
`FLEAD_DATA` names the folder of `flead data get sentimp`; it is `data` by default.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.public_sets import data_folder, read
from benchmarks.speed.row import Row
from benchmarks.usage import PeakMemory
from flead_common.annotations import Example
from flead_common.seeds import is_held_out
from flead_common.settings import Settings
from flead_common.sheets import write_csv
from flead_lab import splits
from flead_lab.results import Corpus
from flead_lab.scoring import score
from flead_lab.trial import Trial
from tests.support.study import Study

ROUNDS, PEER_ITEMS, HOURS = 10, 48, 4 * 3600


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _run(study: Study, files: dict[str, Sequence[Example]]) -> tuple[float, float]:
    """The CPU seconds of the server and the clients, and the most memory that a client held."""
    study.invite(*files)
    for name, examples in files.items():
        write_csv(study.kit(name).with_suffix(".csv"), ["text", "label"], [(*e.texts, e.label) for e in examples])
    before, server, clients = _children_cpu(), study.server(), {name: study.client(name) for name in files}
    with PeakMemory({name: client.popen.pid for name, client in clients.items()}) as memory:
        for process in (server, *clients.values()):
            process.finish(patience=HOURS)
    return _children_cpu() - before, max(memory.peaks.values())


def _peer(kind: str, file: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.speed.peers", kind, str(file), str(PEER_ITEMS)]
    return json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1])


def _tenfold(examples: Sequence[Example]) -> list[Example]:
    draw, texts = random.Random(0), [(each.texts[0].split(), each.label) for each in examples]
    return [Example((" ".join(draw.sample(words, len(words))),), label) for words, label in texts * 10]


def rows() -> list[Row]:
    pooled = read(data_folder(), "sentimp/uk_extended_without_discarded.csv")
    corpus, settings = Corpus.of(pooled), Settings(labels=pooled.labels)
    trial = Trial.of(corpus, splits.folds(corpus, 5)[0], settings, None, None, print)
    labels = [each for file in trial.clients.values() for each in file]
    passes = ROUNDS * settings.epochs * sum(not is_held_out(each.texts, 0, settings.holdout) for each in labels)
    with tempfile.TemporaryDirectory() as name:
        first, second = Path(name) / "first", Path(name) / "second"
        with Study(first, settings.model, labels=pooled.labels, rounds=ROUNDS) as study:
            seconds, peak = _run(study, trial.clients)
            write_csv(first / "new.csv", ["text"], trial.test)
            study.run("export", study.folder.path, first / "model").finish(patience=HOURS)
            study.run("predict", first / "model", first / "new.csv", "--out", first / "p.csv").finish(patience=HOURS)
            quality = score(first / "p.csv", pooled)
            peers = {kind: _peer(kind, study.labels(corpus.annotators[0])) for kind in ("full", "peft")}
        few, peaks = trial.clients[corpus.annotators[0]][:100], []
        for examples in (few, _tenfold(few)):
            with Study(
                second / str(len(examples)), settings.model, labels=pooled.labels, rounds=1, min_annotators=1
            ) as study:
                peaks.append(_run(study, {"one": examples})[1])

    def against(kind: str, title: str, work: str, target: int) -> Row:
        theirs = peers[kind]["seconds_an_item"] * passes
        ours = f"{seconds:,.0f} s, {theirs / seconds:.1f}x faster; macro-F1 {quality.macro_f1:.3f}"
        figures = {"seconds": seconds, "passes": passes, "cross_entropy": quality.cross_entropy, **peers[kind]}
        return Row(
            work, ours, f"{title}: {theirs:,.0f} s, scaled", f"{target}x faster", theirs >= target * seconds, figures
        )

    return [
        against("full", "Full fine-tuning", "CPU time of a ten-round study, SentiMP English, roberta-base", 8),
        against("peft", "peft LoRA on all layers", "The same", 4),
        Row(
            "A client's peak memory",
            f"{peak:.2f} GB in that study; {peaks[0]:.2f} GB with 100 items, and {peaks[1]:.2f} GB with 1,000",
            f"Full fine-tuning: {peers['full']['peak_gb']:.1f} GB",
            "Under 1.3 GB, and flat",
            max(peak, *peaks) < 1.3 and peaks[1] < 1.1 * peaks[0],
            {"peak_gb": peak, "peaks_gb": peaks},
        ),
    ]
