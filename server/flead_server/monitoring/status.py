"""The state of a study: the one value that `flead status`, the live page, the metrics and `Study.status()` render.

It is read from the study's folder, so it works with the server down too, and it loads neither torch nor Flower. It
holds no annotator's own scores.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from flead_common.averaging.optimizer import MODEL
from flead_common.protocol.codes import State
from flead_common.scoring.quality import Quality
from flead_common.study.settings import Settings
from flead_server.membership.authority import expiry_warnings
from flead_server.membership.ledger import Ledger, open_requests
from flead_server.membership.rollback import RollbackDetector
from flead_server.monitoring import cautions
from flead_server.monitoring.live import Live, settings_in_force
from flead_server.monitoring.saved import RoundSize, read_saved
from flead_server.monitoring.standings import (
    AnnotatorStatus,
    GroupStatus,
    HolderStatus,
    OpenRoundStatus,
    SignupStatus,
    Standing,
    Standings,
    VisitStatus,
)
from flead_server.server_state import Scoring
from flead_server.storage.consent_form import yet_to_agree_again
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.texts.assignments import plan_summary
from flead_server.texts.files import TextFiles, shown_columns
from flead_server.texts.open_sample import OpenSampleReport, read_agreements
from flead_server.texts.progress import assignment_warnings, dealing_warnings


@dataclass(frozen=True)
class ScoredRound:
    """A point of the learning curve: one round's model, on all annotators' held-out labels."""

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
class Staying:
    """What keeps the server of a finished study up."""

    is_asked: bool
    """By --stay."""
    for_links: bool
    unfetched: list[str]
    """The annotators who have labelled, and are yet to fetch the model."""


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
    """The latest of `agreements`."""
    privacy: str
    holders: list[HolderStatus]
    """Under `secure`, those who hold the keys, as far as they are known."""
    is_loopback: bool
    """Only the server's own machine can reach the study's address."""
    held: bool
    """The folder seems to be restored from before a withdrawal or a revocation. The first warning says what to do."""
    one_visit: VisitStatus | None
    """None in a study of rounds. In one visit, a round is a sum, and `round` counts the models fitted to them."""
    signups: SignupStatus | None
    """None unless 'flead signup' has been run."""
    shown_columns: list[str] | None
    """The columns that annotators see beside an item, in any batch. None in a study that hands out no texts."""
    agreements: list[OpenSampleReport]
    """One for each batch whose open sample has been summed, oldest first."""
    groups: list[GroupStatus]
    staying: Staying | None
    """None unless the study is finished and its server runs."""

    def __repr__(self) -> str:
        score = f", cross_entropy={self.quality.cross_entropy:.3f}" if self.quality else ""
        counts = f"annotators={len(self.annotators)}{score}, warnings={len(self.warnings)}"
        return f"Status(state='{self.state}', round={self.round}, rounds={self.rounds}, {counts})"

    def having(self, *standings: Standing) -> list[AnnotatorStatus]:
        """The annotators who have one of these `standings`, in the order of those."""
        return [each for standing in standings for each in self.annotators if each.standing == standing]


def _curve(record: Record | None) -> list[ScoredRound]:
    points, scores = (record.curve, record.scores) if record else ((), {})
    return [
        ScoredRound(
            point.round,
            point.sums.cross_entropy,
            point.sums.accuracy,
            point.sums.labels,
            point.annotators,
            scores[point.round].baseline_cross_entropy,
            point.sums.macro_f1,
            scores[point.round].micro_f1,
            same_labels=index > 0 and point.scored == points[index - 1].scored,
        )
        for index, point in enumerate(points)
    ]


def read_status(folder: StudyFolder, written: Settings, live: Live | None) -> Status:
    """Read a study's status from its `folder`.

    `written` is what study.yaml says, and `live` the running server's state, or None if there is none.
    """
    settings, ledger, files = settings_in_force(folder, written), Ledger.read(folder), TextFiles(folder)
    record, export, sizes, damage = read_saved(folder, settings)
    standings = Standings(folder, settings, record, live)
    everyone, opened, visit = standings.everyone, standings.state, standings.one_visit()
    completed, best, paused = (
        record.round if record else 0,
        export.rounds[-1] if export else None,
        folder.pause_mark.exists(),
    )

    is_over = bool(opened and opened.is_idle and visit.is_fitted) if visit else completed >= settings.rounds
    is_scoring_paused = paused and not visit and record and not record.finished
    server = live or Live(State.FINISHED if is_over and not is_scoring_paused else State.STOPPED)
    # A running server takes a moment to notice that a finished study has been given more to do.
    state = State.STARTING if server.state == State.FINISHED and not is_over else server.state
    is_between_rounds = completed and not (opened or is_over or completed + 1 in ledger.sampling.repeats)
    interval = settings.round_interval if is_between_rounds else None
    # Nobody fetches a model through a link.
    unfetched = [name for name in server.unfetched if name in everyone and not everyone[name].is_link]
    staying = Staying(server.stay, bool(visit) and folder.links.exists(), unfetched)

    contributors = record.contributors(best) if record and best else ()
    in_model: Mapping[str, int] = (record and record.answers) or dict.fromkeys(contributors, True)
    leaving = [request.name for request in open_requests(folder, everyone, ledger)]
    annotators = list(standings.annotators(in_model, set(leaving)))
    revoked = [entry for _, entry in sorted(standings.roster.everyone().items()) if not entry.is_invited]
    withdrawals = filter(None, (ledger.covering(each.name, each.node) for each in revoked))
    rollback, agreements = RollbackDetector(folder).advice, read_agreements(folder, settings)
    status = Status(
        state=state,
        server_running=live is not None,
        round=completed,
        rounds=completed + (not is_over) if visit else max(settings.rounds, completed),
        min_annotators=settings.needed_to_open,
        quorum=opened.quorum if opened else settings.quorum_of(len(annotators)),
        paused=paused,
        open_round=standings.open_round(),
        next_round_at=record.time + interval if record and interval else None,
        checkpoint=record.hashes[MODEL] if record else None,
        checkpoint_at=record.time if record else None,
        annotators=annotators,
        revoked=[each.name for each in revoked],
        curve=_curve(record),
        best_round=best,
        best_because=export.reason if export else None,
        warnings=[],
        round_seconds=record.seconds if record and completed else None,
        monitor=server.monitor,
        withdrawn=[each.name for each in withdrawals if each.is_done],
        leave_requests=leaving,
        scoring=server.scoring,
        shaped_by=sizes,
        quality=record.quality(best, is_last=is_over) if record and best else None,
        agreement=agreements[-1] if agreements else None,
        privacy=settings.privacy,
        holders=standings.holders,
        is_loopback=settings.address.is_loopback,
        held=bool(rollback),
        one_visit=visit,
        signups=standings.signups(),
        shown_columns=shown_columns(files) if settings.has_texts else None,
        agreements=agreements,
        groups=list(standings.groups(annotators)),
        staying=staying if live and state == State.FINISHED else None,
    )
    warnings = [
        *filter(None, [rollback]),
        *cautions.of_withdrawals(ledger, leaving),
        *damage,
        *cautions.of_settings(status, settings, written, has_sums=folder.sums.exists()),
        *cautions.of_annotators(status, is_over=is_over),
        *dealing_warnings(folder, settings),
        *(() if is_over else assignment_warnings(folder, settings)),
        *(status.quality.warnings if status.quality else ()),
        *(warning for sample in agreements for warning in sample.warnings),
        *cautions.of_consent(status, yet_to_agree_again(folder)),
    ]
    if is_over and record:
        open_items = len(plan_summary(files, settings).open_items) if settings.open_sample else 0
        warnings += cautions.of_finished_study(status, settings, record, open_items)
    return replace(
        status, warnings=[*warnings, *cautions.of_minorities(status), *expiry_warnings(folder, standings.roster)]
    )


def study_status(folder: StudyFolder) -> Status:
    """The status of the study in `folder`, for a process other than its server."""
    return read_status(folder, folder.settings(), Live.read(folder))
