"""The ten-round study on four fifths of SentiMP English, which FLEAD and its peers are timed on."""

import resource
from collections.abc import Sequence
from pathlib import Path

from benchmarks.public_sets import data_folder, read
from benchmarks.usage import PeakMemory
from flead_common.items.annotations import Example
from flead_common.study.settings import Settings
from flead_common.tables import Pooled
from flead_common.tables.sheets import write_csv
from flead_lab.evaluation import splits
from flead_lab.evaluation.results import Corpus
from flead_lab.evaluation.scoring import Score, score
from flead_lab.methods.trial import Trial
from tests.support.study import Study

ROUNDS, HOURS = 10, 4 * 3600


def first_fold() -> tuple[Pooled, Trial]:
    pooled = read(data_folder(), "sentimp/uk_extended_without_discarded.csv")
    corpus, settings = Corpus.of(pooled), Settings(labels=pooled.labels, rounds=ROUNDS)
    return pooled, Trial.of(corpus, splits.folds(corpus, 5)[0], settings, None, None, print)


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run_clients(study: Study, files: dict[str, Sequence[Example]]) -> tuple[float, float]:
    """The CPU seconds of the server and the clients, and the most memory that a client held."""
    study.invite(*files)
    for name, examples in files.items():
        write_csv(study.kit(name).with_suffix(".csv"), ["text", "label"], [(*e.texts, e.label) for e in examples])
    before, server, clients = _children_cpu(), study.server(), {name: study.client(name) for name in files}
    with PeakMemory({name: client.popen.pid for name, client in clients.items()}) as memory:
        for process in (server, *clients.values()):
            process.finish(patience=HOURS)
    return _children_cpu() - before, max(memory.peaks.values())


def flead_study(folder: Path, pooled: Pooled, trial: Trial) -> tuple[float, float, Score]:
    """What `run_clients` gives, and the exported model's score."""
    with Study(folder, trial.settings.model, labels=pooled.labels, rounds=ROUNDS, privacy="plain") as study:
        seconds, peak = run_clients(study, trial.clients)
        write_csv(folder / "new.csv", ["text"], trial.test)
        study.run("export", study.folder.path, folder / "model").finish(patience=HOURS)
        study.run("predict", folder / "model", folder / "new.csv", "--out", folder / "p.csv").finish(patience=HOURS)
    return seconds, peak, score(folder / "p.csv", pooled)
