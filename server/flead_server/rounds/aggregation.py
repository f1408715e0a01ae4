"""How the answers that the network brings become one sum: in clear, or masked and opened by the key holders."""

from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
from flwr.app import Message, MessageType, RecordDict

from flead_common.averaging.mean import Block, mean_block, weight_of
from flead_common.protocol.codes import Outcome, Purpose, opening_group
from flead_common.protocol.messages import Answer, Instruction, OneVisitUpload, SecureConfig
from flead_common.protocol.screening import MOST_ITEMS, are_counts_possible, screen_answer
from flead_common.scoring.noised import estimate_sums
from flead_common.secure.masking import SEALED_SIZE, WORD, Reals, Words, from_words, mean_of, upload_id
from flead_common.secure.messages import (
    CheckRequest,
    ListEntry,
    Masked,
    Opening,
    RemovalRequest,
    SumList,
    lists_content,
    read_openings,
    read_upload,
    side_request_content,
    slots_of,
)
from flead_common.seeds import digest
from flead_common.study.settings import Settings
from flead_common.texts.tally import BALLOT_ID
from flead_common.weights import BlockRange, Source
from flead_server.coordination.state import Coverage, Phase, RoundState
from flead_server.coordination.transitions import Answered, with_answers, with_opening
from flead_server.events import Events
from flead_server.rounds.coordinator import Collected, ImpossibleSum, RoundPlan
from flead_server.storage.disk_full import retry_while_disk_is_full
from flead_server.storage.history import CurvePoint
from flead_server.transport.mailbox import Request

_READ_AHEAD = 2**16
_INDEX_ROOM = 1024
"""The bytes allowed for each sender in the index of a holder's answer."""


class OpenVotes(Protocol):
    """The votes on an open sample, which travel beside the updates."""

    def ballot(self) -> tuple[str, int] | None:
        """The ballot's id and its number of values, or None if there is no ballot."""

    def is_wanted(self) -> bool:
        """Whether the open sample's totals are still unknown."""

    def receive(self, total: Reals, members: Sized) -> None:
        """Store the opened `total` of the ballots of `members`."""


def collected_in_clear(
    state: RoundState, answers: Mapping[str, Answer], mean: Callable[[BlockRange], Block]
) -> Collected:
    """The result of a plain round, from its accepted `answers` and, in a round of training, their `mean`."""
    members = tuple(sorted(answers))
    if (demand := state.conditions.demand) is None:
        return Collected(members, mean, CurvePoint.of(state.completed, {name: answers[name].sums for name in members}))
    item_sums = {name: own for name in members if (own := answers[name].item_sum)}
    totals = {
        tuple(names): np.sum([np.frombuffer(item_sums[name].words[:], "<i8") for name in names], axis=0)
        for names in demand.by_group(members).values()
    }
    return Collected(members, totals=totals, item_sums=item_sums)


def _coverage(answer: Answer) -> Coverage | None:
    return Coverage(answer.item_sum.listed, answer.item_sum.labelled) if answer.item_sum else None


class _Aggregation:
    """One attempt at a round: what it asks of the clients, and the answers that have passed its screening."""

    has_uploads = False
    """Whether any upload has been sealed to this attempt's key holders."""

    def __init__(self, plan: RoundPlan, asked: Instruction, screen: Callable[[Message], Outcome], room: int) -> None:
        self._plan, self.asked = plan, asked
        self._shared = Request(asked.group, asked.kind, asked.content, screen, room)

    def instruction(self, name: str, state: RoundState) -> Request:
        """The request to one member. Only a one-visit study's differ from member to member."""

        def content() -> RecordDict:
            own = self._plan.instruction_for(name, state.conditions.demand)
            return replace(own, secure=self.asked.secure).content()

        return replace(self._shared, content=content) if self.asked.visit else self._shared

    def holder_requests(self, state: RoundState) -> Mapping[str, Request]:
        """The request to each key holder who is asked for something: the round's lists, or else a side request."""
        return {}

    def with_links(self, state: RoundState) -> RoundState:
        """Follow the uploads from links: keep those that are new or have grown, and drop those that are left out."""
        return state


class PlainAggregation(_Aggregation):
    """Under `privacy: plain` the server has each update, and adds them up itself."""

    def __init__(self, plan: RoundPlan, settings: Settings) -> None:
        asked, self._settings = plan.asked, settings
        room = WORD.itemsize * asked.layout(settings).length if asked.visit else asked.weights.size
        super().__init__(plan, asked, self._screen, room)
        self._answers: dict[str, Answer] = {}

    def _screen(self, reply: Message) -> Outcome:
        return screen_answer(Answer.read(reply), self.asked, self._settings.max_update_norm, self._settings)

    def with_reply(self, state: RoundState, name: str, outcome: Outcome, reply: Message) -> RoundState:
        """Keep a reply that has passed its screening."""
        answer = self._answers[name] = Answer.read(reply)
        return with_answers(state, [Answered(name, outcome, coverage=_coverage(answer))])

    def collected(self, state: RoundState) -> Collected:
        answers = {name: self._answers[name] for name in sorted(state.counted)}
        updates = {name: answer.weights for name, answer in answers.items() if answer.weights is not None}
        weights = {name: weight_of(answers[name].examples, self._settings.weighting) for name in updates}
        return collected_in_clear(state, answers, partial(mean_block, updates, weights))


def _opening_request(
    group: str, content: Callable[[], RecordDict], sizes: Mapping[Purpose, int], lists: int, senders: int
) -> Request:
    """Asks a key holder to open so many `lists` of so many `senders`. Each total has the `sizes` of its purpose."""

    def screen(reply: Message) -> Outcome:
        with suppress(KeyError, ValueError):
            if all(len(each.total) == sizes[Purpose.of(key)] for key, each in read_openings(reply).items()):
                return Outcome.OPENED
        return Outcome.MALFORMED

    return Request(group, MessageType.QUERY, content, screen, lists * sum(sizes.values()) + _INDEX_ROOM * senders)


def side_request(
    name: str, asked: RemovalRequest | CheckRequest, length: int, take: Callable[[bytes | None], None]
) -> Request:
    """Asks a key holder for the noised masks of single uploads: a leaver's, or those of a range check.

    Args:
        name: Tells this request from all others.
        asked: Names the uploads.
        length: How many values the masks have in all.
        take: Is given the masks, or None if the holder has lost the key or the record for them.
    """

    def take_masks(reply: Message) -> None:
        opening = read_openings(reply).get(Purpose.UPDATE)
        take(bytes(opening.total[:]) if opening else None)

    content, sizes = partial(side_request_content, asked), {Purpose.UPDATE: WORD.itemsize * length}
    return replace(_opening_request(opening_group(name, 0), content, sizes, lists=1, senders=1), take=take_masks)


def _ids(parts: Mapping[Purpose, Masked]) -> dict[str, str]:
    return {str(purpose): upload_id(part.sealed) for purpose, part in parts.items()}


class SecureAggregation(_Aggregation):
    """Under `privacy: secure`. Uploads and openings stay on disk, and are read in blocks."""

    def __init__(self, plan: RoundPlan, state: RoundState, votes: OpenVotes | None, events: Events) -> None:
        self.settings, self.votes, self.events = state.policy.settings, votes, events
        ballot, length = (votes.ballot() if votes else None) or (None, 0)
        self._secure = SecureConfig(
            tuple(each.name for each in state.round.holders),
            tuple(each.key for each in state.round.holders),
            state.round.run,
            self.settings.weighting,
            self.settings.max_update_norm,
            ballot,
            length,
            wants_ballot=bool(ballot and votes and votes.is_wanted()),
        )
        asked = replace(plan.asked, secure=self._secure)
        self._slots = slots_of(asked, self.settings)
        self._sizes = {purpose: WORD.itemsize * slot.length for purpose, slot in self._slots.items()}
        super().__init__(plan, asked, self._screen, sum(self._sizes.values()))
        self._uploads: dict[str, Mapping[Purpose, Masked]] = {}
        self._item_sums: dict[str, OneVisitUpload] = {}
        self._links: dict[str, tuple[int, bool]] = {}
        """For each upload from a link, its number of parts and whether it has a ballot."""
        self._openings: dict[str, Mapping[str, Opening]] = {}

    def _parts(self, reply: Message) -> dict[Purpose, Masked]:
        """An upload's parts. One that has waited since an earlier open sample counts without its votes on that."""
        parts, named = read_upload(reply), reply.content.config_records.get(BALLOT_ID)
        if named is not None and named.get("id") != self._secure.ballot:
            parts.pop(Purpose.BALLOT, None)
        return parts

    def _screen(self, reply: Message) -> Outcome:
        """Check a masked upload's form. The server cannot see the values, so its sender has screened those."""
        if not (answer := Answer.read(reply)).outcome.is_accepted:
            return answer.outcome
        if self.asked.visit and not (answer.item_sum and are_counts_possible(answer.item_sum, self.settings)):
            return Outcome.IMPOSSIBLE_COUNT
        parts, seeds = self._parts(reply), [SEALED_SIZE] * len(self._secure.keys)
        for purpose, part in parts.items():
            if len(part.words) != self._sizes.get(purpose) or list(map(len, part.sealed)) != seeds:
                return Outcome.MALFORMED
        return (
            Outcome.SCORES if self.asked.is_final else Outcome.UPDATE if Purpose.UPDATE in parts else Outcome.MALFORMED
        )

    def holder_requests(self, state: RoundState) -> Mapping[str, Request]:
        if not state.round.listed:
            return self._plan.side_requests(state)
        group, senders = opening_group(self.asked.group, state.round.run), len(state.round.members)
        return {
            holder.name: _opening_request(
                group, partial(self._lists_for, place, state), self._sizes, len(state.lists), senders
            )
            for place, holder in enumerate(state.round.holders)
        }

    def _lists_for(self, holder: int, state: RoundState) -> RecordDict:
        """The round's lists, with the seeds that are sealed to the key holder in the place `holder`."""

        def entry(purpose: Purpose, name: str, upload: str) -> ListEntry:
            demand, sealed = state.conditions.demand, self._uploads[name][purpose].sealed[holder].hex()
            if demand is None or purpose != Purpose.UPDATE:
                return ListEntry(upload, sealed, is_link=name in self._links)
            first, count = demand.next_upload(name).upload, self._item_sums[name].parts
            return ListEntry(upload, sealed, first, count, is_link=name in self._links)

        def listed(purpose: Purpose, ids: Mapping[str, str]) -> SumList:
            return SumList(self._slots[purpose], {name: entry(purpose, name, each) for name, each in ids.items()})

        return lists_content({key: listed(Purpose.of(key), ids) for key, ids in state.lists.items()})

    def with_reply(self, state: RoundState, name: str, outcome: Outcome, reply: Message) -> RoundState:
        """Keep an upload or a key holder's opening that has passed its screening."""
        if outcome == Outcome.OPENED:
            openings = self._openings[name] = read_openings(reply)
            return with_opening(state, name, {key: each.uploads for key, each in openings.items()})
        parts = self._uploads[name] = self._parts(reply)
        if (answer := Answer.read(reply)).item_sum and self.asked.visit:
            self._item_sums[name] = replace(answer.item_sum, words=parts[Purpose.UPDATE].words)
        self._links.pop(name, None)
        self.has_uploads = True
        return with_answers(state, [Answered(name, outcome, _ids(parts), _coverage(answer))])

    def with_links(self, state: RoundState) -> RoundState:
        is_current = state.is_asking and state.round.holders == state.conditions.holders
        if not (state.conditions.demand and (is_current or state.phase == Phase.OPENING)):
            return state
        uploads, ballot = state.links.uploads, self._secure.ballot if self._secure.wants_ballot else None
        answers = [Answered(name, Outcome.NO_LABELS) for name in (self._links.keys() & state.counted) - uploads.keys()]
        for name, record in uploads.items():
            extent = len(record.parts), bool(record.ballot)
            if name not in state.counted or (self._links.get(name) != extent and not state.round.listed):
                self._uploads[name], self._item_sums[name] = self._plan.link_upload(record, ballot)
                self._links[name], self.has_uploads = extent, True
                answers.append(Answered(name, Outcome.UPDATE, _ids(self._uploads[name])))
        return with_answers(state, answers)

    def _total(self, key: str, senders: tuple[str, ...]) -> "_Total":
        uploads, masks = [self._uploads[name][Purpose.of(key)].words for name in senders], self._openings.values()
        return _Total(uploads, [each[key].total for each in masks], self._slots[Purpose.of(key)].length)

    def collected(self, state: RoundState) -> Collected:
        members, voters = state.opened(Purpose.UPDATE), state.opened(Purpose.BALLOT)
        if self.votes and voters:
            votes = self._total(Purpose.BALLOT, voters).values()
            retry_while_disk_is_full(partial(self.votes.receive, votes, voters), self.events)
        elif Purpose.BALLOT in state.lists and not state.unopened:
            self.events.warn(
                "The votes on the open sample stay shut, since a key holder has answered for other ballots of the same "
                "annotators. That happens when a holder is replaced halfway, or the study's folder is restored."
            )
        if self.asked.is_final:
            return Collected((), point=self._scores(state))
        if self.asked.visit:
            totals = {names: self._total(key, names).words().view("<i8") for key, names in state.opened_updates.items()}
            item_sums = {name: self._item_sums[name] for names in totals for name in names}
            return Collected(tuple(sorted(item_sums)), totals=totals, item_sums=item_sums)
        total = self._total(Purpose.UPDATE, members)
        (total_weight,), most = total.values(0, 1), len(members) * weight_of(MOST_ITEMS, self.settings.weighting)
        if not (total_weight.is_integer() and len(members) <= total_weight <= most):
            raise ImpossibleSum
        # A withdrawal finds a person's data by the round's members, so it would miss a non-member's scores.
        point = self._scores(state) if set(state.opened(Purpose.SCORES)) <= set(members) else None
        return Collected(members, mean_of(total.values, self.asked.weights), point)

    def _scores(self, state: RoundState) -> CurvePoint | None:
        """The unmasked sum of held-out scores, or None if there is no usable one. The study goes on without it."""
        if scorers := state.opened(Purpose.SCORES):
            total = self._total(Purpose.SCORES, scorers).values()
            if total[0].is_integer() and len(scorers) <= total[0] <= len(scorers) * MOST_ITEMS:
                sums = estimate_sums(total, self.settings)
                return CurvePoint(state.completed, sums, len(scorers), digest(scorers, sums.labels)[:12])
            why = "their sum is impossible, so a client is at fault"
        elif state.lists.get(Purpose.SCORES) and state.unopened:
            why = "a key holder was not there to open their sum; a longer final_wait gives them time"
        elif state.is_final and len(state.counted) < self.settings.fewest_in_a_sum:
            why = "too few annotators were there for it; a longer final_wait gives them time"
        else:
            return None
        self.events.warn(f"The model of round {state.completed} has no held-out scores, because {why}.")
        return None


class _Total:
    """The sum of the masked uploads minus the holders' masks. A model's is read a range at a time."""

    def __init__(self, uploads: Sequence[Source], masks: Sequence[Source], length: int) -> None:
        self._uploads, self._masks, self._length = uploads, masks, length
        self._start, self._block = 0, np.zeros(0)

    def words(self, start: int = 0, stop: int | None = None) -> Words:
        words = np.zeros((self._length if stop is None else stop) - start, WORD)
        part = slice(WORD.itemsize * start, WORD.itemsize * start + words.nbytes)
        for operation, sources in ((np.add, self._uploads), (np.subtract, self._masks)):
            for source in sources:
                operation(words, np.frombuffer(source[part], WORD), out=words)
        return words

    def values(self, start: int = 0, stop: int | None = None) -> Reals:
        """Decode a range of the sum.

        Reads ahead, since a model has many small tensors and a read opens every upload.
        """
        stop = self._length if stop is None else stop
        if not self._start <= start <= stop <= self._start + len(self._block):
            end = min(max(stop, start + _READ_AHEAD), self._length)
            self._start, self._block = start, from_words(self.words(start, end))
        return self._block[start - self._start : stop - self._start]
