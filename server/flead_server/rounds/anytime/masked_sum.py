"""One sum with a fixed list: its uploads, the seeds that are given up for them, and the total."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from flwr.app import Message

from flead_common.protocol.messages import Answer, Instruction, Summing
from flead_common.protocol.words import Malformed, Outcome
from flead_common.scoring.sums import Sums
from flead_common.secure.fixed_point import Reals
from flead_common.secure.pairwise import WORD, apply_mask, commitment, from_words
from flead_common.secure.summands import update_length
from flead_common.secure.uploads import Listing, SeedRequest, Seeds, Segment, Upload, masked_words
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_server.rounds.exchange import Exchange
from flead_server.rounds.gathering import Gathering
from flead_server.rounds.sum_log import SumLog
from flead_server.storage.disk_full import retry_while_disk_is_full


@dataclass(frozen=True)
class SumPlan:
    """All that defines a sum. It is in the spool, so that a restarted server goes on with the same one."""

    summing: Summing
    rules: str
    """A hash of the settings that the uploads depend on."""
    members: Mapping[str, tuple[int, str]]
    """Each one's node and key."""
    wants_scores: bool
    ballot: str
    ballot_length: int


class MaskedSum:
    def __init__(self, gathering: Gathering, log: SumLog, asked: Instruction, plan: SumPlan) -> None:
        self._gathering, self._log, self.plan = gathering, log, plan
        self.asked = replace(asked, secure=plan.summing)
        self._nodes = {name: node for name, (node, _) in plan.members.items()}
        self._lengths = {
            Segment.UPDATE: 0 if asked.is_final else update_length(asked.origin),
            Segment.SCORES: Sums.vector_length(gathering.policy.settings.counted_classes),
            Segment.VOTES: plan.ballot_length,
        }
        gathering.outbox.room = self._size = WORD.itemsize * sum(self._lengths.values())
        self.uploads = Exchange(gathering.outbox, self._instructions, self._screen_upload)
        self._seeds = Exchange(gathering.outbox, self._seed_requests, self._screen_seeds)
        self._in_clear: dict[int, Upload] = {}
        self._requested: dict[int, SeedRequest] = {}
        self._is_noted = False
        self.uploads.include(self._nodes)

    def _instructions(self, nodes: Iterable[int]) -> list[Message]:
        plan, messages = self.plan, self.asked.messages(nodes)
        keys = [bytes.fromhex(key) for _, key in plan.members.values()]
        abandoned = [each for each in self._log.unopened if each != plan.summing.attempt][-1000:]
        listing = Listing([*self._nodes.values()], keys, abandoned, plan.wants_scores, plan.ballot, plan.ballot_length)
        messages[0].content[Listing.NAME] = listing.record()
        return messages

    def _screen_upload(self, reply: Message) -> Outcome:
        if not (outcome := Answer.read(reply).outcome).is_final:
            return outcome
        try:
            upload = Upload.read(reply)
            is_whole = upload and len(upload.commitments) == len(Segment) and len(masked_words(reply)) == self._size
        except (Malformed, KeyError):
            return Outcome.MALFORMED
        return Outcome.MASKED if is_whole and outcome == Outcome.MASKED else Outcome.MALFORMED

    def _seed_requests(self, nodes: Iterable[int]) -> list[Message]:
        """Once the last upload is in, a segment that fewer than three have filled stays shut for lack of its seed."""
        is_full = len(self._in_clear) == len(self._nodes)
        segments = [str(each) for each in Segment if not is_full or self.can_open(each)]
        requests = {
            node: SeedRequest(self.plan.summing.attempt, self._in_clear[node].commitments, segments) for node in nodes
        }
        self._requested |= requests
        return [request.message(node, f"{self.asked.group}-seed") for node, request in requests.items()]

    def _screen_seeds(self, reply: Message) -> Outcome:
        if not (outcome := Answer.read(reply).outcome).is_final:
            return outcome
        request = self._requested[int(reply.metadata.reply_to_message_id.rpartition("-")[2])]
        try:
            given = Seeds.read(reply)
            proofs = zip(Segment, given.seeds if given else [], request.commitments, strict=True)
            are_right = all(commitment(seed) == proof for name, seed, proof in proofs if name in request.segments)
        except (Malformed, ValueError):
            return Outcome.MALFORMED
        return Outcome.STEP if are_right else Outcome.MALFORMED

    def look(self) -> None:
        """Take in what has come, and answer each upload with the request for its seeds."""
        self.uploads.read()
        uploaded = {name: self._nodes[name] for name in self.uploads.settled}
        for name, node in uploaded.items():
            if node not in self._in_clear and (upload := Upload.read(self.uploads.replies[name])):
                self._in_clear[node] = upload
        if len(uploaded) == len(self._nodes) and not self._is_noted:
            self._note(may_be_opened=True)
        if self._seeds.include(uploaded):
            self._gathering.stage.announce()
        self._seeds.read()

    def _note(self, *, may_be_opened: bool) -> None:
        number = None if self.asked.is_final else self.asked.round
        checkpoint = self.asked.checkpoint if self.can_open(Segment.SCORES) else None
        sum_id = self.plan.summing.attempt
        note = partial(self._log.note, sum_id, may_be_opened=may_be_opened, number=number, checkpoint=checkpoint)
        retry_while_disk_is_full(note, self._gathering.events)
        self._is_noted = may_be_opened

    @property
    def uploaded(self) -> frozenset[str]:
        return frozenset(self.uploads.settled)

    @property
    def done(self) -> frozenset[str]:
        return frozenset(self._seeds.settled)

    @property
    def is_complete(self) -> bool:
        return len(self.done) == len(self._nodes)

    @property
    def excuses(self) -> dict[str, Outcome]:
        """The last word of those whose last word was no upload and no seeds."""
        answers = self.uploads.answers | self._seeds.answers
        return {name: answer.outcome for name, answer in answers.items() if not answer.outcome.is_final}

    @property
    def is_declined(self) -> bool:
        return Outcome.DECLINED in self.excuses.values()

    def abandon(self, replaced: Collection[str] = ()) -> None:
        """It counts as opened unless something is missing that can no longer reach the server.

        A seed that was asked for may be on its way, unless its owner is offline or has been `replaced` by a new copy.
        One who declines a sum has entered it before, which the server would know unless it was restored from a backup.
        """
        self.close()
        unreachable = (self._nodes.keys() - self._gathering.stage.online).union(replaced)
        declined = {name for name, outcome in self.excuses.items() if outcome == Outcome.DECLINED}.difference(replaced)
        is_shut = len(self._requested) < len(self._nodes) or bool(unreachable - self.done)
        self._note(may_be_opened=bool(declined) or not is_shut)

    def close(self) -> None:
        self._seeds.close()
        self.uploads.close()

    def fillers(self, segment: Segment) -> list[str]:
        uploads = ((name, self._in_clear.get(node)) for name, node in self._nodes.items())
        return sorted(name for name, upload in uploads if upload and segment in upload.filled)

    def can_open(self, segment: Segment) -> bool:
        return segment == Segment.UPDATE or len(self.fillers(segment)) >= FEWEST_IN_A_SUM

    def total(self, segment: Segment, start: int = 0, stop: int | None = None) -> Reals:
        """Of a complete sum. It is read from the spool a block at a time, so no vector is ever whole in memory."""
        place, lengths = list(Segment).index(segment), list(self._lengths.values())
        offset, stop = sum(lengths[:place]), lengths[place] if stop is None else stop
        words = np.zeros(stop - start, WORD)
        for name, reply in self._seeds.replies.items():
            block = masked_words(self.uploads.replies[name])[
                WORD.itemsize * (offset + start) : WORD.itemsize * (offset + stop)
            ]
            words += np.frombuffer(block, WORD)
            given = Seeds.read(reply)
            assert given
            apply_mask(words, given.seeds[place], np.subtract, start)
        return from_words(words)
