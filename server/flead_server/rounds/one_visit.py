"""The one-visit algorithm on the server: each round opens one more sum, and the head is fitted anew to all of them.

A round is always open. While too few have anything to send, the study counts as finished, and late uploads wait in it.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import dropwhile, islice

import numpy as np

from flead_common.averaging.optimizer import MODEL
from flead_common.items.annotations import item_key
from flead_common.one_visit.accounting import WITHDRAWAL_FACTOR
from flead_common.one_visit.solver import Head
from flead_common.one_visit.sums import Integers
from flead_common.protocol.codes import Purpose, sum_group
from flead_common.protocol.messages import KEY_SIZE, Instruction, ItemSum, Visit
from flead_common.scoring.sums import Sums
from flead_common.secure.masking import WORD, Slot
from flead_common.secure.messages import (
    CheckRequest,
    Masked,
    RemovalRequest,
    answers_slot,
    check_content,
    removal_content,
)
from flead_common.seeds import digest
from flead_common.study.settings import FEWEST_IN_A_SUM, Settings
from flead_common.tables.phrases import some_of
from flead_common.weights import Weights, spans
from flead_server.coordination.state import Demand, RoundState
from flead_server.events import Kind
from flead_server.links.range_check import unchecked
from flead_server.links.routes import LinkServer
from flead_server.links.senders import LinkSenders
from flead_server.links.uploads import combined
from flead_server.membership.ledger import Ledger
from flead_server.membership.roster import Roster
from flead_server.rounds.coordinator import Collected, RoundPlan, SideRequest
from flead_server.rounds.loop import Algorithm, report_closed
from flead_server.storage.checkpoints import Checkpoint, Checkpoints
from flead_server.storage.disk_full import retry_while_disk_is_full
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import CurvePoint
from flead_server.storage.link_records import LinkRecord
from flead_server.storage.opened_sums import OpenedSum, Removal, Sender, Spent, SumHistory, fingerprint, read_sums
from flead_server.storage.spool import Holder, Spool, keys_of
from flead_server.texts.assignments import AssignmentPlan, current_plan
from flead_server.texts.demand import demand_of, leavers
from flead_server.texts.files import TextFiles, all_items, batches
from flead_server.texts.fitting import as_noised, solver_of
from flead_server.texts.vectors import Reader, TextVectors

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
    return store.commit(record, weights.layout, ({MODEL: weights.block(span)} for span in spans(weights.layout)))


def _edition_covered(assigned: AssignmentPlan, uploads: Mapping[str, ItemSum]) -> int:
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
    reader: Reader | None = field(default=None, init=False)
    _seconds: float = field(default=0.0, init=False)
    """How long the last sum was open."""

    def __post_init__(self) -> None:
        self.folder = StudyFolder(self.store.path.parent)
        self._files = TextFiles(self.folder)
        self.vectors = TextVectors(self._files, self.settings)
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
        self._carry_over(read_sums(self.folder))
        self._begin_removal()
        plan = _Plan(self, current, sums := read_sums(self.folder), until)
        if fingerprint(sums) != current.record.sums and not any(leavers(self.folder, sums)):
            return None
        state, collected = self.coordinator.run(plan)
        if collected:
            retry_while_disk_is_full(partial(self._store_sum, plan, state, collected), self.events)
            self._seconds = time.time() - state.round.opened_at
        return None if collected or plan.has_changed else state

    def _store_sum(self, plan: "_Plan", state: RoundState, collected: Collected) -> None:
        assert state.conditions.demand
        assigned = current_plan(self._files, self.settings) if self.settings.has_texts else None
        earlier = {name: state.conditions.demand.next_upload(name) for name in collected.members}

        def sender(name: str, own: ItemSum) -> Sender:
            link = state.links.uploads.get(name)
            offered = self.links.offered(link) if link else assigned.offered(name) if assigned else []
            offered, before = offered[: own.covered], earlier[name].covered
            current = assigned.assignments[name].items if assigned and name in assigned.assignments else offered
            theirs = set(current).intersection(offered[before:])
            node = state.round.listed.get(name) or state.conditions.invited[name]
            return Sender(node, own.answers, bytes(own.words[:]).hex(), sorted(theirs), sorted(set(offered) - theirs))

        edition = _edition_covered(assigned, collected.item_sums) if assigned else 0
        variance, uploads = len(state.round.holders) * self._sigma(plan.asked) ** 2, collected.item_sums
        for number, (names, total) in enumerate(collected.totals.items(), len(plan.sums) + 1):
            groups = {state.conditions.demand.groups.get(name, "") for name in names}
            OpenedSum(
                number,
                edition,
                state.round.holders,
                {name: Spent(earlier[name].upload, uploads[name].covered, uploads[name].parts) for name in names},
                {name: sender(name, uploads[name]) for name in names},
                total.tolist(),
                variance,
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

    def _sigma(self, asked: Instruction) -> int:
        return asked.layout(self.settings).sigma(self.settings.epsilon, self.settings.delta)

    def instruction(self, number: int, weights: Weights, visit: Visit | None = None) -> Instruction:
        """A one-visit instruction. It carries weights only if annotators bring, and so project, their own items."""
        needed = Weights.of({}) if self.settings.has_texts else weights
        return Instruction(number, "", self.terms, self.settings, needed, visit=visit or Visit(0))

    def _refitted(self, current: Checkpoint) -> Checkpoint:
        """Refit the head if the opened sums have changed, but never while one still holds a withdrawn upload."""
        sums = read_sums(self.folder)
        live = [each for each in sums if each.senders]
        if fingerprint(sums) == current.record.sums or any(leavers(self.folder, sums)):
            return current
        answers: dict[str, int] = {}
        for name, own in (pair for each in live for pair in each.senders.items()):
            answers[name] = answers.get(name, 0) + own.answers
        solved = solver_of(self.folder, self.settings).solve([as_noised(each, each.senders.values()) for each in live])
        base = self.store.open(0)
        base = replace(base, record=replace(current.record, seconds=round(self._seconds, 3)))
        commit = partial(commit_head, self.store, base, self.settings, solved, answers, fingerprint(sums))
        current = retry_while_disk_is_full(commit, self.events)
        report_closed(current.record, current.hash, self.events)
        self.report_scores(current.record.curve[-1])
        self.prune(current.record)
        return current

    def _begin_removal(self) -> None:
        """Take leavers out of their sums as far as that needs no key holder, and prepare the next request that does.

        A withdrawal that has only just begun first ends this run, and deletes the checkpoints that rest on the sums.
        """
        if Ledger.read(self.folder).pending:
            return
        while found := next(leavers(self.folder, sums := read_sums(self.folder)), None):
            opened, name = found
            leaving = {each for _, each in leavers(self.folder, [opened])}
            nodes = {holder: each.node for holder, each in Roster(self.folder.roster).with_kits().items()}
            if why := opened.why_lost(leaving, nodes, self.settings.fewest_in_a_sum):
                self.delete(opened, why)
            elif not opened.holders:
                self.subtract(replace(opened, removal=Removal(name, [])))
            else:
                if not opened.removal:
                    noised = [as_noised(each, each.senders.values()) for each in sums if each.senders]
                    leanings = solver_of(self.folder, self.settings).leanings(
                        noised, as_noised(opened, [opened.senders[name]])
                    )
                    replace(opened, removal=Removal(name, leanings.tolist())).write(self.folder)
                return

    def subtract(self, opened: OpenedSum) -> None:
        """Take a leaver's upload, less the holders' answers, off the total. Their noise stays behind."""
        assert opened.removal
        name, masks = opened.removal.name, opened.removal.masks.values()
        words = [np.frombuffer(bytes.fromhex(each), "<i8") for each in (opened.senders[name].words, *masks)]
        total = np.array(opened.total, np.int64) - words[0] + np.sum(words[1:], axis=0, dtype=np.int64)
        sigma = WITHDRAWAL_FACTOR * self._sigma(self.instruction(0, self.store.open(0).weights))
        replace(
            opened,
            senders={other: own for other, own in opened.senders.items() if other != name},
            total=total.tolist(),
            variance=opened.variance + len(masks) * sigma**2,
            leanings=[*opened.leanings, *opened.removal.leanings * len(masks)],
            removal=None,
        ).write(self.folder)

    def delete(self, opened: OpenedSum, why: str) -> None:
        others = sorted(opened.senders.keys() - {name for _, name in leavers(self.folder, [opened])})
        replace(opened, senders={}, total=[], leanings=[], removal=None).write(self.folder)
        if others:
            self.events.warn(
                f"A withdrawal has deleted a whole sum, because {why}. The labels of {some_of(others)} in it can be "
                "sent again only to other key holders, which adds to their epsilon."
            )


class _Plan(RoundPlan):
    def __init__(
        self, study: OneVisit, current: Checkpoint, sums: Sequence[OpenedSum], until: Callable[[RoundState], bool]
    ) -> None:
        asked = study.instruction(current.record.round + 1, study.store.open(0).weights, Visit(len(sums) + 1))
        super().__init__(asked, current.record)
        self._study, self.sums, self._until, self.has_changed = study, sums, until, False
        self._history, self._layout = SumHistory(sums), asked.layout(study.settings)
        self._batches = TextFiles(study.folder).batch_count
        self._checks: dict[str, SideRequest] = {}
        """The range check that each holder is asked for. It stays the same until they answer."""

    @property
    def sealed_to(self) -> tuple[Holder, ...]:
        return self._study.links.sealed_to

    def is_over(self, state: RoundState) -> bool:
        if not state.round.listed and self._study.settings.open_sample:
            # A new batch's open sample has a new ballot, which the round's instruction must name.
            self.has_changed |= any(each.open_sample for each in batches(self._study.links.files)[self._batches :])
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
            files = TextFiles(study.folder)
            numbers, items = current_plan(files, study.settings).offered(name)[: wanted.items], all_items(files)
            keys = b"".join(item_key(items[number].texts)[:KEY_SIZE] for number in numbers)
            queries = study.vectors.queries()[numbers].astype("<i2").tobytes()
            visit = replace(visit, labelled=wanted.labelled, keys=keys, queries=queries)
        return replace(self.asked, visit=visit)

    def link_upload(self, record: LinkRecord, ballot: str | None) -> tuple[Mapping[Purpose, Masked], ItemSum]:
        def queries() -> Integers:
            covered = self._study.links.offered(record)[: max(part.covered for part in record.parts)]
            return self._study.vectors.queries()[covered].astype(np.int64)

        return combined(record, self._layout, ballot, queries)

    def _slot(self, holders: Sequence[Holder]) -> Slot:
        return answers_slot(keys_of(holders), self._layout, self._study.settings)

    def side_requests(self, state: RoundState) -> Mapping[str, SideRequest]:
        if (leaving := next((each for each in self.sums if each.removal), None)) and (removal := leaving.removal):
            slot, first = self._slot(leaving.holders).name, leaving.spent[removal.name].upload
            content = partial(removal_content, RemovalRequest(slot, removal.name, first, removal.leanings))
            group = f"sum{leaving.number}-removal{leaving.senders[removal.name].node}"
            take = partial(self._take_removal, leaving.number)
            return {holder: SideRequest(group, content, 1, partial(take, holder)) for holder in state.removing}
        checkers = state.links.checkers & state.awaited_holders
        self._checks = {each: self._checks.get(each) or self._check(each, state) for each in checkers}
        return self._checks

    def _check(self, holder: str, state: RoundState) -> SideRequest:
        batch = list(islice(unchecked(state.links.uploads, holder), 1 + _CHECKED_VALUES // self._layout.length))
        holders = batch[0][1].holders
        slot, place = self._slot(holders), [each.name for each in holders].index(holder)
        request = CheckRequest(slot, [(record.name, part.number, part.sealed[place]) for record, part in batch])

        def take(masks: bytes | None) -> None:
            rows = np.frombuffer(masks, WORD).reshape(len(batch), -1) if masks else ()
            for (record, part), mask in zip(batch, rows, strict=False):
                self._study.links.note_check(record.node, part, holder, mask, slot.noise[0][1])
            self._checks.pop(holder, None)

        return SideRequest(f"check{digest(request.uploads)[:16]}", partial(check_content, request), len(batch), take)

    def _take_removal(self, number: int, holder: str, mask: bytes | None) -> None:
        """Store a holder's mask for a withdrawn upload. `mask` is None if they have lost that sum's key or record."""
        opened, self.has_changed = next(each for each in read_sums(self._study.folder) if each.number == number), True
        if opened.removal is None:
            return None
        if mask is None:
            return self._study.delete(opened, f"{holder} no longer has its key, so no upload can be taken out of it")
        masks = {**opened.removal.masks, holder: mask.hex()}
        opened = replace(opened, removal=replace(opened.removal, masks=masks))
        return self._study.subtract(opened) if len(masks) == len(opened.holders) else opened.write(self._study.folder)
