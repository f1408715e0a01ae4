"""The state of a study: the one value that `flead status`, the live page, the metrics and `Study.status()` render.

It is read from the study's folder, so it works with the server down too, and it loads neither torch nor Flower. It
holds no annotator's own scores.
"""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from flead_common.averaging.optimizer import MODEL
from flead_common.protocol.words import Outcome, State, group_id
from flead_common.scoring.quality import Quality, baseline_cross_entropy, macro_f1, micro_f1
from flead_common.study.settings import Settings
from flead_server.membership.leave_requests import open_requests
from flead_server.membership.ledger import Ledger
from flead_server.membership.roster import Roster
from flead_server.membership.server_certificate import expiry_warnings
from flead_server.membership.undone import Undone
from flead_server.monitoring import cautions
from flead_server.monitoring.audit_tail import last_connected
from flead_server.monitoring.live import Live
from flead_server.monitoring.saved import RoundSize, read_saved
from flead_server.monitoring.standings import Answers, PartInRound, Standing, SumStep
from flead_server.stage import Scoring
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.spool import Spool
from flead_server.texts.open_sample import OpenSampleReport, read_agreement
from flead_server.texts.progress import read_progress
from flead_server.texts.sizing import share_warnings


@dataclass(frozen=True)
class AnnotatorStatus:
    name: str
    online: bool
    in_round: bool
    answer: Outcome | None
    kit_expires: float
    standing: Standing
    last_heard: float | None
    assigned: int | None
    """The items in their share, in a study with texts."""
    labelled: int | None

    @property
    def is_awaited(self) -> bool:
        return self.standing in (Standing.STUCK, Standing.ABSENT, Standing.WORKING, Standing.LABELLING)


@dataclass(frozen=True)
class ScoredRound:
    round: int
    cross_entropy: float
    accuracy: float
    labels: int
    annotators: int
    baseline_cross_entropy: float | None
    macro_f1: float | None
    micro_f1: float | None
    same_labels: bool
    """It was scored on the same labels as the point before, so that the two compare."""


@dataclass(frozen=True)
class OpenRoundStatus:
    round: int
    opened_at: float
    deadline_at: float | None
    updates: int
    sum_step: SumStep | None


@dataclass(frozen=True, repr=False)
class Status:
    """Times are seconds since 1970."""

    state: State
    server_running: bool
    round: int
    """The last completed."""
    rounds: int
    min_annotators: int
    quorum: int
    paused: bool
    open_round: OpenRoundStatus | None
    next_round_at: float | None
    checkpoint: str | None
    checkpoint_at: float | None
    annotators: list[AnnotatorStatus]
    revoked: list[str]
    curve: list[ScoredRound]
    best_round: int | None
    best_because: str | None
    warnings: list[str]
    round_seconds: float | None
    """How long the last completed round took."""
    monitor: str | None
    """The URL of the live page, while the server runs."""
    withdrawn: list[str]
    """They are among the revoked too."""
    leave_requests: list[str]
    """Who has asked to be withdrawn and is not yet, oldest request first."""
    scoring: Scoring | None
    shaped_by: list[RoundSize]
    quality: Quality | None
    """Of the best round's model, or while that has no score, of the last before it that has."""
    agreement: OpenSampleReport | None
    privacy: str
    held: bool
    """The folder seems to be restored from before a withdrawal or a revocation. The first warning says what to do."""

    def __repr__(self) -> str:
        score = f", cross_entropy={self.quality.cross_entropy:.3f}" if self.quality else ""
        counts = f"annotators={len(self.annotators)}{score}, warnings={len(self.warnings)}"
        return f"Status(state='{self.state}', round={self.round}, rounds={self.rounds}, {counts})"

    def having(self, *standings: Standing) -> list[AnnotatorStatus]:
        return [each for standing in standings for each in self.annotators if each.standing == standing]


def _curve(record: Record | None) -> list[ScoredRound]:
    points, are_sets = (record.curve, record.has_label_sets) if record else ((), False)
    return [
        ScoredRound(
            point.round,
            point.sums.cross_entropy,
            point.sums.accuracy,
            point.sums.labels,
            point.annotators,
            baseline_cross_entropy(point.sums, are_sets=are_sets),
            macro_f1(point.sums),
            micro_f1(point.sums) if are_sets else None,
            same_labels=index > 0 and point.scored == points[index - 1].scored,
        )
        for index, point in enumerate(points)
    ]


def _standing(part: PartInRound, *, is_online: bool, is_labelling: bool) -> Standing:
    if is_labelling and part.standing in (None, Standing.STUCK) and part.answer in (None, Outcome.NO_LABELS):
        return Standing.LABELLING
    return part.standing or (Standing.WORKING if is_online else Standing.ABSENT)


def _annotators(
    folder: StudyFolder, settings: Settings, roster: Roster, members: Set[str], answers: Answers, live: Live
) -> Iterator[AnnotatorStatus]:
    online, asked = set(live.online), set(live.scoring.awaited) if live.scoring else members
    connected, shares = last_connected(folder.audit), read_progress(folder, settings)
    for name, entry in roster.invited().items():
        part, share = answers.part(entry, is_asked=name in asked), shares.get(name)
        is_awaited_first = answers.step == SumStep.REGISTERING and name not in answers.registered
        is_labelling = share is not None and not (share.is_done or live.scoring or is_awaited_first)
        yield AnnotatorStatus(
            name,
            online=name in online,
            in_round=name in members,
            answer=part.answer,
            kit_expires=entry.expires,
            standing=_standing(part, is_online=name in online, is_labelling=is_labelling),
            last_heard=live.last_heard.get(name) or connected.get(name),
            assigned=share.assigned if share else None,
            labelled=share.labelled if share else None,
        )


def read_status(folder: StudyFolder, settings: Settings, live: Live | None) -> Status:
    """`live` is None if no server is running."""
    roster, ledger = Roster(folder.roster), Ledger.read(folder)
    everyone = roster.everyone()
    revoked = frozenset(name for name, annotator in everyone.items() if not annotator.is_invited)
    saved = read_saved(folder, settings, revoked)
    record, export = saved.record, saved.export
    completed = record.round if record else 0
    is_over = completed >= settings.rounds
    server = live or Live(State.FINISHED if is_over else State.STOPPED)
    # A running server takes a moment to notice that a finished study has been given more rounds.
    state = State.STARTING if server.state == State.FINISHED and not is_over else server.state
    opened, open_round = None, None
    if record and not is_over:
        opened = Spool(folder.spool).open_round(group_id(completed + 1, record.hashes[MODEL], False))
    answers = Answers.read(folder, settings, roster.invited(), opened)
    annotators = list(_annotators(folder, settings, roster, set(opened.members if opened else ()), answers, server))
    if opened:
        deadline_at = None if settings.deadline is None else opened.opened_at + settings.deadline
        updates = sum(each.standing in (Standing.READY, Standing.DONE) for each in annotators)
        open_round = OpenRoundStatus(completed + 1, opened.opened_at, deadline_at, updates, answers.step)
    is_repeat = completed + 1 in ledger.sampling.repeats
    interval = settings.round_interval if completed and not (opened or is_over or is_repeat) else None
    leaving = [request.name for request in open_requests(folder, everyone, ledger)]
    withdrawals = (ledger.covering(name, annotator.node) for name, annotator in everyone.items())
    undone = Undone(folder).advice
    quality = record.quality(export.rounds[-1], is_last=is_over) if record and export else None
    return Status(
        state=state,
        server_running=live is not None,
        round=completed,
        rounds=max(settings.rounds, completed),
        min_annotators=settings.needed_to_open,
        quorum=settings.quorum_of(len(annotators)),
        paused=folder.pause_mark.exists(),
        open_round=open_round,
        next_round_at=record.time + interval if record and interval else None,
        checkpoint=record.hashes[MODEL] if record else None,
        checkpoint_at=record.time if record else None,
        annotators=annotators,
        revoked=sorted(revoked),
        curve=_curve(record),
        best_round=export.rounds[-1] if export else None,
        best_because=export.reason if export else None,
        warnings=[
            *filter(None, [undone]),
            *cautions.of_withdrawals(ledger, leaving),
            *saved.warnings,
            *cautions.of_settings(settings, completed, len(annotators)),
            *(() if is_over else share_warnings(folder, settings)),
            *(quality.warnings if quality else ()),
            *cautions.of_minorities(saved.sizes),
            *expiry_warnings(folder, roster),
        ],
        round_seconds=record.seconds if record and completed else None,
        monitor=server.monitor,
        withdrawn=sorted(each.name for each in withdrawals if each and each.is_done),
        leave_requests=leaving,
        scoring=server.scoring,
        shaped_by=saved.sizes,
        quality=quality,
        agreement=read_agreement(folder, settings),
        privacy=settings.privacy,
        held=bool(undone),
    )


def study_status(folder: StudyFolder) -> Status:
    return read_status(folder, folder.settings(), Live.read(folder))
