"""One run of a comparison: how it is executed, here or on a Ray cluster, and saved so that a comparison can resume."""

import hashlib
import json
import os
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from flead_common.errors import FleadError, UserError
from flead_common.files import replacing
from flead_common.install import distribution
from flead_common.items.annotations import item_key
from flead_common.seeds import digest
from flead_common.study.model_pin import ModelPin
from flead_common.study.settings import Settings
from flead_lab.evaluation.metrics import cross_entropy, soft_targets
from flead_lab.evaluation.results import Corpus, Point, Run, SoftTarget
from flead_lab.evaluation.splits import Split
from flead_lab.extras import required
from flead_lab.methods import METHODS
from flead_lab.methods.pooled_training import tempered
from flead_lab.methods.trial import Fitted, Trial
from flead_lab.simulation.runtime import Hardware, Runtime, StageProgress, quietly

SOFTMAX_NOTE = (
    "For the softmax target, every method's temperature is fitted again, on the held-out items' pooled votes. A real "
    "study does not have those, so its export is calibrated to the share of the votes."
)
_TEMPERATURES = np.geomspace(0.25, 16, 121)


def run_for_softmax_target(run: Callable[[Trial], Fitted], trial: Trial) -> Fitted:
    """Call `run`, and refit its temperature to the softmax of the held-out votes.

    The softmax of a few votes is far flatter than their share. A model that is calibrated to the share would be judged
    mostly by how flat its unlikely labels happen to be.
    """
    if not trial.held_out.texts:
        return run(trial)
    fitted = run(replace(trial, test=[*trial.test, *trial.held_out.texts]))
    test, held_out = np.split(fitted.probabilities, [len(trial.test)])
    targets = soft_targets(trial.held_out_counts, "softmax")
    best = min(_TEMPERATURES, key=lambda temperature: cross_entropy(tempered(held_out, temperature), targets).mean())
    return fitted._replace(probabilities=tempered(test, float(best)))


_VERSION = 2


def fingerprint(corpus: Corpus) -> str:
    """A hash of the items and votes in `corpus`."""
    content = hashlib.sha256(b"".join(map(item_key, corpus.texts)) + corpus.votes.tobytes())
    return digest(content.hexdigest(), corpus.labels, corpus.annotators)


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """Everything that defines one run, apart from the corpus."""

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

    def run(self, corpus: Corpus, runtime: Runtime, progress: StageProgress = quietly) -> Run:
        """Train and predict. The run's seconds leave out the work that all runs on `runtime` share."""
        runtime.pins[self.settings.model, self.settings.model_revision] = self.pin
        corpus, run = corpus.only(self.annotators) if self.annotators else corpus, METHODS[self.method].run
        trial = Trial.of(corpus, self.split, self.settings, runtime, self.dealt_to, progress)
        start = time.process_time() - runtime.shared_seconds
        fitted = run_for_softmax_target(run, trial) if self.soft_target == "softmax" else run(trial)
        return self._as_run(fitted, round(time.process_time() - runtime.shared_seconds - start, 2), trial.preferences)

    def _as_run(self, fitted: Fitted, seconds: float, preferences: Sequence[float]) -> Run:
        return Run(
            method=self.method,
            variant=self.variant,
            annotators=self.annotators,
            fold=self.fold,
            seed=self.settings.seed,
            items=self.split.test,
            probabilities=fitted.probabilities,
            preferences=preferences,
            chosen_round=fitted.round,
            curve=fitted.curve,
            seconds=seconds,
        )

    def file(self, folder: Path, data: str) -> Path:
        """Where in `folder` the run is saved. The name hashes the settings and `data`, the corpus's `fingerprint`."""
        settings = {**asdict(self.settings), **self.settings.resolved(), "model": self.pin.fingerprint}
        settings["server_learning_rate"] = self.settings.server_rate
        split = [side.tolist() for side in self.split]
        key = digest(_VERSION, distribution().version, data, split, self.annotators, self.dealt_to, settings)
        return folder / f"{self.method}-{key[:20]}{'-softmax' * (self.soft_target == 'softmax')}.npz"

    def save(self, path: Path, run: Run) -> None:
        """Write the finished `run` to `path`."""
        facts: dict[str, object] = {"version": _VERSION, "round": run.chosen_round, "seconds": run.seconds}
        facts |= {"curve": list(map(astuple, run.curve)), "preferences": run.preferences}
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            np.savez(file, probabilities=run.probabilities, facts=json.dumps(facts))

    def load(self, path: Path) -> Run | None:
        """The run saved at `path`. None if the file is missing or damaged."""
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
            facts = json.loads(str(stored["facts"]))
            curve = tuple(Point(*point) for point in facts["curve"])
            fitted = Fitted(stored["probabilities"], facts["round"], curve)
            return self._as_run(fitted, facts["seconds"], facts.get("preferences", ()))
        return None


@lru_cache(1)
def _worker_runtime(hardware: Hardware) -> Runtime:
    """A worker keeps its network from one run to the next."""
    return Runtime(hardware)


def _work(job: Job, corpus: Corpus, hardware: Hardware) -> Run | FleadError:
    try:
        return job.run(corpus, _worker_runtime(hardware))
    except FleadError as error:
        # Raised, it would come back wrapped in the worker's traceback.
        return error


def on_ray(jobs: Sequence[Job], corpus: Corpus, hardware: Hardware, address: str) -> Iterator[tuple[Job, Run]]:
    """Run `jobs` on the Ray cluster at `address`, and yield each as it ends.

    Each takes `hardware.threads` of a node's cores, one by default.
    """
    if not jobs:
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")
    ray, hardware = required("ray", "ray", "--ray"), replace(hardware, threads=hardware.threads or 1)
    needs = {"CPU": hardware.threads or 1, "GPU": int(hardware.device == "cuda")}
    try:
        ray.init(address, logging_level="error", log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError, OSError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"--ray: no cluster answers at {address} ({cause}). Check it with 'ray status'.") from None
    try:
        if not any(all(node["Resources"].get(kind, 0) >= n for kind, n in needs.items()) for node in ray.nodes()):
            raise UserError(f"--ray: no node has {needs}, which one run needs. Change --threads or --device.")
        remote, shared = ray.remote(num_cpus=needs["CPU"], num_gpus=needs["GPU"])(_work), ray.put(corpus)
        waiting = {remote.remote(job, shared, hardware): job for job in jobs}
        while waiting:
            (ended,), _ = ray.wait(list(waiting))
            if isinstance(run := ray.get(ended), FleadError):
                raise run
            yield waiting.pop(ended), run
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise FleadError(
            f"A run failed on the cluster ({cause}). Every node needs this FLEAD, and the model."
        ) from None
    finally:
        ray.shutdown()
