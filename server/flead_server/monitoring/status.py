"""The state of a study: the one value that `flead status`, the live page, the metrics and `Study.status()` render.

It is read from the study's folder, so it works with the server down too, and it loads neither torch nor Flower. It
holds no annotator's own scores.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from flead_common.averaging.optimizer import MODEL
from flead_common.protocol.codes import State
from flead_common.scoring.quality import Quality, baseline_cross_entropy, macro_f1, micro_f1
from flead_common.study.settings import Settings
from flead_server.coordination.state import RoundState
from flead_server.links.senders import LinkSenders
from flead_server.membership.authority import expiry_warnings
from flead_server.membership.ledger import Ledger, open_requests
from flead_server.membership.rollback import RollbackDetector
from flead_server.membership.roster import Roster, RosterEntry
from flead_server.monitoring import cautions
from flead_server.monitoring.live import Live, settings_in_force
from flead_server.monitoring.saved import RoundSize, last_connected, read_saved
from flead_server.monitoring.standings import (
    AnnotatorStatus,
    GroupStatus,
    HolderStatus,
    SignupStatus,
    Standing,
    SumStep,
    VisitStatus,
    as_refused,
    key_holders,
    read_groups,
    read_signups,
    read_visit,
    standing_of,
    stored_round,
    sum_step,
)
from flead_server.server_state import Scoring
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.link_records import LinkRecord, SignupTerms
from flead_server.texts.assignments import plan_summary
from flead_server.texts.files import TextFiles, shown_columns
from flead_server.texts.open_sample import OpenSampleReport, read_agreements
from flead_server.texts.progress import Progress, assignment_warnings, dealing_warnings, read_progress, read_reports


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
    is_closed: bool
    """By 'flead close'."""
    resenders: list[str]
    """Those who must send again, since the round has had to start again."""
    is_refused: bool
    """The key holders will not open the uploads that it has now, as after a restore."""

    @property
    def waits_for_holders(self) -> bool:
        return self.sum_step in (SumStep.REGISTERING, SumStep.OPENING)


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


def _annotators(
    folder: StudyFolder,
    settings: Settings,
    everyone: Mapping[str, RosterEntry],
    state: RoundState | None,
    live: Live,
    in_model: Mapping[str, int],
    senders: LinkSenders,
    leaving: Collection[str],
) -> Iterator[AnnotatorStatus]:
    connected, progress, online = last_connected(folder.audit), read_progress(folder, settings), set(live.online)
    reports = read_reports(TextFiles(folder))
    for name, entry in sorted(everyone.items()):
        if entry.is_helper or not entry.is_invited:
            continue
        own, training = progress.get(name), state if state and not state.is_final else None
        link = senders.records.get(entry.node) or LinkRecord(name, entry.node)
        if link.is_signup:
            own = Progress(len(link.items), sum(part.answers for part in link.parts), bool(link.parts))
        heard = live.last_heard.get(name) or connected.get(name) or link.heard_at
        answer = state.answers.get(name) if state else None
        has_started = own is None or bool(name in reports or name in online or heard or answer)
        is_labelling, is_away = own is not None and not own.is_done, name in leaving or not has_started
        yield AnnotatorStatus(
            name,
            online=name in online,
            in_round=bool(training and name in training.members),
            answer=answer,
            kit_expires=entry.expires,
            standing=standing_of(name, state, is_labelling=is_labelling, is_away=is_away),
            last_heard=heard or None,
            assigned=own.assigned if own else None,
            labelled=own.labelled if own else None,
            in_model=in_model.get(name, 0 if settings.one_visit else False),
            group=entry.group or None,
            joined_by="signup" if link.is_signup else "link" if entry.is_link else "kit",
            passed_checks=link.passed_checks,
            left_out=senders.why_left_out(link) if entry.is_link else "",
            has_started=has_started,
            asked_to_leave=name in leaving,
        )


def _open_round(state: RoundState | None, holders: list[HolderStatus]) -> OpenRoundStatus | None:
    if state is None or state.is_final or state.is_idle or not state.round.opened_at:
        return None
    resenders = sorted(state.expected.intersection(state.round.resenders))
    facts = len(state.counted), sum_step(state, holders), state.is_closed, resenders, state.is_refused
    return OpenRoundStatus(state.number, state.round.opened_at, state.due, *facts)


def _of_left_out(
    folder: StudyFolder,
    settings: Settings,
    annotators: list[AnnotatorStatus],
    record: Record,
    visit: VisitStatus | None,
) -> Iterator[str]:
    if visit:
        open_items = len(plan_summary(TextFiles(folder), settings).open_items) if settings.open_sample else 0
        return cautions.of_unused_labels(visit, annotators, settings, open_items)
    names = [each.name for each in annotators if not (each.in_model or settings.sample)]
    return cautions.of_left_out(names, record.contributors(record.round))


def read_status(folder: StudyFolder, written: Settings, live: Live | None) -> Status:
    """Read a study's status from its `folder`.

    `written` is what study.yaml says, and `live` the running server's state, or None if there is none.
    """
    settings = settings_in_force(folder, written)
    roster, ledger = Roster(folder.roster), Ledger.read(folder)
    senders = LinkSenders(folder, settings, may_write=False)
    everyone = roster.with_signups(senders.records.values())
    revoked = frozenset(name for name, annotator in everyone.items() if not annotator.is_invited)
    saved = read_saved(folder, settings, revoked)
    record, export = saved.record, saved.export
    completed = record.round if record else 0
    online = frozenset(live.online if live else ())
    is_over = completed >= settings.rounds and not settings.one_visit
    opened = (
        stored_round(folder, settings, roster, record, online, senders) if record and (live or not is_over) else None
    )
    opened = as_refused(opened) if opened and live and live.is_refused else opened
    visit = read_visit(folder, settings, record, opened) if settings.one_visit else None
    is_over = is_over or bool(opened and visit and opened.is_idle and visit.is_fitted)
    paused = folder.pause_mark.exists()
    is_scoring_paused = paused and not visit and record and not record.finished
    server = live or Live(State.FINISHED if is_over and not is_scoring_paused else State.STOPPED)
    # A running server takes a moment to notice that a finished study has been given more to do.
    state = State.STARTING if server.state == State.FINISHED and not is_over else server.state
    contributors = record.contributors(export.rounds[-1]) if record and export else frozenset()
    in_model: Mapping[str, int] = (record and record.answers) or dict.fromkeys(contributors, True)
    leaving = [request.name for request in open_requests(folder, everyone, ledger)]
    annotators = list(_annotators(folder, settings, everyone, opened, server, in_model, senders, set(leaving)))
    groups = read_groups(folder, annotators, opened)
    # Nobody fetches a model through a link.
    unfetched = [name for name in server.unfetched if name in everyone and not everyone[name].is_link]
    staying = Staying(server.stay, bool(visit) and folder.links.exists(), unfetched)
    holders = key_holders(folder, settings, roster, opened, online)
    is_repeat = completed + 1 in ledger.sampling.repeats
    interval = settings.round_interval if completed and not (opened or is_over or is_repeat) else None
    withdrawals = (ledger.covering(name, annotator.node) for name, annotator in everyone.items())
    rollback, agreements = RollbackDetector(folder).advice, read_agreements(folder, settings)
    quality = record.quality(export.rounds[-1], is_last=is_over) if record and export else None
    return Status(
        state=state,
        server_running=live is not None,
        round=completed,
        rounds=completed + (not is_over) if settings.one_visit else max(settings.rounds, completed),
        min_annotators=settings.needed_to_open,
        quorum=opened.quorum if opened else settings.quorum_of(len(annotators)),
        paused=paused,
        open_round=_open_round(opened, holders),
        next_round_at=record.time + interval if record and interval else None,
        checkpoint=record.hashes[MODEL] if record else None,
        checkpoint_at=record.time if record else None,
        annotators=annotators,
        revoked=sorted(revoked),
        curve=_curve(record),
        best_round=export.rounds[-1] if export else None,
        best_because=export.reason if export else None,
        warnings=[
            *filter(None, [rollback]),
            *cautions.of_withdrawals(ledger, leaving),
            *saved.warnings,
            *cautions.of_unloaded(settings, written),
            *cautions.of_groups(groups, is_over=is_over),
            *cautions.of_checks(annotators),
            *cautions.of_settings(
                settings, completed, max(len(annotators), SignupTerms.read(folder).cap), has_sums=folder.sums.exists()
            ),
            *cautions.of_lost_answers(visit),
            *dealing_warnings(folder, settings),
            *(() if is_over else assignment_warnings(folder, settings)),
            *(quality.warnings if quality else ()),
            *(_of_left_out(folder, settings, annotators, record, visit) if is_over and record else ()),
            *cautions.of_open_sample(is_over and settings.open_sample > 0 and not agreements),
            *cautions.of_minorities([] if visit else saved.sizes),
            *expiry_warnings(folder, roster),
        ],
        round_seconds=record.seconds if record and completed else None,
        monitor=server.monitor,
        withdrawn=sorted(each.name for each in withdrawals if each and each.is_done),
        leave_requests=leaving,
        scoring=server.scoring,
        shaped_by=saved.sizes,
        quality=quality,
        agreement=agreements[-1] if agreements else None,
        privacy=settings.privacy,
        holders=holders,
        is_loopback=settings.address.is_loopback,
        held=bool(rollback),
        one_visit=visit,
        signups=read_signups(senders, opened),
        shown_columns=shown_columns(TextFiles(folder)) if settings.has_texts else None,
        agreements=agreements,
        groups=groups,
        staying=staying if live and state == State.FINISHED else None,
    )


def study_status(folder: StudyFolder) -> Status:
    return read_status(folder, folder.settings(), Live.read(folder))
