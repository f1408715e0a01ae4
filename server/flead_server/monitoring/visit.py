"""What the status of a one-visit study has besides that of rounds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from flead_common.study.settings import Settings
from flead_common.tables.phrases import counted
from flead_server.coordination.state import RoundState
from flead_server.membership.roster import Roster
from flead_server.monitoring.cautions import few_of
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.opened_sums import blocked_senders, epsilon_spent, fingerprint, read_sums
from flead_server.texts.demand import leavers
from flead_server.texts.files import TextFiles
from flead_server.texts.vectors import Reading, TextVectors

if TYPE_CHECKING:
    from flead_server.monitoring.status import AnnotatorStatus


@dataclass(frozen=True)
class VisitStatus:
    epsilon: float | None
    """The bound on any one answer in the sums. None under `plain`, and for a model that was fitted without a bound."""
    delta: float | None
    answers: int | None
    """How many the model rests on, "unsure" included. None for a model whose study did not count them."""
    senders: int
    """Whose they are. Some may have been revoked since."""
    reading: Reading | None
    """How far the server is with the texts, until it has read them all."""
    waiting: list[str]
    """Those whose uploads are too few for a sum of their own."""
    lacking: int
    """How many more must send before those are opened."""
    leaving: list[str]
    """Withdrawn annotators whose answers are still in a sum."""
    removers: list[str]
    """The key holders who must connect to take them out."""
    lost: list[str]
    """Annotators whose answers went with a sum that a withdrawal deleted, and have not been sent again."""
    needs_other_holders: bool
    """The present key holders will not open those answers a second time."""
    sum_holders: list[str]
    """Those whose keys any withdrawal from the opened sums would need."""
    is_fitted: bool
    """The model has been fitted to the sums as they are now."""


def read_visit(folder: StudyFolder, settings: Settings, record: Record | None, state: RoundState | None) -> VisitStatus:
    sums, nodes = read_sums(folder), {name: each.node for name, each in Roster(folder.roster).with_kits().items()}
    leaving = list(leavers(folder, sums))
    names = {name for _, name in leaving}
    removers = {
        holder.name
        for each, _ in leaving
        if not each.why_lost(names, nodes, settings.fewest_in_a_sum)
        for holder in each.holders
        if not (each.removal and holder.name in each.removal.masks)
    }
    kept = {(name, own.upload) for each in sums if each.senders for name, own in each.spent.items()}
    lost = {name for each in sums for name, own in each.spent.items() if (name, own.upload) not in kept}
    holders = (state.round.holders or state.conditions.holders) if state else ()
    is_uncounted = bool(record and record.round and not record.answers)
    has_bound = settings.privacy == "secure" and not is_uncounted
    waiting = sorted(state.counted) if state and state.lacks_senders else []
    return VisitStatus(
        epsilon=epsilon_spent(sums, settings) if has_bound else None,
        delta=settings.delta if has_bound else None,
        answers=None if is_uncounted else sum(record.answers.values()) if record else 0,
        senders=len(record.members) if record else 0,
        reading=TextVectors(TextFiles(folder), settings).progress() if settings.has_texts else None,
        waiting=waiting,
        lacking=settings.fewest_in_a_sum - len(waiting) if waiting else 0,
        leaving=sorted(names),
        removers=sorted(removers),
        lost=sorted((lost & nodes.keys()).difference(state.counted if state else ())),
        needs_other_holders=bool(blocked_senders(sums, holders)) or not holders,
        sum_holders=sorted({holder.name for each in sums if each.senders for holder in each.holders}),
        is_fitted=not leaving and fingerprint(sums) == (record.sums if record else ""),
    )


def of_lost_answers(visit: VisitStatus | None) -> Iterator[str]:
    if visit and visit.lost and visit.epsilon:
        remedy = (
            "They can send those again only to other key holders than that sum's, which raises their epsilon. To "
            "change the holders, invite a new helper and revoke the old one."
            if visit.needs_other_holders
            else "Ask them to connect, which sends those again and raises their epsilon."
        )
        yield f"A withdrawal deleted a sum with answers of {few_of(visit.lost, 9)}. {remedy}"


def of_unused_labels(visit: VisitStatus, annotators: Sequence["AnnotatorStatus"], settings: Settings) -> Iterator[str]:
    """The warnings of a finished study."""
    if visit.answers is None:
        return
    if visit.waiting:
        remedy = "invite others, or add texts" if settings.has_texts else "invite others"
        yield (
            f"What {few_of(visit.waiting)} sent late cannot enter the model before a further "
            f"{counted(visit.lacking, 'annotator')} {'has' if visit.lacking == 1 else 'have'} sent, since a sum needs "
            f"three. If nobody else is to come, {remedy}."
        )
    others = [each for each in annotators if each.name not in (*visit.waiting, *visit.lost)]
    later = " Late uploads enter the model once three have come." * (settings.privacy == "secure")
    # A count of labels includes those of the open sample, which never enter the model.
    unused = {each.name: (each.labelled or 0) - settings.open_sample - each.in_model for each in others}
    if behind := [f"{name} ({count:,})" for name, count in unused.items() if count > 0]:
        least = "at least " * bool(settings.open_sample)
        yield (
            f"The model lacks {least}this many answers that have been given: {few_of(behind, 9)}. If they have not "
            f"sent them, ask them to connect and say that they are done.{later}"
        )
    if absent := [each.name for each in others if not each.in_model and unused[each.name] <= 0]:
        yield f"The model has no labels of {few_of(absent, 9)}, who can still send while the server runs.{later}"
