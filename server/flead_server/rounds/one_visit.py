"""The one-visit algorithm on the server: each round opens one more sum, and the head is fitted anew to all of them.

A round is always open. While too few have anything to send, the study counts as finished, and late uploads wait in it.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import dropwhile, islice

import numpy as np

from flead_common.items.annotations import item_key
from flead_common.one_visit.solver import Head
from flead_common.one_visit.sums import Integers
from flead_common.protocol.codes import Purpose, sum_group
from flead_common.protocol.messages import KEY_SIZE, Instruction, OneVisitUpload, Visit
from flead_common.scoring.sums import Sums
from flead_common.secure.masking import WORD
from flead_common.secure.messages import CheckRequest, Masked, answers_slot, ballot_slot, check_sigma
from flead_common.seeds import digest
from flead_common.study.settings import FEWEST_IN_A_SUM, Settings
from flead_common.weights import Weights
from flead_server.coordination.state import Demand, RoundState
from flead_server.events import Kind
from flead_server.links.routes import LinkServer
from flead_server.links.senders import LinkSenders
from flead_server.links.uploads import combined
from flead_server.membership.roster import Roster
from flead_server.rounds.aggregation import side_request
from flead_server.rounds.coordinator import Collected, RoundPlan
from flead_server.rounds.loop import Algorithm, report_closed
from flead_server.rounds.removal import Removals
from flead_server.storage.checkpoints import Checkpoint, Checkpoints
from flead_server.storage.disk_full import retry_while_disk_is_full
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import CurvePoint, Record
from flead_server.storage.link_records import LinkRecord, SealedBallot, as_words
from flead_server.storage.opened_sums import OpenedSum, Sender, Spent, SumHistory, fingerprint, read_sums
from flead_server.storage.spool import Holder, Spool, keys_of
from flead_server.texts.assignments import AssignmentPlan, current_plan
from flead_server.texts.demand import demand_of, leavers
from flead_server.texts.files import TextFiles, all_items, batches
from flead_server.texts.fitting import as_noised, solver_of
from flead_server.texts.vectors import Reader, TextVectors
from flead_server.transport.mailbox import Request

_CHECKED_VALUES = 2**18
"""About how many masked values one request of the range check is for."""


def commit_head(
    store: Checkpoints,
    current: Checkpoint,
    settings: Settings,
    solved: tuple[Head, Sums],
    answers: dict[str, int],
    sums: str = "",
) -> Checkpoint:
    """Commit a checkpoint with a fitted head, its estimated scores, and each annotator's count of `answers`."""
    (head, expected), old = solved, current.record
    weights = Weights.of({**current.weights, **head.tensors(with_projection=settings.has_texts)})
    point = CurvePoint(old.round + 1, expected, len(answers), f"sums-{old.round + 1}", is_estimate=True)
    record = replace(
        old,
        round=old.round + 1,
        time=time.time(),
        training={**settings.recorded(), "dimensions": weights.layout["head.projection.weight"][0]},
        members=tuple(sorted(answers)),
        first_rounds={**dict.fromkeys(answers, old.round + 1), **old.first_rounds},
        curve=old.curve_with(point),
        finished=False,
        earlier_sizes=old.sizes,
        answers=answers,
        sums=sums,
    )
    return store.commit_weights(record, weights)


def _edition_covered(assigned: AssignmentPlan, uploads: Mapping[str, OneVisitUpload]) -> int:
    """The edition of the text assignment that the uploads cover.

    A batch that came after the uploads were made is not in their sum, so nobody is late with it.
    """
    behind = (
        name
        for name, own in uploads.items()
        if name in assigned.assignments and own.covered < len(assigned.offered(name))
    )
    return min((assigned.assignments[name].edition - 1 for name in behind), default=assigned.edition)


@dataclass
class OneVisit(Algorithm):
    """Besides the rounds, it runs the web server for links and the child process that encodes the texts."""

    reader: Reader | None = field(default=None, init=False)
    _seconds: float = field(default=0.0, init=False)
    """How long the last sum was open."""

    def __post_init__(self) -> None:
        self.folder = StudyFolder(self.store.path.parent)
        self.files = TextFiles(self.folder)
        self.vectors = TextVectors(self.files, self.settings)
        self.links = LinkSenders(self.folder, self.settings)
        self.web = LinkServer(self.links, self.events)
        # Getting the model ready can take minutes, in which a link should say so.
        self.web.follow()
        if self.settings.has_texts:
            self.reader = Reader(self.vectors, partial(self.events.emit, Kind.READING), self.events.warn)

    def run(self, current: Checkpoint) -> Checkpoint:
        while not (state := self._round(current := self._refitted(current), lambda state: state.is_idle)):
            pass
        self._current = current
        if not current.record.finished:
            finished = replace(current.record, finished=True)
            self._current = retry_while_disk_is_full(partial(self.store.amend, finished), self.events)
            self.events.emit(Kind.FINISHED, round=state.completed)
        return self._current

    def linger(self, is_over: Callable[[], bool]) -> bool:
        state = self._round(self._current, lambda state: not state.is_idle or (is_over() and not self.web.is_up))
        return state is None or not state.is_idle

    def close(self) -> None:
        self.web.close()
        if self.reader:
            self.reader.close()

    def _round(self, current: Checkpoint, until: Callable[[RoundState], bool]) -> RoundState | None:
        """Run the open round, and store any sum. Returns the state in which `until` held, or None if sums changed."""
        self._carry_over(sums := read_sums(self.folder))
        # An instruction carries weights only if annotators bring, and so project, their own items.
        weights = Weights.of({}) if self.settings.has_texts else self.store.open(0).weights
        asked = Instruction(
            current.record.round + 1, "", self.terms, self.settings, weights, visit=Visit(len(sums) + 1)
        )
        plan = _Plan(self, asked, current.record, until)
        if self._is_refit_due(current, plan.sums):
            return None
        state, collected = self.coordinator.run(plan)
        if collected:
            retry_while_disk_is_full(partial(self._store_sum, plan, state, collected), self.events)
            self._seconds = time.time() - state.round.opened_at
        return None if collected or plan.has_changed else state

    def _store_sum(self, plan: "_Plan", state: RoundState, collected: Collected) -> None:
        assert state.conditions.demand
        assigned = current_plan(self.files, self.settings) if self.settings.has_texts else None
        earlier = {name: state.conditions.demand.next_upload(name) for name in collected.members}

        def sender(name: str, own: OneVisitUpload) -> Sender:
            link = state.links.uploads.get(name)
            offered = self.links.offered(link) if link else assigned.offered(name) if assigned else []
            offered, before = offered[: own.covered], earlier[name].covered
            current = assigned.assignments[name].items if assigned and name in assigned.assignments else offered
            theirs = set(current).intersection(offered[before:])
            node = state.round.listed.get(name) or state.conditions.invited[name]
            return Sender(node, own.answers, bytes(own.words[:]).hex(), sorted(theirs), sorted(set(offered) - theirs))

        edition = _edition_covered(assigned, collected.item_sums) if assigned else 0
        sigma, uploads = plan.layout.sigma(self.settings.epsilon, self.settings.delta), collected.item_sums
        for number, (names, total) in enumerate(collected.totals.items(), len(plan.sums) + 1):
            groups = {state.conditions.demand.groups.get(name, "") for name in names}
            OpenedSum(
                number,
                edition,
                state.round.holders,
                {name: Spent(earlier[name].upload, uploads[name].covered, uploads[name].parts) for name in names},
                {name: sender(name, uploads[name]) for name in names},
                total.tolist(),
                len(state.round.holders) * sigma**2,
                group=groups.pop() if len(groups) == 1 and len(names) >= FEWEST_IN_A_SUM else "",
            ).write(self.folder)

    def _carry_over(self, sums: Sequence[OpenedSum]) -> None:
        """Keep the uploads that were too few for a sum beside the groups', so that nobody has to send again."""
        spool = Spool(self.folder.spool)
        former = spool.saved_round()
        if former and (opened := list(dropwhile(lambda each: sum_group(each.number) != former.group, sums))):
            summed = {name for each in opened for name in each.spent}
            nodes = [each.node for name, each in Roster(self.folder.roster).invited().items() if name not in summed]
            spool.carry_over(former, sum_group(len(sums) + 1), nodes, time.time())

    def _is_refit_due(self, current: Checkpoint, sums: Sequence[OpenedSum]) -> bool:
        """Whether the opened sums have changed since the last fit, and none still holds a withdrawn upload."""
        return fingerprint(sums) != current.record.sums and not any(leavers(self.folder, sums))

    def _refitted(self, current: Checkpoint) -> Checkpoint:
        """Fit the head to the opened sums and commit it, if that is due."""
        if not self._is_refit_due(current, sums := read_sums(self.folder)):
            return current
        live, answers = [each for each in sums if each.senders], dict(SumHistory(sums).answers)
        solved = solver_of(self.folder, self.settings).solve([as_noised(each, each.senders.values()) for each in live])
        base = self.store.open(0)
        base = replace(base, record=replace(current.record, seconds=round(self._seconds, 3)))
        commit = partial(commit_head, self.store, base, self.settings, solved, answers, fingerprint(sums))
        current = retry_while_disk_is_full(commit, self.events)
        report_closed(current.record, current.hash, self.events)
        self.report_scores(current.record.curve[-1])
        self.prune(current.record)
        return current


class _Plan(RoundPlan):
    """The round that collects one sum. It ends early if `until` holds, or if what it began with has changed."""

    def __init__(
        self, study: OneVisit, asked: Instruction, record: Record, until: Callable[[RoundState], bool]
    ) -> None:
        super().__init__(asked, record)
        self._study, self._until, self.has_changed = study, until, False
        self.layout = asked.layout(study.settings)
        self._removals = Removals(study.folder, study.settings, self.layout, study.events)
        self._removals.begin()
        self.sums = read_sums(study.folder)
        self._history, self._batches = SumHistory(self.sums), study.files.batch_count
        self._checks: dict[str, Request] = {}
        """The range check that each holder is asked for. It stays the same until they answer."""

    @property
    def sealed_to(self) -> tuple[Holder, ...]:
        return self._study.links.sealed_to

    def is_over(self, state: RoundState) -> bool:
        if not state.round.listed and self._study.settings.open_sample:
            # A new batch's open sample has a new ballot, which the round's instruction must name.
            self.has_changed |= any(each.open_sample for each in batches(self._study.files)[self._batches :])
        self.has_changed |= self._removals.is_answered
        return self.has_changed or self._until(state)

    def demand(self, state: RoundState) -> Demand:
        study, links = self._study, self._study.links.demand(self._history, self.record, state)
        study.web.follow()
        demand = demand_of(study.folder, self.record, self._history, state, links, must_deal=True)
        return replace(demand, is_ready=study.reader is None or study.reader.is_done())

    def instruction_for(self, name: str, demand: Demand | None) -> Instruction:
        assert demand and self.asked.visit
        earlier, study = demand.next_upload(name), self._study
        visit = replace(self.asked.visit, upload=earlier.upload, sent_before=earlier.covered)
        if wanted := demand.wanted.get(name):
            numbers = current_plan(study.files, study.settings).offered(name)[: wanted.items]
            items = all_items(study.files)
            keys = b"".join(item_key(items[number].texts)[:KEY_SIZE] for number in numbers)
            queries = study.vectors.queries()[numbers].astype("<i2").tobytes()
            visit = replace(visit, labelled=wanted.labelled, keys=keys, queries=queries)
        return replace(self.asked, visit=visit)

    def link_upload(self, record: LinkRecord, ballot: str | None) -> tuple[Mapping[Purpose, Masked], OneVisitUpload]:
        def queries() -> Integers:
            covered = self._study.links.offered(record)[: max(part.covered for part in record.parts)]
            return self._study.vectors.queries()[covered].astype(np.int64)

        return combined(record, self.layout, ballot, queries)

    def side_requests(self, state: RoundState) -> Mapping[str, Request]:
        if leaving := next((each for each in self.sums if each.removal), None):
            return self._removals.requests(leaving, state.removing)
        checkers = state.links.checkers & state.awaited_holders
        self._checks = {each: self._checks.get(each) or self._check(each, state) for each in checkers}
        return self._checks

    def _check(self, holder: str, state: RoundState) -> Request:
        """The next batch of the range check, for one key holder."""
        due = (
            (record, own) for record in state.links.uploads.values() for own in record.masked if holder in own.checkers
        )
        batch = list(islice(due, 1 + _CHECKED_VALUES // self.layout.length))
        first = batch[0][1]
        # A request is for one slot, so answers and ballots go apart.
        batch = [(record, own) for record, own in batch if type(own) is type(first)]
        if isinstance(first, SealedBallot):
            slot = ballot_slot(first.id, len(as_words(first.words)))
        else:
            slot = answers_slot(keys_of(first.holders), self.layout, self._study.settings)
        place = [each.name for each in first.holders].index(holder)
        asked = CheckRequest(slot, [(record.name, own.number, own.sealed[place]) for record, own in batch])

        def take(masks: bytes | None) -> None:
            rows = np.frombuffer(masks, WORD).reshape(len(batch), -1) if masks else ()
            for (record, own), mask in zip(batch, rows, strict=False):
                self._study.links.note_check(record.node, own, holder, mask, check_sigma(slot))
            self._checks.pop(holder, None)

        name = f"check{digest(asked.uploads)[:16]}"
        return side_request(name, asked, len(batch) * slot.length, take)
