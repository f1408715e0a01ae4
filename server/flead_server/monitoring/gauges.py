"""The metrics that describe the study now. They are read from its folder, so they are right after a restart."""

import platform
import shutil
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version

from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from flead_common.protocol import State
from flead_server.folder import StudyFolder
from flead_server.monitoring.standing import Standing, grouped
from flead_server.server_certificate import expiry_dates
from flead_server.status import Status

Reading = tuple[str, str, float | None]
"""A name, a meaning and a value. One with no value is left out, since a 0 would be drawn and alerted on."""


def _rounds(status: Status) -> Iterator[Reading]:
    opened = status.open_round
    yield "round", "The last completed round.", status.round
    yield "rounds_planned", "The round after which the study ends.", status.rounds
    yield "quorum", "The updates that a round needs.", status.quorum
    yield "round_updates", "Updates that the open round has.", opened.updates if opened else 0
    yield "round_opened_timestamp_seconds", "When the open round opened.", opened.opened_at if opened else None
    yield "round_deadline_timestamp_seconds", "The open round's deadline.", opened.deadline_at if opened else None
    yield "last_round_duration_seconds", "How long the last completed round took.", status.round_seconds
    yield "checkpoint_timestamp_seconds", "When the newest checkpoint was written.", status.checkpoint_at


def _annotators(status: Status) -> Iterator[Reading]:
    sizes = {standing: len(members) for standing, members in grouped(status).items()}
    yield "annotators_invited", "Annotators whose kit is not revoked.", len(status.annotators)
    yield "annotators_connected", "Annotators who are online.", sum(each.online for each in status.annotators)
    answered = sizes[Standing.DONE] + sizes[Standing.STUCK]
    yield "annotators_answered", "Annotators who have answered the open round, with or without an update.", answered
    yield "annotators_working", "Annotators who are awaited and online.", sizes[Standing.WORKING]
    yield "annotators_absent", "Annotators who are awaited and offline.", sizes[Standing.ABSENT]
    yield "leave_requests", "Annotators who have asked to be withdrawn, and are not yet.", len(status.leave_requests)


def _scores(status: Status) -> Iterator[Reading]:
    yield "best_round", "The round that 'flead export' would write.", status.best_round
    if status.curve:
        point = status.curve[-1]
        yield "heldout_round", "The round whose model was scored last.", point.round
        yield "heldout_cross_entropy", "Its cross-entropy, over all annotators' held-out labels.", point.cross_entropy
        yield "heldout_accuracy_ratio", "Its accuracy on them.", point.accuracy
        yield "heldout_labels", "How many labels those are.", point.labels


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"flead_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class Gauges(Collector):
    def __init__(self, folder: StudyFolder, status: Callable[[], Status]) -> None:
        self._folder, self._status = folder, status
        self._build = {"version": version("flead"), "flower": version("flwr"), "python": platform.python_version()}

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
