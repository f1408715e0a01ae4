"""A study's status, read from its folder. It works with the server down too, and loads neither torch nor Flower."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from flead_common.averaging.optimizer import MODEL
from flead_common.averaging.rounds import rounds_to_average, with_averaged
from flead_common.protocol import Outcome, State, group_id, message_id
from flead_common.settings import Settings
from flead_server.checkpoints import Checkpoints
from flead_server.folder import StudyFolder
from flead_server.live import Live
from flead_server.roster import Roster
from flead_server.server_certificate import expiry_warnings
from flead_server.spool import Spool
from flead_server.withdrawal.ledger import Ledger
from flead_server.withdrawal.requests import open_requests

_MOST_NAMED = 8


@dataclass(frozen=True)
class AnnotatorStatus:
    name: str
    online: bool
    in_round: bool
    answer: Outcome | None
    kit_expires: float

    @property
    def is_awaited(self) -> bool:
        return self.in_round and not (self.answer and self.answer.is_final)


@dataclass(frozen=True)
class CurvePoint:
    round: int
    cross_entropy: float
    accuracy: float
    labels: int
    annotators: int


@dataclass(frozen=True)
class OpenRoundStatus:
    round: int
    opened_at: float
    deadline_at: float | None
    updates: int


@dataclass(frozen=True)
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
    curve: list[CurvePoint]
    best_round: int | None
    best_because: str | None
    warnings: list[str]
    round_seconds: float | None
    """How long the last completed round took."""
    monitor: str | None
    """The URL of the live page, while the server runs."""
    withdrawn: list[str] = field(default_factory=list)
    """They are among the revoked too."""
    leave_requests: list[str] = field(default_factory=list)
    """Who has asked to be withdrawn and is not yet, oldest request first."""


def _secure_warnings(settings: Settings, invited: int) -> Iterator[str]:
    if settings.privacy == "secure" and invited < (needed := settings.needed_updates):
        yield f"A secure round needs {needed} annotators, and the study has {invited}. It waits until you invite more."


def _withdrawal_warnings(ledger: Ledger, leaving: list[str]) -> Iterator[str]:
    for withdrawal in ledger.pending:
        yield f"The withdrawal of {withdrawal.name} is not finished. If this stays, run 'flead withdraw' again."
    if leaving:
        more = len(leaving) - _MOST_NAMED
        who = ", ".join(leaving[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
        yield f"{who} asked to leave the study. Their work stays in it until you run 'flead withdraw'."


def read_status(folder: StudyFolder, settings: Settings, live: Live | None) -> Status:
    roster, store, spool = Roster(folder.roster), Checkpoints(folder.checkpoints), Spool(folder.spool)
    record = store.newest_record()
    completed = record.round if record else 0
    is_over = completed >= settings.rounds
    opened = spool.open_round(group_id(completed + 1, record.hashes[MODEL], False)) if record and not is_over else None
    members, outcomes, online = (
        set(opened.members if opened else ()),
        spool.outcomes(),
        set(live.online if live else ()),
    )
    annotators = [
        AnnotatorStatus(
            name,
            name in online,
            name in members,
            outcomes.get(message_id(opened.group, annotator.node)) if opened else None,
            annotator.expires,
        )
        for name, annotator in roster.invited().items()
    ]
    open_round = None
    if opened:
        deadline_at = None if settings.deadline is None else opened.opened_at + settings.deadline
        updates = sum(annotator.answer in (Outcome.UPDATE, Outcome.READY) for annotator in annotators)
        open_round = OpenRoundStatus(completed + 1, opened.opened_at, deadline_at, updates)
    ledger, everyone = Ledger.read(folder), roster.everyone()
    is_repeat = completed + 1 in ledger.turnout.repeats
    interval = settings.round_interval if completed and not (opened or is_over or is_repeat) else None
    leaving = [request.name for request in open_requests(folder, everyone, ledger)]
    withdrawals = (ledger.covering(name, annotator.node) for name, annotator in everyone.items())
    best_round, best_because = record.best_round(store.rounds()) if record and completed else (None, None)
    if best_round and best_because:
        best_because = with_averaged(
            best_because, rounds_to_average(best_round, settings.averaged_rounds, store.rounds())
        )
    return Status(
        state=live.state if live else State.FINISHED if is_over else State.STOPPED,
        server_running=live is not None,
        round=completed,
        rounds=settings.rounds,
        min_annotators=max(settings.min_annotators, settings.needed_updates * (settings.privacy == "secure")),
        quorum=settings.needed_updates,
        paused=folder.pause_mark.exists(),
        open_round=open_round,
        next_round_at=record.time + interval if record and interval else None,
        checkpoint=record.hashes[MODEL] if record else None,
        checkpoint_at=record.time if record else None,
        annotators=annotators,
        revoked=sorted(name for name, annotator in everyone.items() if not annotator.is_invited),
        curve=[
            CurvePoint(point.round, point.sums.cross_entropy, point.sums.accuracy, point.sums.labels, point.annotators)
            for point in (record.curve if record else ())
        ],
        best_round=best_round,
        best_because=best_because,
        warnings=[
            *_withdrawal_warnings(ledger, leaving),
            *(() if is_over else _secure_warnings(settings, len(annotators))),
            *expiry_warnings(folder, roster),
        ],
        round_seconds=record.seconds if record and completed else None,
        monitor=live.monitor if live else None,
        withdrawn=sorted(each.name for each in withdrawals if each and each.is_done),
        leave_requests=leaving,
    )
