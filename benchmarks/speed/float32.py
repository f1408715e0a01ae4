"""The ten-round study of `training` as on a CPU without bfloat16, with both sides timed on 48 items and scaled.

FLEAD's side is one client's reading of new items, its round of training and its scoring, after a first round on other
items. The peer's is that of `training`. Loading and averaging count for neither. Each time is the least of two runs.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.speed.peers import BATCH, TITLES, epoch
from benchmarks.speed.row import Row
from benchmarks.speed.sentimp import ROUNDS, first_fold
from benchmarks.speed.training import PEER_ITEMS
from flead_common.items.annotations import Example
from flead_common.learning import learner
from flead_common.learning.fitting import fill_cache
from flead_common.learning.network import Base, Network
from flead_common.learning.objectives import objective_of
from flead_common.learning.speedups.activation_cache import ActivationCache
from flead_common.study.model_pin import fetch_model, pin_model
from flead_common.study.settings import Settings
from flead_common.tables.sheets import write_csv

REPEATS = 2


def _seconds_an_item(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return (time.process_time() - began) / PEER_ITEMS


def _client(examples: list[Example], settings: Settings) -> list[float]:
    """The CPU seconds an item of reading, training and scoring."""
    base = Base(settings.task, fetch_model(pin_model(settings.model, None, Path())), "", settings.labels)
    with patch("flead_common.learning.speedups.precision.has_bfloat16", return_value=False):
        network, objective = Network(base, settings, cache=ActivationCache()), objective_of(base.task, base.labels)
    learner.train(network, examples[:BATCH], objective, settings, seed=0)
    timed = examples[BATCH:]
    return [
        _seconds_an_item(lambda: fill_cache(network, [each.texts for each in timed])),
        _seconds_an_item(lambda: learner.train(network, timed, objective, settings, seed=1)),
        _seconds_an_item(lambda: learner.score(network, timed, objective)),
    ]


def rows() -> list[Row]:
    torch.set_num_threads(1)
    _, trial = first_fold()
    examples = next(iter(trial.clients.values()))[: PEER_ITEMS + BATCH]
    with tempfile.TemporaryDirectory() as name:
        write_csv(file := Path(name) / "labels.csv", ["text", "label"], [(*e.texts, e.label) for e in examples])
        runs = [
            (*_client(examples, trial.settings), epoch("full", file, PEER_ITEMS)["seconds_an_item"])
            for _ in range(REPEATS)
        ]
    reading, training, scoring, full = map(min, zip(*runs, strict=True))
    trained, held_out = len(trial.training.votes), len(trial.held_out.votes)
    passes = ROUNDS * trial.settings.epochs * trained
    ours, theirs = reading * (trained + held_out) + training * passes + scoring * (ROUNDS + 1) * held_out, full * passes
    return [
        Row(
            "That study's CPU time without bfloat16",
            f"{ours:,.0f} s, scaled; {theirs / ours:.1f}x faster",
            f"{TITLES['full']}: {theirs:,.0f} s, scaled",
            {"reading": reading, "training": training, "scoring": scoring, "full": full},
        )
    ]
