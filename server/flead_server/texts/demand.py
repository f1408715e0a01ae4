"""Whom a one-visit study asks for an upload, and whom it waits for. The server and `flead status` both work it out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from flead_common.protocol.codes import Outcome
from flead_common.texts.calls import ProgressReport
from flead_server.coordination.state import Coverage, Demand, LinkDemand, RoundState
from flead_server.membership.ledger import Ledger
from flead_server.membership.roster import cached_roster
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.opened_sums import OpenedSum, SumHistory
from flead_server.texts.assignments import plan_summary
from flead_server.texts.files import TextFiles, read_reports


def leavers(folder: StudyFolder, sums: Sequence[OpenedSum]) -> Iterator[tuple[OpenedSum, str]]:
    """Withdrawn annotators whose uploads are still in a sum."""
    if folder.withdrawals.exists():
        ledger = stored.cached(folder.withdrawals, lambda _: Ledger.read(folder))
        names = sorted({withdrawal.name for withdrawal in ledger.withdrawals.values()})
        for each in sums:
            senders = ((name, each.senders[name]) for name in names if name in each.senders)
            yield from ((each, name) for name, own in senders if ledger.covering(name, own.node))


def demand_of(
    folder: StudyFolder, record: Record, history: SumHistory, state: RoundState, links: LinkDemand, *, must_deal: bool
) -> Demand:
    settings, invited, sums = state.policy.settings, state.conditions.invited, history.sums
    has_model = bool(record.round) or any(each.senders for each in sums)
    leaving = next((each for each, _ in leavers(folder, sums)), None)
    answered = leaving.removal.masks.keys() if leaving and leaving.removal else set()
    removing = frozenset(each.name for each in leaving.holders) - answered if leaving else frozenset()
    holders = state.round.holders
    demand = Demand(
        has_model,
        history.next_uploads(holders),
        removing,
        blocked=history.blocked(holders),
        links=links,
        groups=cached_roster(folder).groups(),
    )
    # A model that an earlier version fitted has no sums to add to, so it stands until more is asked for.
    is_closed = has_model and max(record.round, len(sums)) >= settings.rounds
    if is_closed and not sums:
        return demand
    unable = {
        name for name, outcome in state.answers.items() if not outcome.is_accepted and outcome != Outcome.LABELLING
    }
    if not settings.has_texts:
        unsent = frozenset(invited) - state.counted
        # Someone who comes again may have labelled more, and their new upload takes the place of the old.
        return replace(
            demand, asked=unsent | state.conditions.arrived, awaited=frozenset() if is_closed else unsent - unable
        )
    files, closed = TextFiles(folder), history.edition
    plan, reports = plan_summary(files, settings, must_deal=must_deal), read_reports(files)
    former = state.conditions.demand.wanted if state.conditions.demand else {}
    wanted, asked, has_labels = {}, set(), links.has_uploads
    awaited = {name for name in links.unfinished if plan.assignments[name].edition > closed}
    for name in (plan.assignments.keys() - links.invited) & invited.keys():
        assigned, report = plan.assignments[name], reports.get(name, ProgressReport())
        is_done, is_new = assigned.is_done(report), assigned.edition > closed
        wanted[name] = Coverage(assigned.offered, report.labelled + 1 if is_done else 0)
        # 'flead status' does not read the uploads, and goes by what the server has noted of them.
        noted = wanted[name] if is_done and name not in state.round.outdated else Coverage(0, 0)
        sent = state.coverage.get(name, noted) if name in state.counted else None
        if sent is None or sent.items < wanted[name].items or sent.labelled < wanted[name].labelled:
            asked.add(name)
        has_nothing = is_done and name in unable and former.get(name, wanted[name]) == wanted[name]
        if is_new and (sent is None or sent.items < wanted[name].items) and not has_nothing:
            awaited.add(name)
        has_labels |= is_new and (name in state.counted or report.labelled > assigned.labelled_before)
    return replace(demand, asked=frozenset(asked), awaited=frozenset(awaited), wanted=wanted, has_labels=has_labels)
