"""One run of a comparison: what defines it, how it is done, and how it is kept so that a comparison can resume."""

import hashlib
import json
import time
import zipfile
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from flead_common.annotations import item_key
from flead_common.files import replacing
from flead_common.model_pin import ModelPin
from flead_common.seeds import digest
from flead_common.settings import Settings
from flead_lab.bench import Bench
from flead_lab.federation import Progress, quietly
from flead_lab.methods import METHODS
from flead_lab.results import Corpus, Point, Run, SoftTarget
from flead_lab.softmax_target import for_softmax
from flead_lab.splits import Split
from flead_lab.trial import Fitted, Trial

_VERSION = 1


def fingerprint(corpus: Corpus) -> str:
    content = hashlib.sha256(b"".join(map(item_key, corpus.texts)) + corpus.votes.tobytes())
    return digest(content.hexdigest(), corpus.labels, corpus.annotators)


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    method: str
    settings: Settings
    pin: ModelPin
    split: Split
    fold: int
    variant: str
    annotators: tuple[str, ...]
    dealt_to: int | None
    soft_target: SoftTarget = "votes"

    @property
    def title(self) -> str:
        parts = [
            self.method,
            self.variant,
            "+".join(self.annotators),
            f"fold {self.fold}",
            f"seed {self.settings.seed}",
        ]
        return ", ".join(filter(None, parts))

    def do(self, corpus: Corpus, bench: Bench, progress: Progress = quietly) -> Run:
        bench.pins[self.settings.model, self.settings.model_revision] = self.pin
        corpus, start = corpus.only(self.annotators) if self.annotators else corpus, time.process_time()
        run, trial = (
            METHODS[self.method].run,
            Trial.of(corpus, self.split, self.settings, bench, self.dealt_to, progress),
        )
        fitted = for_softmax(run, trial) if self.soft_target == "softmax" else run(trial)
        return self._as_run(fitted, round(time.process_time() - start, 2))

    def _as_run(self, fitted: Fitted, seconds: float) -> Run:
        return Run(
            method=self.method,
            variant=self.variant,
            annotators=self.annotators,
            fold=self.fold,
            seed=self.settings.seed,
            items=self.split.test,
            probabilities=fitted.probabilities,
            chosen_round=fitted.round,
            curve=fitted.curve,
            seconds=seconds,
        )

    def file(self, folder: Path, data: str) -> Path:
        """Named after the data and all the settings, though not the hardware. `data` is the corpus's `fingerprint`."""
        settings = {**asdict(self.settings), **self.settings.resolved(), "model": self.pin.fingerprint}
        settings["server_learning_rate"] = self.settings.server_rate
        if settings["averaged_rounds"] == 1:
            # Runs that were kept before there was such a key are the same runs.
            del settings["averaged_rounds"]
        split = [side.tolist() for side in self.split]
        key = digest(_VERSION, version("flead"), data, split, self.annotators, self.dealt_to, settings)
        return folder / f"{self.method}-{key[:20]}{'-softmax' * (self.soft_target == 'softmax')}.npz"

    def keep(self, path: Path, run: Run) -> None:
        facts = {"version": _VERSION, "round": run.chosen_round, "curve": list(map(astuple, run.curve))}
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            np.savez(file, probabilities=run.probabilities, facts=json.dumps({**facts, "seconds": run.seconds}))

    def kept(self, path: Path) -> Run | None:
        """None if it has to be done, or done again."""
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
            facts = json.loads(str(stored["facts"]))
            curve = tuple(Point(*point) for point in facts["curve"])
            return self._as_run(Fitted(stored["probabilities"], facts["round"], curve), facts["seconds"])
        return None
