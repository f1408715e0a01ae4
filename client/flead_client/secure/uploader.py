"""An annotator's part of a secure sum: one masked upload for each round.

Two sums that differ in one sender give that sender away, if the others added the same values to both. A holder's record
prevents that for as long as the holder stays. The client's own record here prevents it when holders or slots change.
"""

import hashlib
import random
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from flwr.app import ConfigRecord, Message
from numpy.typing import NDArray

from flead_client.events import Problem
from flead_client.labelling import Labels
from flead_client.record_file import RESTORE_OR_DELETE, RecordFile
from flead_client.secure.holder import KeyDuties
from flead_client.texts.assignment import AssignmentClient
from flead_client.training.annotator import Annotator
from flead_common.averaging.mean import weight_of
from flead_common.errors import OutsideTerms
from flead_common.one_visit.accounting import epsilon_after
from flead_common.protocol.codes import Outcome, Purpose
from flead_common.protocol.messages import ITEM_SUM, Answer, Instruction, OneVisitUpload, SecureConfig, reply_with
from flead_common.protocol.screening import screen_answer
from flead_common.secure.masking import (
    SEED_SIZE,
    WORD,
    OutOfRange,
    Slot,
    Words,
    add_mask,
    is_public_key,
    seal,
    to_words,
    update_summand,
)
from flead_common.secure.messages import Masked, slots_of, upload_content
from flead_common.study.kit import Terms
from flead_common.study.settings import MOST_HOLDERS
from flead_common.texts.tally import BALLOT_ID
from flead_common.weights import Weights, spans

_PARTS = re.compile(r"parts-(\d+)-(\d+)")
_IF_DAMAGED = f"It keeps your work from entering two sums. {RESTORE_OR_DELETE}"
_VOTES_LOST = (
    "Your votes on the open sample were sealed to key holders who are all gone. They are not sent again, since two "
    "totals could give them away."
)


@dataclass(frozen=True)
class Sealing:
    """How scores, a ballot or one-visit answers were last masked and sent.

    Unlike training, these values have no randomness to renew, so they may enter one sum only.
    """

    slot: str
    holders: list[list[str]]
    """The public keys of every set of holders to which these values' seeds have ever been sealed."""
    values: str = ""
    """A hash of the values. The same values for the same holders reuse the seeds, and so go as the same bytes."""
    seeds: list[str] = field(default_factory=list)
    sealed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sent:
    """The record of this client's uploads, `sent.json`. It is written before an upload leaves.

    A replay key, such as `round-3` or `scores-of-<model hash>`, names what values were computed from. The client
    derives it, so it recognises a second request for the same values whatever slot the server names.
    """

    updates: dict[str, list[str]] = field(default_factory=dict)
    """The slots of the updates that were sent under each replay key."""
    sealings: dict[str, Sealing] = field(default_factory=dict)
    """By replay key."""
    keys: dict[str, str] = field(default_factory=dict)
    """The last known public key of each holder, by name."""
    voted: dict[str, str] = field(default_factory=dict)
    """By item key, the ballot that had the vote on it."""

    def slots(self, replay_keys: Iterable[str]) -> set[str]:
        """The slots of all updates that were sent under any of `replay_keys`."""
        return {slot for replay_key in replay_keys for slot in self.updates.get(replay_key, ())}

    def add(self, replay_keys: Iterable[str], slot: Slot) -> None:
        """Note that an update goes to `slot` under each of `replay_keys`."""
        self.updates.update({each: sorted({*self.slots([each]), slot.name}) for each in replay_keys})


def _model_hash(weights: Weights) -> str:
    """Hash the weights locally, since the server could send the same weights under any checkpoint name."""
    hashed = hashlib.sha256()
    for span in spans(weights.layout):
        hashed.update(weights.block(span).data)
    return hashed.hexdigest()[:24]


def _checked(secure: SecureConfig | None, terms: Terms) -> SecureConfig:
    if secure is None:
        raise OutsideTerms("it asks for your own update or scores, and the kit allows only a secure sum.")
    keys = secure.keys
    if not 0 < len(secure.holders) == len(keys) == len(set(keys)) <= MOST_HOLDERS or not all(map(is_public_key, keys)):
        raise OutsideTerms("its list of key holders is malformed, or has a key that hides nothing.")
    if secure.ballot_length > terms.open_sample * (len(terms.labels) + 1):
        raise OutsideTerms("it asks for votes on more texts than the kit's open sample.")
    return secure


def _masked(words: Words, seeds: Sequence[bytes], sealed: list[bytes]) -> Masked:
    for seed in seeds:
        add_mask(words, seed)
    return Masked(sealed, words.data.cast("B"))


class Uploader:
    """Masks the answers of `annotator`, and the votes of `labels` on the open sample."""

    def __init__(self, annotator: Annotator, labels: Labels, duties: KeyDuties) -> None:
        self._annotator, self._labels, self._duties = annotator, labels, duties
        self._file = RecordFile(duties.state.path / "sent.json", Sent, if_damaged=_IF_DAMAGED)
        self._sent = self._file.read()

    def respond(self, message: Message) -> Message:
        """Answer an instruction with a masked upload, or with the code that says why there is none."""
        asked, terms = Instruction.read(message), self._annotator.terms
        secure, model = _checked(asked.secure, terms), _model_hash(asked.weights)
        self._note_keys(secure)
        slots, parts = slots_of(asked, terms), {}
        replay_keys = [f"round-{asked.round}", f"update-of-{model}"]
        earlier = self._sent.slots(replay_keys)
        is_repeat = secure.run > 0 or (not asked.is_final and bool(earlier - {slots[Purpose.UPDATE].name}))
        answer = self._annotator.answer(asked, random.SystemRandom() if is_repeat else None)
        if not (outcome := screen_answer(answer, asked, secure.max_update_norm, terms)).is_accepted:
            return Answer(outcome).reply_to(message)
        if answer.item_sum and asked.visit:
            parts[Purpose.UPDATE] = self._masked_answers(
                answer.item_sum, asked.visit.upload, slots[Purpose.UPDATE], secure
            )
        if answer.weights is not None:
            try:
                words = to_words(
                    update_summand(answer.weights, asked.weights, weight_of(answer.examples, secure.weighting))
                )
            except OutOfRange:
                return Answer(Outcome.OUT_OF_RANGE).reply_to(message)
            parts[Purpose.UPDATE] = _masked(words, *self._draw_seeds(slot := slots[Purpose.UPDATE], secure))
            self._sent.add(replay_keys, slot)
        ballot_key, votes = self._votes(secure.ballot) if secure.ballot and secure.wants_ballot else ("", None)
        scores = answer.sums.to_vector(terms.counted_classes) if answer.sums.labels else None
        for purpose, replay_key, values in [
            (Purpose.SCORES, f"scores-of-{model}", scores),
            (Purpose.BALLOT, ballot_key, votes),
        ]:
            if values is not None and values.size == slots[purpose].length:
                words = to_words(values.astype(np.float64))
                if part := self._for_one_sum(replay_key, slots[purpose], words, secure):
                    parts[purpose] = part
                elif purpose == Purpose.BALLOT:
                    self._duties.listen(Problem(_VOTES_LOST))
        self._file.write(self._sent)
        content = upload_content(parts)
        if secure.ballot and Purpose.BALLOT in parts:
            content[BALLOT_ID] = ConfigRecord({"id": secure.ballot})
        if answer.item_sum:
            content[ITEM_SUM] = answer.item_sum.counts()
        return reply_with(content, message)

    def _votes(self, ballot: str) -> tuple[str, NDArray[np.int64] | None]:
        """The replay key of `ballot`, and its votes. There are none if another ballot has had one of its items."""
        place, keys = self._labels.sample_of(ballot) if isinstance(self._labels, AssignmentClient) else (0, ())
        votes = self._labels.tally(ballot)
        if votes is None or any(self._sent.voted.get(key, ballot) != ballot for key in keys):
            return "", None
        self._sent.voted.update(dict.fromkeys(keys, ballot))
        return f"ballot-{place + 1}" if place else "ballot", votes

    def _note_keys(self, secure: SecureConfig) -> None:
        """Warn if a holder's key has changed. A name proves little, since the operator can invite anyone under it."""
        self._duties.tell_holders(secure.holders)
        for name, key in zip(secure.holders, secure.keys, strict=True):
            if self._sent.keys.setdefault(name, key) != key:
                text = (
                    f"The key holder {name} has a new key. Ask them whether they have changed computers or lost theirs."
                )
                self._duties.listen(Problem(text))
                self._sent.keys[name] = key

    def _masked_answers(self, item_sum: OneVisitUpload, number: int, slot: Slot, secure: SecureConfig) -> Masked:
        """Mask a one-visit upload, and warn if its answers have already been sent to other key holders.

        Other holders mean another slot, and so a further release of the same answers, which raises their epsilon.
        """
        terms, parts = self._annotator.terms, range(number, number + item_sum.parts)
        # Slots are recorded by range of parts, so collect those of every earlier upload that overlaps this one.
        ranges = filter(None, map(_PARTS.fullmatch, self._sent.updates))
        slots = self._sent.slots(each[0] for each in ranges if int(each[1]) < parts.stop and parts.start < int(each[2]))
        if slots and slot.name not in slots:
            bound = epsilon_after(len(slots) + 1, terms.epsilon, terms.delta)
            text = (
                f"Your answers are sent again, to new key holders. If the former ones had opened their sum, the "
                f"bound on each of these answers is now epsilon {bound:.1f}, in place of {terms.epsilon:g}."
            )
            self._duties.listen(Problem(text))
        replay_key = f"parts-{parts.start}-{parts.stop}"
        self._sent.add([replay_key], slot)
        words = np.frombuffer(item_sum.words[:], WORD).copy()
        masked = self._for_one_sum(f"{slot.name}-{replay_key}", slot, words, secure, parts, item_sum.basis)
        assert masked
        return masked

    def _draw_seeds(self, slot: Slot, secure: SecureConfig, parts: range = range(1)) -> tuple[list[bytes], list[bytes]]:
        """Draw a fresh mask seed for each holder. Returns the seeds, and each one encrypted to its holder's key."""
        seeds = [secrets.token_bytes(SEED_SIZE) for _ in secure.keys]
        context = slot.context(self._annotator.terms.study, self._annotator.name, parts)
        return seeds, [seal(seed, key, context) for seed, key in zip(seeds, secure.keys, strict=True)]

    def _for_one_sum(
        self, replay_key: str, slot: Slot, words: Words, secure: SecureConfig, parts: range = range(1), basis: str = ""
    ) -> Masked | None:
        """Mask values that may enter one sum only. Returns None if sending them could let a second sum be opened.

        They are sent again only in the same slot, and only if every earlier set of holders shares a key with the
        present set, since that holder would know of an earlier opening.

        The same bytes are sent again only if `basis` is the same too. Otherwise a server could ask twice with two
        items' vectors swapped, and see whether their answers are equal.
        """
        keys, values = list(secure.keys), hashlib.sha256(words.tobytes() + basis.encode()).hexdigest()
        last = self._sent.sealings.get(replay_key, Sealing(slot.name, []))
        if last.slot != slot.name or any(set(former).isdisjoint(keys) for former in last.holders):
            return None
        if (last.holders[-1:], last.values) != ([keys], values):
            seeds, sealed = ([each.hex() for each in drawn] for drawn in self._draw_seeds(slot, secure, parts))
            holders = [*(former for former in last.holders if former != keys), keys]
            last = self._sent.sealings[replay_key] = Sealing(slot.name, holders, values, seeds, sealed)
        return _masked(words, list(map(bytes.fromhex, last.seeds)), list(map(bytes.fromhex, last.sealed)))
