"""The trials behind the defaults, all on development splits. None of their items is a test item of any result.

The panel is 400 items of MD-Agreement, each with three of its votes, and 500 items of its development file.

python -m benchmarks.defaults [GROUP...]
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.public_sets import ONE_THREAD, RUNS, as_panel, data_folder, read, some
from flead_common.tables import Pooled
from flead_lab.compare.comparison import compare
from flead_lab.compare.plan import Plan
from flead_lab.evaluation.metrics import Reference, cross_entropy, scores
from flead_server.storage.study_file import parse_assignments


class Group(NamedTuple):
    data: str
    methods: str
    common: str
    trials: tuple[str, ...]


GROUPS = {
    "lora": Group(
        "panel",
        "flead",
        "rounds=4 learning_rate=1e-3",
        (
            *(f"learning_rate={rate}" for rate in ("5e-4", "1e-3", "2e-3")),
            *("lora_rank=16", "lora_layers=6", "server_optimizer=fedavgm server_momentum=0.5"),
            "model=distilbert/distilroberta-base",
        ),
    ),
    "crowd": Group(
        "MD-Agreement",
        "flead",
        "tuning=head preset=crowd",
        (
            "sample=50 weighting=equal server_optimizer=fedavg server_momentum=0.9",
            "sample=50 server_optimizer=fedavg server_momentum=0.9",
            "sample=50 server_momentum=0.9",
            "sample=50 server_optimizer=fedadam server_momentum=0.9",
            "sample=100",
        ),
    ),
}


def development_data(name: str) -> tuple[Pooled, Pooled]:
    stem = "HS-Brexit" if name == "HS-Brexit" else "MD-Agreement"
    training, development = (read(data_folder(), f"lewidi2023/{stem}_{part}.json") for part in ("train", "dev"))
    return (as_panel(some(training, 400), 3), some(development, 500)) if name == "panel" else (training, development)


def _at_best_temperature(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """Chosen in hindsight, so it is the most that calibration by a temperature could give."""
    heated = (probabilities ** (1 / temperature) for temperature in np.arange(0.5, 2.5, 0.05))
    return min(cross_entropy(each / each.sum(axis=1, keepdims=True), targets).mean() for each in heated)


def table(group: Group) -> Iterator[str]:
    training, development = development_data(group.data)
    yield "| Method | Settings | Macro-F1 | Cross-entropy | At the best temperature | Round |"
    yield "|---|---|---|---|---|---|"
    for trial in group.trials:
        plan = Plan(methods=group.methods.split(), settings=parse_assignments(f"{group.common} {trial}".split()))
        results = compare(training, plan, test=development, runs=RUNS, hardware=ONE_THREAD)
        for run in results.runs:
            found = scores(run.probabilities, reference := Reference.of(results.corpus).at(run.items))
            figures = (
                found["macro_f1"],
                found["cross_entropy"],
                _at_best_temperature(run.probabilities, reference.targets),
            )
            cells = [run.method, f"`{trial}`", *(f"{figure:.3f}" for figure in figures), str(run.chosen_round)]
            yield f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    for name in sys.argv[1:] or GROUPS:
        print(f"\n{name}", *table(GROUPS[name]), sep="\n", flush=True)
