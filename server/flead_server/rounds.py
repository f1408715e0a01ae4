"""The round loop: equations 2 and 3 of the FLEAD paper, with a checkpoint after each round."""

import time
from dataclasses import dataclass, replace
from functools import partial

from flead_common.averaging import server_optimizer
from flead_common.messages import Instruction
from flead_common.protocol import State
from flead_common.settings import Settings
from flead_server.checkpoints import Checkpoint, Checkpoints, without_final_score
from flead_server.collection import Collected, Collecting, some_of
from flead_server.events import Events, Kind
from flead_server.history import Point, Record
from flead_server.patience import once_there_is_room


def report_closed(record: Record, checkpoint: str, events: Events) -> None:
    text = f"Round {record.round} is done, with updates from {some_of(record.members)}."
    facts = {"members": list(record.members), "checkpoint": checkpoint, "seconds": record.seconds}
    events.emit(
        Kind.ROUND_CLOSED, text if record.round else "The starting model is ready.", round=record.round, **facts
    )


@dataclass
class Rounds:
    settings: Settings
    terms: str
    store: Checkpoints
    collector: Collecting
    events: Events

    def run(self, current: Checkpoint) -> Checkpoint:
        while (record := current.record).round < self.settings.rounds:
            asked = Instruction(record.round + 1, current.hash, self.terms, self.settings, current.weights)
            interval = (self.settings.round_interval or 0) if record.round else 0
            collected = self.collector.collect(asked, not_before=record.time + interval if interval else 0)
            current = once_there_is_room(partial(self._advance, current, collected), self.events)
            self._report_scores(collected.point)
            report_closed(current.record, current.hash, self.events)
            self.collector.clear()
            self.store.prune(
                current.record.rounds_to_keep(self.settings.keep_checkpoints, self.settings.averaged_rounds)
            )
        return self._finish(current)

    def _advance(self, current: Checkpoint, collected: Collected) -> Checkpoint:
        # The last exchange's score stays in its own record, where a withdrawal finds it.
        old, now = without_final_score(current.record), time.time()
        record = replace(
            old,
            round=old.round + 1,
            time=now,
            training={**self.settings.resolved(), "weighting": self.settings.weighting},
            members=collected.members,
            seconds=round(now - collected.opened_at, 3),
            first_rounds={**dict.fromkeys(collected.members, old.round + 1), **old.first_rounds},
            curve=old.curve_with(collected.point),
        )
        blocks = server_optimizer(self.settings).advance(current.parts, collected.mean)
        return self.store.commit(record, current.weights.layout, blocks)

    def _finish(self, last: Checkpoint) -> Checkpoint:
        record = last.record
        if not record.finished:
            asked = Instruction(record.round, last.hash, self.terms, self.settings, last.weights, is_final=True)
            point = self.collector.score(asked)
            record = replace(record, curve=record.curve_with(point), finished=True)
            last = once_there_is_room(partial(self.store.amend, record), self.events)
            self._report_scores(point)
            self.events.emit(Kind.FINISHED, round=record.round)
        self.collector.clear()
        text = f"The study is finished at round {record.round}. Next: 'flead export', or raise rounds to go on."
        self.collector.stage.enter(State.FINISHED, record.round, text)
        return last

    def _report_scores(self, point: Point | None) -> None:
        if point:
            sums = point.sums
            text = (
                f"The model of round {point.round} has a cross-entropy of {sums.cross_entropy:.3f} and an accuracy of "
                f"{sums.accuracy:.0%} on {sums.labels} held-out labels."
            )
            facts = {"cross_entropy": sums.cross_entropy, "accuracy": sums.accuracy, "labels": sums.labels}
            self.events.emit(Kind.SCORED, text, round=point.round, **facts)
