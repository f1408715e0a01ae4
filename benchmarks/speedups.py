"""What each part of `learning/speedups` gains: one job on SentiMP's tweets with it, and with it switched off.

Each side runs in a process of its own, on one thread. A "round" is a client's second, when its items are cached.
The encoder pass has a benchmark of its own, `encoder_pass`.

    python -m benchmarks.speedups [CASE...]
"""

import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple
from unittest.mock import Mock, patch

import torch

from benchmarks.public_sets import data_folder, read
from flead_common.items.annotations import Example, Word
from flead_common.learning.learner import train
from flead_common.learning.network import Base, Network
from flead_common.learning.objectives import objective_of
from flead_common.learning.speedups.activation_cache import ActivationCache
from flead_common.study.model_pin import fetch_model, pin_model
from flead_common.study.presets import settings_from

TWEETS = 24
LORA, HEAD = {"tuning": "lora"}, {"tuning": "head", "local_epochs": 100}


class Case(NamedTuple):
    settings: dict[str, object]
    name: str
    """What is replaced in `flead_common.learning`, to switch the speed-up off."""
    replacement: object = Mock(return_value=None)
    float32: bool = False


CASES = {
    "cache": Case(LORA, "network.find_replay"),
    "head-alone": Case(HEAD, "speedups.replay.tail_after"),
    "tagger-in-memory": Case({**HEAD, "task": "token_tagging"}, "network._BYTES_IN_MEMORY", 0),
    "first-token": Case(LORA, "network.read_at_first_token", Mock(return_value=[])),
    "bfloat16": Case(LORA, "network.lower_precision", Mock(return_value=False)),
    "packed-round": Case(LORA, "network.pack_in_float32", float32=True),
    "mapped-pages": Case(LORA, "network.release_mapped_weights"),
}


def measure(name: str, is_on: bool) -> tuple[float, float]:
    """The job's CPU seconds, and the process's peak memory in GB."""
    case = CASES[name]
    torch.set_num_threads(1)
    pooled = read(data_folder(), "sentimp/uk_extended_without_discarded.csv")
    examples = pooled.examples(next(iter(pooled.annotations)))[:TWEETS]
    settings = settings_from({"labels": pooled.labels, **case.settings})
    if settings.task == "token_tagging":
        tweets = [(example.texts[0].split(), example.label) for example in examples]
        examples = [
            Example(Word(" ".join(words), str(at + 1)), label) for words, label in tweets for at in range(len(words))
        ]
    base = Base(settings.task, fetch_model(pin_model(settings.model, None, data_folder())), "", settings.labels)
    with ExitStack() as stack:
        if case.float32:
            stack.enter_context(patch("flead_common.learning.speedups.precision.has_bfloat16", return_value=False))
        if not is_on:
            stack.enter_context(patch(f"flead_common.learning.{case.name}", case.replacement))
        cache = ActivationCache(Path(stack.enter_context(tempfile.TemporaryDirectory())) / "cache")
        network, objective = Network(base, settings, cache=cache), objective_of(settings.task, settings.labels)
        train(network, examples, objective, settings, seed=0)
        began = time.process_time()
        train(network, examples, objective, settings, seed=1)
        seconds = time.process_time() - began
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak) * 1024 / 1e9


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in sys.argv[1:] or CASES:
            on, off = pool.map(measure, [name, name], [True, False])
            print(
                f"{name}: {on[0]:.2f} s and {on[1]:.2f} GB with it, {off[0]:.2f} s and {off[1]:.2f} GB without",
                flush=True,
            )
