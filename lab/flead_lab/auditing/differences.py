"""Two secure sums of rounds that differ by one annotator, or by a few items."""

import random
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from flead_common.seeds import derive_seed
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_lab.auditing.evidence import Evidence, SeenModel, SeenRound
from flead_lab.evaluation.results import Floats
from flead_lab.simulation.federation import Clients
from flead_lab.simulation.runtime import quietly
from flead_server.storage.checkpoints import Checkpoint, Checkpoints


def without_each(seen: Evidence, first: SeenRound) -> Mapping[str, Floats]:
    """The round is done again without one annotator, by clients who know that it is a repeat.

    This is what the two sums say of that annotator's items. It is empty if the second would be too small to open.
    """
    if len(first.shares) <= FEWEST_IN_A_SUM:
        return {}
    federation, again, updates = first.federation, SeenRound(first.federation, first.asked), dict[str, SeenModel]()
    for name in first.shares:
        fresh = random.Random(derive_seed("repeat", federation.settings.seed, name))
        again.add(name, answer := federation.annotator(name).answer(first.asked, fresh))
        if name in seen.rows and answer.weights is not None:
            updates[name] = answer.weights

    def left(name: str) -> SeenModel:
        # The second sum lacks this annotator, so their repeated update is put back.
        gaps = {key: (first.total[key] - again.total[key]) / first.shares[name] for key in first.total}
        return {key: (gap + updates[name][key]).astype(np.float32) for key, gap in gaps.items()}

    return {name: seen.run(left(name), seen.items_of(name)) for name in updates}


def with_batch(seen: Evidence, last: Checkpoint, batch: Clients) -> None:
    """A finished study gets more labels, and one more round. `seen` is shown both models."""
    before, number = seen.federation, last.record.round + 1
    clients = {name: [*examples, *batch.get(name, ())] for name, examples in before.clients.items()}

    after = replace(before, clients=clients, settings=replace(before.settings, rounds=number), observer=quietly)
    with tempfile.TemporaryDirectory(prefix="flead-") as folder:
        model = dict(after.run(Checkpoints(Path(folder)), start=last).weights)
    seen.see_model(number - 1, last.weights)
    seen.see_model(number, model)
