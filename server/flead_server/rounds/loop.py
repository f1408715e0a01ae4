"""The interface of an algorithm, and federated averaging: equations 2 and 3 of the FLEAD paper, round by round."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from flead_common.averaging import server_optimizer
from flead_common.protocol.messages import Instruction
from flead_common.study.settings import Settings
from flead_common.tables.phrases import some_of
from flead_server.events import Events, Kind
from flead_server.rounds.coordinator import Collected, RoundCoordinator, RoundPlan
from flead_server.storage.checkpoints import Checkpoint, Checkpoints, without_final_score
from flead_server.storage.disk_full import retry_while_disk_is_full
from flead_server.storage.history import CurvePoint, Record


def report_closed(record: Record, checkpoint: str, events: Events) -> None:
    """Report that the checkpoint of `record`, whose hash is `checkpoint`, has been committed."""
    text = f"Round {record.round} is done, with updates from {some_of(record.members)}."
    if record.answers:
        text = f"The model is fitted to {sum(record.answers.values()):,} answers of {some_of(record.members)}."
    facts = {"members": list(record.members), "checkpoint": checkpoint, "seconds": record.seconds}
    events.emit(
        Kind.ROUND_CLOSED, text if record.round else "The starting model is ready.", round=record.round, **facts
    )


@dataclass
class Algorithm(ABC):
    """How a study learns: what its rounds ask for, and how their sums become checkpoints."""

    settings: Settings
    terms: str
    """The fingerprint of the study's terms."""
    store: Checkpoints
    coordinator: RoundCoordinator
    events: Events

    @abstractmethod
    def run(self, current: Checkpoint) -> Checkpoint:
        """Run rounds from the checkpoint `current` until the study is finished, and return the last checkpoint."""

    def linger(self, is_over: Callable[[], bool]) -> bool:
        """Serve a finished study until `is_over`. Returns True, without waiting for that, if it must `run` again."""
        self.coordinator.transport.wait_until(is_over)
        return False

    def close(self) -> None:  # noqa: B027
        """End any work in the background."""

    def prune(self, record: Record) -> None:
        """Delete the checkpoints that are no longer needed once that of `record` is committed."""
        self.store.prune(record.rounds_to_keep(self.settings.keep_checkpoints, self.settings.averaged_rounds))

    def report_scores(self, point: CurvePoint | None) -> None:
        """Report a model's held-out or estimated scores, if it has any."""
        if point:
            sums = point.sums
            basis = "by its own estimate" if point.is_estimate else f"on {sums.labels} held-out labels"
            which = "" if point.is_estimate else f" of round {point.round}"
            text = (
                f"The model{which} has a cross-entropy of {sums.cross_entropy:.3f} and an accuracy of "
                f"{sums.accuracy:.0%} {basis}."
            )
            facts = {"cross_entropy": sums.cross_entropy, "accuracy": sums.accuracy, "labels": sums.labels}
            self.events.emit(Kind.SCORED, text, round=point.round, **facts)


class FederatedAveraging(Algorithm):
    """In each round the members train the shared model, and the server optimiser steps towards their mean."""

    def run(self, current: Checkpoint) -> Checkpoint:
        self.settings = self.settings.continuing(current.record.training)
        while (record := current.record).round < self.settings.rounds:
            asked = Instruction(record.round + 1, current.hash, self.terms, self.settings, current.weights)
            state, collected = self.coordinator.run(RoundPlan(asked, record))
            assert collected
            advance = partial(self._advance, current, collected, state.round.opened_at)
            current = retry_while_disk_is_full(advance, self.events)
            self.report_scores(collected.point)
            report_closed(current.record, current.hash, self.events)
            self.coordinator.transport.clear()
            self.prune(current.record)
        return self._finish(current)

    def _advance(self, current: Checkpoint, collected: Collected, opened_at: float) -> Checkpoint:
        assert collected.mean
        # The final evaluation's score stays in the record of the round that it scored, where a withdrawal finds it.
        old, now = without_final_score(current.record), time.time()
        # A model's scores enter only one secure sum, so a secure study that continues keeps that final score.
        scored = current.record if self.settings.privacy == "secure" else old
        record = replace(
            old,
            round=old.round + 1,
            time=now,
            training=self.settings.recorded(),
            members=collected.members,
            seconds=round(now - opened_at, 3),
            first_rounds={**dict.fromkeys(collected.members, old.round + 1), **old.first_rounds},
            curve=scored.curve_with(collected.point),
            earlier_sizes=old.sizes,
        )
        blocks = server_optimizer(self.settings).advance(current.parts, collected.mean)
        return self.store.commit(record, current.weights.layout, blocks)

    def _finish(self, last: Checkpoint) -> Checkpoint:
        record = last.record
        if not record.finished:
            asked = Instruction(record.round, last.hash, self.terms, self.settings, last.weights, is_final=True)
            _, collected = self.coordinator.run(RoundPlan(asked, record))
            point = collected.point if collected else None
            record = replace(record, curve=record.curve_with(point), finished=True)
            last = retry_while_disk_is_full(partial(self.store.amend, record), self.events)
            self.report_scores(point)
            self.events.emit(Kind.FINISHED, round=record.round)
        self.coordinator.transport.clear()
        self.coordinator.finish(record)
        return last
