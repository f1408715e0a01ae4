"""The starting checkpoint. A child process builds its weights, so that the serving process never holds torch."""

import json
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

from flead_common.averaging.optimizer import MODEL
from flead_common.errors import FleadError, UserError
from flead_common.files import partial_path
from flead_common.study.kit import Terms
from flead_common.study.model_pin import fetch_model
from flead_common.study.schema import build
from flead_common.study.settings import Settings
from flead_common.study.training_config import TrainingConfig
from flead_common.weights import Weights, spans, write_weights
from flead_server.storage.checkpoints import Checkpoint, Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.identity import frozen_settings
from flead_server.texts.files import TextFiles, all_items


def commit_round_zero(folder: StudyFolder, settings: Settings, terms: Terms) -> Checkpoint:
    store = Checkpoints(folder.checkpoints)
    store.path.mkdir(exist_ok=True)
    path = partial_path(store.path / "start")
    order = json.dumps(
        {"terms": asdict(terms), "recipe": settings.resolved(), "study": str(folder.path), "path": str(path)}
    )
    try:
        child = subprocess.run([sys.executable, "-P", "-m", __name__], input=order.encode(), capture_output=True)
        if child.returncode:
            last_line = (child.stderr.decode(errors="replace").strip().splitlines() or ["it was killed"])[-1]
            if last_line.startswith('"'):
                raise (UserError if child.returncode == UserError.exit_status else FleadError)(json.loads(last_line))
            raise FleadError(f"The starting model could not be built ({last_line}). Check the free memory and disk.")
        weights = Weights.open(path)
        record = Record(0, time.time(), terms.model, frozen_settings(settings), settings.resolved())
        return store.commit(record, weights.layout, ({MODEL: weights.block(span)} for span in spans(weights.layout)))
    finally:
        path.unlink(missing_ok=True)


def _build() -> None:
    from flead_common.learning.network import Base, Network
    from flead_common.learning.speedups.activation_cache import ActivationCache
    from flead_common.learning.starts import suited_to

    order = json.load(sys.stdin)
    terms = build(Terms, order["terms"])
    base = Base(terms.task, fetch_model(terms.model), terms.model.fingerprint, terms.labels)
    recipe, files = build(TrainingConfig, order["recipe"]), TextFiles(StudyFolder(Path(order["study"])))
    # Only a linear head starts from passes over texts, which are quicker with a cache.
    network = Network(base, recipe, cache=ActivationCache() if recipe.has_linear_head else None)
    texts = (item.texts for item in all_items(files))
    start = suited_to(texts, network.starting_weights(copy=False), network, recipe)
    with Path(order["path"]).open("xb") as file:
        write_weights(file, start)


if __name__ == "__main__":
    try:
        _build()
    except FleadError as error:
        print("\n" + json.dumps(str(error)), file=sys.stderr)
        sys.exit(error.exit_status)
