"""Getting a study ready to go on from wherever it was left: its folder, its checkpoint and its algorithm."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np

from flead_common.errors import FleadError, UserError
from flead_common.files import partial_path, remove_partials
from flead_common.study.kit import Terms
from flead_common.study.model_pin import fetch_model
from flead_common.study.schema import build
from flead_common.study.settings import Settings
from flead_common.study.training_config import TrainingConfig
from flead_common.weights import Float32s, Weights, write_weights
from flead_server.child_process import ChildProcess, Crashed
from flead_server.events import Events, Kind
from flead_server.membership.administration import editing
from flead_server.membership.authority import expiry_dates, follow_address
from flead_server.rounds.coordinator import RoundCoordinator
from flead_server.rounds.loop import Algorithm, FederatedAveraging, report_closed
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.checkpoints import Checkpoint, Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.identity import changes, frozen_settings, settle_terms
from flead_server.texts.files import TextFiles, kept_items


def commit_round_zero(folder: StudyFolder, settings: Settings, terms: Terms) -> Checkpoint:
    """The starting checkpoint. A child process builds its weights, so that the serving process never holds torch."""
    store = Checkpoints(folder.checkpoints)
    store.path.mkdir(exist_ok=True)
    path = partial_path(store.path / "start")
    try:
        ChildProcess(partial(_build, folder, terms, build(TrainingConfig, settings.resolved()), path)).wait()
        weights = Weights.open(path)
        record = Record(0, time.time(), terms.model, frozen_settings(settings), settings.resolved())
        return store.commit_weights(record, weights)
    except Crashed as error:
        raise FleadError(f"The starting model could not be built ({error}). Check the free memory and disk.") from None
    finally:
        path.unlink(missing_ok=True)


def _build(folder: StudyFolder, terms: Terms, training_config: TrainingConfig, path: Path) -> None:
    from flead_common.learning.network import Base, Network
    from flead_common.learning.speedups.activation_cache import ActivationCache
    from flead_common.learning.starts import suited_to

    base = Base(terms.task, fetch_model(terms.model), terms.model.fingerprint, terms.labels)
    start: Mapping[str, Float32s]
    if training_config.one_visit and terms.has_texts:
        # The first fit replaces the whole head, so no text need be encoded to choose a projection.
        start = {name: np.zeros_like(each) for name, each in Network(base, training_config).weights().items()}
    else:
        # Only a linear head starts from passes over texts, which are quicker with a cache.
        network = Network(base, training_config, cache=ActivationCache() if training_config.has_linear_head else None)
        texts = (item.texts for item in kept_items(TextFiles(folder)).values())
        start = suited_to(texts, network.starting_weights(copy=False), network, training_config)
    with path.open("xb") as file:
        write_weights(file, start)


def prepare_folder(folder: StudyFolder, settings: Settings) -> Terms:
    """Ready the folder for serving, and return the study's terms. The caller holds the server's lock."""
    with editing(folder):
        terms = settle_terms(folder, settings)
        follow_address(folder, terms.study, settings.address.host)
        folder.spool.mkdir(mode=0o700, exist_ok=True)
        for place in (folder.path, folder.spool, folder.checkpoints):
            remove_partials(place)
    expires = expiry_dates(folder)["server"]
    if expires < datetime.now(UTC):
        raise UserError(f"The server's certificate expired on {expires:%Y-%m-%d}. Issue a new one with 'flead renew'.")
    return terms


def starting_point(folder: StudyFolder, settings: Settings, terms: Terms, events: Events) -> Checkpoint:
    """The newest whole checkpoint. Round 0 is built if there is none, or if the settings have changed since it was."""
    store = Checkpoints(folder.checkpoints)
    checkpoint = store.resume(events.warn)
    if checkpoint and not checkpoint.record.round and changes(checkpoint.record, settings, terms.model):
        store.prune(keep=set())
        checkpoint = None
    checkpoint = checkpoint or commit_round_zero(folder, settings, terms)
    # A crash may have come between a checkpoint and its line in the audit log.
    closing = (Kind.ROUND_CLOSED, checkpoint.record.round, checkpoint.hash)
    entries = AuditLog(folder.audit).entries()
    if not any((entry.get("event"), entry.get("round"), entry.get("checkpoint")) == closing for entry in entries):
        report_closed(checkpoint.record, checkpoint.hash, events)
    return checkpoint


def algorithm_of(folder: StudyFolder, settings: Settings, terms: Terms, coordinator: RoundCoordinator) -> Algorithm:
    """The algorithm that `settings` choose, with its checkpoints in `folder`. The caller closes it."""
    kind: type[Algorithm] = FederatedAveraging
    if settings.one_visit:
        # Imported late: its solver takes time and memory to load, and no other study needs it.
        from flead_server.rounds.one_visit import OneVisit

        kind = OneVisit
    return kind(settings, terms.fingerprint, Checkpoints(folder.checkpoints), coordinator, coordinator.events)
