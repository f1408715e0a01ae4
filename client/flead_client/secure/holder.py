"""The key holder's side of secure aggregation: its key, its record of opened sums, and its replies to the server.

To open a sum is to send the total of its uploads' masks, less noise, which lets the server unmask the sum.
"""

import hmac
import random
import secrets
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from flwr.app import Message

from flead_client import wording
from flead_client.events import Delivered, KeyHolders, Listener, Problem
from flead_client.record_file import RecordFile
from flead_client.state import StateFolder
from flead_client.transport.connection import Line
from flead_common.errors import OutsideTerms, UserError
from flead_common.files import new_folder, write_file
from flead_common.one_visit.accounting import WITHDRAWAL_FACTOR
from flead_common.protocol.codes import Malformed, Outcome, Purpose
from flead_common.protocol.envelope import Envelope
from flead_common.protocol.frames import Notice
from flead_common.protocol.messages import reply_with
from flead_common.secure.masking import SEALED_SIZE, SEED_SIZE, WORD, Slot, add_mask, unseal
from flead_common.secure.messages import (
    CheckRequest,
    ListEntry,
    Opening,
    RemovalRequest,
    SumList,
    check_sigma,
    openings_content,
    read_check,
    read_lists,
    read_openings,
    read_removal,
)
from flead_common.secure.noise import discrete_gaussian, rounded_gaussian
from flead_common.seeds import digest
from flead_common.study.kit import Kit
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_common.tables.phrases import counted

_LONGEST_SLOT = 2**31
_LARGEST_REQUEST = 2**25
_IF_DAMAGED = "It keeps a sum from being opened twice. Start once with --take-over, which makes a new key."


@dataclass(frozen=True)
class _Opened:
    list: SumList
    noise: tuple[int, ...]
    """The noise on this sum, drawn once. A second answer with other noise would let the server average it away."""
    removed: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """By sender, the noise on each upload that was opened alone for a withdrawal. It too is drawn once."""


class KeyHolder:
    """A private key, and the record of the sums that it has opened.

    Every client of a secure study has a key, since any may be chosen as a holder. It is generated here, because the
    operator has seen the key in the kit. The key and the record share a folder, so that nobody deletes the record and
    keeps the key.
    """

    def __init__(self, study: str, state: StateFolder, *, renew: bool = False) -> None:
        self._study, self._folder = study, state.path / "holder"
        path = self._folder / "private.key"
        if renew or not path.exists() or path.stat().st_size != 32:
            # Delete the key first, so that a crash cannot leave a key without its record.
            path.unlink(missing_ok=True)
            shutil.rmtree(self._folder, ignore_errors=True)
            with new_folder(self._folder) as folder:
                write_file(folder / path.name, X25519PrivateKey.generate().private_bytes_raw(), private=True)
        self._key = X25519PrivateKey.from_private_bytes(path.read_bytes())
        self.public_key = self._key.public_key().public_bytes_raw().hex()

    def answer(self, message: Message) -> Message:
        """Reply to the server's request to open sums or a withdrawn upload, or to check uploads from links."""
        try:
            if removal := read_removal(message):
                alone = self.open_alone(removal)
                return reply_with(openings_content({Purpose.UPDATE: alone} if alone else {}), message)
            if check := read_check(message):
                return reply_with(openings_content({Purpose.UPDATE: self.check(check)}), message)
            lists = read_lists(message)
        except Malformed as error:
            raise OutsideTerms(f"{error}.") from None
        openings = {purpose: opening for purpose, each in lists.items() if (opening := self.open(each))}
        return reply_with(openings_content(openings), message)

    def open(self, asked: SumList) -> Opening | None:
        """The total of a list's masks, less the noise. None if fewer than three of its seeds can be read.

        If a sender's slot was in an earlier list, the answer is for that list, and is the same bytes as it was then.
        """
        slot = asked.slot
        if len(asked.entries) < FEWEST_IN_A_SUM:
            raise OutsideTerms(f"it asks to open a sum of fewer than {FEWEST_IN_A_SUM} annotators.")
        are_runs = all(count >= 0 and 0 <= sigma < 2**56 for count, sigma in slot.noise)
        if not (are_runs and sum(count for count, _ in slot.noise) <= slot.length <= _LONGEST_SLOT):
            raise OutsideTerms("it asks to open a sum of an impossible length, or with impossible noise.")
        earlier = self._record(slot.name).read()
        if opened := next((each for each in earlier if each.list.overlaps(asked)), None):
            return self._total(opened, self._seeds(opened.list))
        if len(seeds := self._seeds(asked)) < FEWEST_IN_A_SUM:
            return None
        opened = _Opened(SumList(slot, {name: asked.entries[name] for name in seeds}), _draw_noise(slot))
        self._record(slot.name).write([*earlier, opened])
        return self._total(opened, seeds)

    def open_alone(self, asked: RemovalRequest) -> Opening | None:
        """One upload's mask minus new noise of twice its sum's sigma, so that the server can subtract a leaver.

        None unless this holder has opened the sum that the upload is in.
        """
        earlier = self._record(asked.slot).read()
        entries = (each.list.entries.get(asked.name) for each in earlier)
        place = next((at for at, entry in enumerate(entries) if entry and entry.number == asked.number), None)
        if place is None:
            return None
        opened, slot = earlier[place], earlier[place].list.slot
        if sum(count for count, sigma in slot.noise if sigma) < slot.length:
            raise OutsideTerms("it asks to open one upload of a sum that has no noise.")
        if asked.name not in opened.removed:
            if any(len(row) != slot.length or max(map(abs, row)) > 2**50 for row in asked.leanings):
                raise OutsideTerms("it asks for impossible noise.")
            noise, rng = np.array(_draw_noise(slot, WITHDRAWAL_FACTOR)), random.SystemRandom()
            for row in asked.leanings:
                noise += np.rint(rng.gauss() * np.array(row)).astype(np.int64)
            opened = earlier[place] = replace(opened, removed={**opened.removed, asked.name: tuple(noise.tolist())})
            self._record(slot.name).write(earlier)
        alone = _Opened(SumList(slot, {asked.name: opened.list.entries[asked.name]}), opened.removed[asked.name])
        return self._total(alone, self._seeds(alone.list))

    def check(self, asked: CheckRequest) -> Opening:
        """Each upload's mask, less noise that hides all but its size.

        An unreadable seed gives random words, which put its upload out of range even if the other holder can read
        theirs. The noise follows from this key and the seed, so asking again gives the server nothing new to average.
        """
        slot, size = asked.slot, len(asked.uploads) * asked.slot.length
        if size > 2**25 or not all(count == slot.length and 0 < sigma < 2**32 for count, sigma in slot.noise):
            raise OutsideTerms("it asks for a range check of an impossible length, or with impossible noise.")
        masks = np.zeros((len(asked.uploads), slot.length), WORD)
        for words, (name, number, sealed) in zip(masks, asked.uploads, strict=True):
            seeds = self._unsealed(slot, name, ListEntry("", sealed, number, is_link=True))
            seed = seeds[0] if seeds else secrets.token_bytes(SEED_SIZE)
            secret = hmac.digest(self._key.private_bytes_raw(), b"flead range check 1" + seed, "sha256")
            add_mask(bits := np.zeros(2 * slot.length, WORD), secret)
            add_mask(words, seed)
            words -= rounded_gaussian(bits, check_sigma(slot)).view(WORD)
        return Opening({}, masks.tobytes())

    def _record(self, slot: str) -> RecordFile[list[_Opened]]:
        """The sums that this key has opened in a slot."""
        return RecordFile(self._folder / f"{digest(slot)[:32]}.json", list[_Opened], if_damaged=_IF_DAMAGED)

    def _unsealed(self, slot: Slot, name: str, entry: ListEntry) -> list[bytes]:
        """The seeds of one sender's upload, or none if any is unreadable."""
        sealed = [(entry.sealed, entry.parts)]
        if entry.is_link:
            size = 2 * SEALED_SIZE
            if len(entry.sealed) != size * entry.count:
                return []
            sealed = [(entry.sealed[at * size :][:size], entry.parts[at : at + 1]) for at in range(entry.count)]
        context = partial(slot.context, self._study, name, is_link=entry.is_link)
        seeds = [seed for each, parts in sealed if (seed := unseal(each, self._key, context(parts)))]
        return seeds if len(seeds) == len(sealed) else []

    def _seeds(self, listed: SumList) -> dict[str, list[bytes]]:
        """Decrypt each sender's seeds. Unreadable ones are left out, so that a faulty upload costs only its sender."""
        seeds = ((name, self._unsealed(listed.slot, name, entry)) for name, entry in listed.entries.items())
        return {name: own for name, own in seeds if own}

    def _total(self, opened: _Opened, seeds: Mapping[str, list[bytes]]) -> Opening:
        words = np.zeros(opened.list.slot.length, WORD)
        for seed in chain.from_iterable(seeds.values()):
            add_mask(words, seed)
        words[: len(opened.noise)] -= np.array(opened.noise, "<i8").view(WORD)
        return Opening({name: entry.upload for name, entry in opened.list.entries.items()}, words.data.cast("B"))


def _draw_noise(slot: Slot, factor: int = 1) -> tuple[int, ...]:
    """Draw a slot's discrete Gaussian noise. Each holder adds the full amount, so one honest holder is enough."""
    rng = random.SystemRandom()
    return tuple(discrete_gaussian((factor * sigma) ** 2, rng) for count, sigma in slot.noise for _ in range(count))


@dataclass
class KeyDuties:
    """A client's dealings with key holders: it names them to its user, and opens sums if it is one of them."""

    kit: Kit
    holder: KeyHolder
    state: StateFolder
    listen: Listener
    _told: Sequence[str] = field(default=(), init=False)
    _answered: tuple[Line, str] | None = field(default=None, init=False)

    def tell_holders(self, names: Sequence[str]) -> None:
        """Tell the user who the key holders are, once a session, and warn if they differ from those last known."""
        if not names or sorted(names) == self._told:
            return
        path, self._told = self.state.holders, sorted(names)
        former = self.state.known_holders(self.kit)
        if former and former != self._told:
            self.listen(Problem(f"The key holders have changed: they were {' and '.join(former)}."))
        self.listen(KeyHolders(text := wording.key_holders(self.kit.name, self._told), tuple(self._told)))
        if former != self._told or not path.exists():
            with suppress(OSError):
                self.state.note(text)
                write_file(path, "\n".join(self._told).encode())

    def open(self, line: Line, notice: Notice) -> None:
        """Answer the opening request that `notice` names, at most once a connection. May raise `Dropped`."""
        if self._answered == (line, notice.asked):
            return
        if message := line.fetch(notice.asked, self.state.work / "lists", _LARGEST_REQUEST, self.listen):
            try:
                reply = self.holder.answer(message)
            except OutsideTerms as error:
                raise UserError(f"{wording.OUTSIDE_TERMS} {error}") from None
            sums = ", ".join(f"{purpose} of {len(each.uploads)}" for purpose, each in read_openings(reply).items())
            sending, done = f"the total of the masks for: {sums or 'nothing'}", "opened the sum with your key"
            if check := read_check(message):
                uploads = f"{counted(len(check.uploads), 'upload')} from links"
                sending, done = f"the masks of {uploads}, each under heavy noise", f"helped to check {uploads}"
            with suppress(OSError):
                self.state.note(wording.headed(notice, f"sending {sending}."))
            outcome = line.answer(notice.asked, Envelope(reply), self.listen)
            if outcome == Outcome.OPENED:
                self.listen(Delivered(wording.headed(notice, f"you have {done}.")))
            else:
                self.listen(Problem(wording.headed(notice, wording.verdict(Outcome.OPENED, outcome))))
        self._answered = line, notice.asked
