"""The metrics that count events. No label names an annotator, so a crowd has as few series as a pair."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram

from flead_common.protocol.words import REJECTIONS, Outcome, Refusal
from flead_server.events import Event, Kind

# A round takes seconds on a head alone, and days if it waits for a laptop to be opened.
_BUCKETS = (1, 2, 5, 10, 20, 40, 60, 120, 300, 600, 1200, 1800, 3600, 3 * 3600, 12 * 3600, 86400, 7 * 86400)


class Tallies:
    def __init__(self, registry: CollectorRegistry) -> None:
        def by(label: str, values: Iterable[str], name: str, meaning: str) -> dict[str, Counter]:
            """Each series exists from the start: `increase` misses the first event of one that is born at 1."""
            counter = Counter(name, meaning, [label], registry=registry)
            return {value: counter.labels(value) for value in values}

        def durations(name: str, meaning: str) -> Histogram:
            return Histogram(name, meaning, buckets=_BUCKETS, registry=registry)

        reasons = [*REJECTIONS, Outcome.LATE, Outcome.DUPLICATE]
        self._rejections = by("reason", reasons, "flead_rejections_total", "Answers that the server dropped.")
        self._refusals = by("reason", Refusal, "flead_refusals_total", "Connections that the server refused.")
        self._bytes = by("direction", [Kind.SENT, Kind.RECEIVED], "flead_transfer_bytes_total", "Models and updates.")
        self._warnings = Counter("flead_warnings_total", "Warnings in the server's log.", registry=registry)
        self._rounds = durations("flead_round_duration_seconds", "From a round's opening to its close.")
        self._training = durations("flead_training_duration_seconds", "From fetching the model to sending an update.")

    def catch_up(self, audit_entries: Iterable[Mapping[str, Any]]) -> None:
        """Count what earlier runs of the server logged. What the log does not hold starts again from 0."""
        for entry in audit_entries:
            with suppress(KeyError, TypeError):
                self._count(entry["event"], entry)

    def count(self, event: Event) -> None:
        self._count(event.kind, event.facts)

    def _count(self, kind: str, facts: Mapping[str, Any]) -> None:
        match kind:
            case Kind.SENT | Kind.RECEIVED:
                self._bytes[kind].inc(facts["bytes"])
            case Kind.REJECTED if facts["reason"] in self._rejections:
                self._rejections[facts["reason"]].inc()
            case Kind.REFUSED:
                self._refusals[facts["reason"]].inc()
            case Kind.WARNING:
                self._warnings.inc()
            case Kind.ROUND_CLOSED if facts["round"]:
                self._rounds.observe(facts["seconds"])
            case Kind.ANSWERED if facts["outcome"] == Outcome.UPDATE and facts["seconds"] is not None:
                self._training.observe(facts["seconds"])
