"""Prometheus metrics. Gauges are read from the study's folder, and counters follow its events."""

import platform
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from flead_common.install import distribution
from flead_common.protocol.codes import REJECTIONS, Outcome, Refusal, State
from flead_server.events import Event, Kind
from flead_server.membership.authority import expiry_dates
from flead_server.monitoring.standings import Standing
from flead_server.monitoring.status import Status
from flead_server.storage.folder import StudyFolder

GaugeValue = tuple[str, str, float | None]
"""A name, a meaning and a value. One with no value is left out, since a 0 would be drawn and alerted on."""


def _rounds(status: Status) -> Iterator[GaugeValue]:
    opened = status.open_round
    yield "round", "The last completed round.", status.round
    yield "rounds_planned", "The round after which the study ends.", status.rounds
    yield "held", "1 while a restored backup has undone a withdrawal or a revocation.", status.held
    yield "quorum", "The updates that a round needs.", status.quorum
    yield "round_updates", "Updates that the open round has.", opened.updates if opened else 0
    is_waiting = bool(opened and opened.waits_for_holders)
    yield "round_waiting_for_holders", "1 while the open round cannot go on without its key holders.", is_waiting
    yield "round_opened_timestamp_seconds", "When the open round opened.", opened.opened_at if opened else None
    yield "round_deadline_timestamp_seconds", "The open round's deadline.", opened.deadline_at if opened else None
    yield "last_round_duration_seconds", "How long the last completed round took.", status.round_seconds
    yield "checkpoint_timestamp_seconds", "When the newest checkpoint was written.", status.checkpoint_at


def _annotators(status: Status) -> Iterator[GaugeValue]:
    online = [each.online for each in status.having(Standing.WORKING, Standing.ABSENT, Standing.LABELLING)]
    yield "annotators_invited", "Annotators whose kit is not revoked.", len(status.annotators)
    yield "annotators_connected", "Annotators who are online.", sum(each.online for each in status.annotators)
    answered = len(status.having(Standing.STUCK, Standing.DONE))
    yield "annotators_answered", "Annotators who have answered the open round, with or without an update.", answered
    yield "annotators_working", "Annotators who are awaited and online.", online.count(True)
    yield "annotators_absent", "Annotators who are awaited and offline.", online.count(False)
    yield "leave_requests", "Annotators who have asked to be withdrawn, and are not yet.", len(status.leave_requests)
    if counts := [(each.assigned, each.labelled or 0) for each in status.annotators if each.assigned is not None]:
        yield "items_assigned", "The items in all annotators' shares.", sum(assigned for assigned, _ in counts)
        yield "items_labelled", "Those of them that are labelled.", sum(labelled for _, labelled in counts)
    if status.agreement:
        yield "agreement_alpha", "Krippendorff's alpha on the open sample.", status.agreement.krippendorff_alpha


def _scores(status: Status) -> Iterator[GaugeValue]:
    yield "best_round", "The round that 'flead export' would write.", status.best_round
    if status.curve:
        point = status.curve[-1]
        yield "heldout_round", "The round whose model was scored last.", point.round
        yield "heldout_cross_entropy", "Its cross-entropy, over all annotators' held-out labels.", point.cross_entropy
        yield "heldout_accuracy_ratio", "Its accuracy on them.", point.accuracy
        yield "heldout_labels", "How many labels those are.", point.labels
        yield "heldout_baseline_cross_entropy", "That of guessing their frequencies.", point.baseline_cross_entropy
        yield "heldout_macro_f1_ratio", "The model's macro-F1 on them.", point.macro_f1
        yield "heldout_micro_f1_ratio", "Its micro-F1, where an item has several labels.", point.micro_f1


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"flead_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class Gauges(Collector):
    """The gauges, which are read from the study's status at each scrape."""

    def __init__(self, folder: StudyFolder, status: Callable[[], Status]) -> None:
        self._folder, self._status = folder, status
        self._build = {
            "version": distribution().version,
            "flower": version("flwr"),
            "python": platform.python_version(),
        }

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        yield InfoMetricFamily("flead_build", "The versions that the server runs.", self._build)
        states = {state.value: state == status.state for state in State if state != State.STOPPED}
        yield _labelled("state", "1 for the state that the study is in.", "state", states)
        disk = "disk_free_bytes", "Room left on the study's disk.", shutil.disk_usage(self._folder.path).free
        for name, meaning, value in (*_rounds(status), *_annotators(status), *_scores(status), disk):
            if value is not None:
                yield GaugeMetricFamily(f"flead_{name}", meaning, value)
        dates = {name: date.timestamp() for name, date in expiry_dates(self._folder).items()}
        if status.annotators:
            dates["kit"] = min(annotator.kit_expires for annotator in status.annotators)
        meaning = "When the CA, the server's certificate and the first of the kits expire."
        yield _labelled("certificate_expiry_timestamp_seconds", meaning, "certificate", dates)


# A round takes seconds on a head alone, and days if it waits for a laptop to be opened.
_BUCKETS = (1, 2, 5, 10, 20, 40, 60, 120, 300, 600, 1200, 1800, 3600, 3 * 3600, 12 * 3600, 86400, 7 * 86400)


class Counters:
    """The counters and histograms, which follow the study's events."""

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
        if event.kind == Kind.WARNING:
            self._warnings.inc()
        self._count(event.kind, event.facts)

    def _count(self, kind: str, facts: Mapping[str, Any]) -> None:
        match kind:
            case Kind.SENT | Kind.RECEIVED:
                self._bytes[kind].inc(facts["bytes"])
            case Kind.REJECTED if facts["reason"] in self._rejections:
                self._rejections[facts["reason"]].inc()
            case Kind.REFUSED:
                self._refusals[facts["reason"]].inc()
            case Kind.ROUND_CLOSED if facts["round"]:
                self._rounds.observe(facts["seconds"])
            case Kind.ANSWERED if facts["outcome"] == Outcome.UPDATE and facts["seconds"] is not None:
                self._training.observe(facts["seconds"])
