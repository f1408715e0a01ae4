"""What the server does for one person who labels from a link. Each public method gives the content of one reply."""

import base64
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from starlette.exceptions import HTTPException

from flead_common.one_visit.accounting import epsilon_after
from flead_common.one_visit.sums import SumLayout
from flead_common.page.consent import ASKED_AGAIN, link_consent
from flead_common.page.items import as_html, described, shown_form
from flead_common.protocol.messages import KEY_SIZE
from flead_common.secure.masking import SEALED_SIZE, WORD, Slot
from flead_common.secure.messages import answers_slot, ballot_slot
from flead_common.study.kit import Terms
from flead_common.study.label_noise import LabelNoise
from flead_common.tables import Item
from flead_common.texts.assignment import AssignedItem, key_of
from flead_common.texts.calls import ProgressReport
from flead_common.texts.tally import Ballot, labels_in, most_blanks
from flead_server.events import Events, Kind
from flead_server.links.senders import Basis, LinkSenders
from flead_server.membership.ledger import Ledger, store_request
from flead_server.storage.consent_form import ConsentForm
from flead_server.storage.link_records import LinkRecord, Part, SealedBallot, SignupTerms, token_hash
from flead_server.storage.spool import keys_of
from flead_server.texts.assignments import AssignmentPlan, current_plan
from flead_server.texts.checks import checks_for, read_checks
from flead_server.texts.files import all_items, lasting_key, note_report, read_guidelines, read_reports
from flead_server.texts.open_sample import wanted_ballot
from flead_server.texts.vectors import TextVectors

Reply = dict[str, Any]
Hex = Annotated[str, Field(pattern=r"^(?:[0-9a-f]{2})+$")]
Count = Annotated[int, Field(ge=0, lt=2**31)]
SMALL_BODY = 4096
"""The most bytes in a request that is not an upload."""
_FIRST_ITEMS, _LATER_ITEMS = 50, 2000
_NOT_READY = "The study is not ready yet. Please try again in a few minutes."
_FINISHED = "This study is finished, and takes no more labels. Thank you for your interest."
_STALE = "The study has changed since this upload was made."


@dataclass(frozen=True)
class Consent:
    version: str


@dataclass(frozen=True)
class Signup(Consent):
    token: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{32,64}$")]
    """Drawn by the browser, so that a retry is the same sign-up."""
    worker: Annotated[str, Field(pattern=r"^(?:[A-Za-z0-9][A-Za-z0-9_-]{0,55})?$")] | None = None


@dataclass(frozen=True)
class _MaskedPart:
    number: Count
    sealed: list[Hex]
    words: Hex
    covered: Count
    answers: Count


@dataclass(frozen=True)
class _MaskedBallot:
    id: str
    holder_keys: list[Hex]
    sealed: list[Hex]
    words: Hex


@dataclass(frozen=True)
class Upload:
    """All that a browser sends of its annotator's work. With no `part`, it says only that they have finished."""

    edition: Count
    holder_keys: list[Hex]
    labelled: Count
    part: _MaskedPart | None = None
    ballot: _MaskedBallot | None = None
    passed_checks: bool | None = None


class LinkService:
    """Not thread-safe: the caller holds `senders.lock`. A refusal is an `HTTPException`, with a text for the person."""

    def __init__(self, senders: LinkSenders, terms: Terms, events: Events) -> None:
        self._senders, self._terms, self._events = senders, terms, events
        self._folder, self._files, self._settings = senders.folder, senders.files, senders.settings
        self._vectors = TextVectors(self._files, self._settings)
        self._layout, self._own_form = SumLayout(terms.labels, terms.task), ConsentForm(self._folder)
        self._items_of = lru_cache(1)(lambda _batches, _removed: all_items(self._files))
        self._queries_of = lru_cache(1)(lambda _batches: self._vectors.queries())
        self._as_html, self._batches_read = lru_cache(1)(as_html), 0

    @property
    def largest_upload(self) -> int:
        """In bytes of JSON, with a ballot on the open sample."""
        values = self._layout.length + self._terms.open_sample * (len(self._terms.labels) + 1)
        return 2 * WORD.itemsize * values + SMALL_BODY

    @property
    def _basis(self) -> Basis:
        if self._senders.basis is None:
            raise HTTPException(503, _NOT_READY)
        return self._senders.basis

    @property
    def _plan(self) -> AssignmentPlan:
        return current_plan(self._files, self._settings)

    @property
    def _items(self) -> Sequence[Item]:
        return self._items_of(self._files.batch_count, len(self._plan.removed))

    @property
    def _is_ready(self) -> bool:
        """Whether an upload can be made, for which the texts must be read and the key holders known."""
        if (batches := self._files.batch_count) > self._batches_read and not self._vectors.progress():
            self._batches_read = batches
        return bool(self._basis.holders) and self._batches_read == batches

    def _queries(self) -> NDArray[np.int16]:
        if not self._is_ready:
            raise HTTPException(503, _NOT_READY)
        return self._queries_of(self._batches_read)

    def person(self, token: str) -> LinkRecord | None:
        """Whose token it is. A revoked one counts too, since its owner may still ask to be withdrawn."""
        senders, hashed = self._senders, token_hash(token)
        entry = senders.entry_of(hashed)
        if hashed in senders.signups:
            return senders.records[senders.signups[hashed]]
        if entry is None:
            return None
        if entry.is_invited and entry.certificates.get(hashed, 0) < time.time():
            raise HTTPException(403, "This link has expired or been replaced. Ask the operator for a new one.")
        return senders.records.get(entry.node) or LinkRecord(entry.name, entry.node)

    def is_signup_key(self, token: str) -> bool:
        return token_hash(token) in SignupTerms.read(self._folder).keys

    def _form(self, person: LinkRecord | None) -> Reply:
        own = shown_form(self._own_form.present())
        return {"own": own} | link_consent(
            self._terms,
            person.name if person else "",
            [holder.name for holder in self._basis.holders],
            is_signup=person is None or person.is_signup,
            has_checks=bool(read_checks(self._files)),
            group=self._senders.roster.groups().get(person.name, "") if person else "",
            own_form=own["version"],
        )

    def _why_closed(self, person: LinkRecord | None) -> str:
        """Why someone who has not begun is not asked to label, or ""."""
        senders, basis = self._senders, self._basis
        if person:
            assigned = self._plan.assignments.get(person.name)
            is_late = assigned is not None and assigned.edition <= basis.history.edition
            return _FINISHED * (is_late and senders.is_idle and not person.agreed_to)
        if basis.listed or not senders.needs_signups:
            return _FINISHED
        if not senders.has_room:
            return "This study has as many people as it can take. Thank you for your interest."
        return _NOT_READY * (not self._is_ready)

    def terms(self, person: LinkRecord | None) -> Reply:
        return self._form(person) | {"closed": self._why_closed(person)}

    def sign_up(self, asked: Signup) -> Reply:
        if known := self.person(asked.token):
            return self.state(known)
        if why := self._why_closed(None):
            raise HTTPException(403, why)
        senders, stem = self._senders, asked.worker or f"signup-{len(self._senders.signups) + 1}"
        invited = {name.casefold() for name in senders.roster.everyone()}
        names = (stem if copy == 1 else f"{stem}-{copy}" for copy in count(1))
        name = next(each for each in names if each.casefold() not in senders.names and each.casefold() not in invited)
        versions = self._require_current(None, asked)
        person = senders.sign_up(name, token_hash(asked.token), asked.version)
        self._events.emit(Kind.CONSENTED, annotator=name, **versions)
        return self.state(person)

    def _require_current(self, person: LinkRecord | None, asked: Consent) -> dict[str, str]:
        """The versions that are being agreed to, for the audit log."""
        if asked.version != (form := self._form(person))["version"]:
            raise HTTPException(409, "The study's terms have just changed. Reload the page, and read them again.")
        return {"form": form["version"], "study_form": form["own"]["version"]}

    def consent(self, person: LinkRecord, asked: Consent) -> Reply:
        versions = self._require_current(person, asked)
        if self._phase(person) == "consent":
            self._senders.put(person := replace(person, agreed_to=asked.version, heard_at=time.time()))
            if not person.is_signup and person.name not in read_reports(self._files):
                # From its first report on, an annotator's list of items only grows.
                note_report(self._files, person.name, ProgressReport())
            self._events.emit(Kind.CONSENTED, annotator=person.name, **versions)
        return self.state(person)

    def _phase(self, person: LinkRecord) -> str:
        if person.has_left:
            return "left"
        if not self._senders.is_admitted(person):
            return "revoked"
        return "joined" if person.agreed_to == self._form(person)["version"] else "consent"

    def _require_joined(self, person: LinkRecord) -> None:
        if (phase := self._phase(person)) == "consent" and person.agreed_to:
            raise HTTPException(403, ASKED_AGAIN)
        if phase != "joined":
            raise HTTPException(403, "You are not taking part in this study. Reload the page.")

    def _assigned(self, person: LinkRecord) -> tuple[int, Sequence[int]]:
        """The edition of the person's assignment, and its items in their order."""
        own = None if person.is_signup else self._plan.assignments.get(person.name)
        removed = set(self._plan.removed)
        return (own.edition, own.items) if own else (0, [each for each in person.items if each not in removed])

    def _next_part(self, person: LinkRecord) -> tuple[int, int]:
        """The number of the first part that the server lacks, and how many items those before it covered."""
        spent, parts = (
            self._basis.history.next_upload(person.name, self._basis.holders),
            {each.number: each for each in person.parts},
        )
        number, covered = spent.upload, spent.covered
        # Only a deleted sum's parts are sent again, and a later part may be in a sum that stands.
        while (part := parts.get(number)) and (part.waits_for(self._basis.holders) or self._is_summed(person, part)):
            number, covered = number + 1, part.covered
        return number, covered

    def _is_summed(self, person: LinkRecord, part: Part) -> bool:
        return any(person.name in each.senders for each in self._basis.history.with_part(person.name, part.number))

    def _standing(self, person: LinkRecord, part: Part) -> str:
        if self._is_summed(person, part):
            return "in_model" if person.name in self._senders.in_model else "waiting"
        if self._senders.why_left_out(person):
            return "left_out"
        if self._basis.holders and part.number >= self._next_part(person)[0]:
            return "send_again"
        return "waiting" if part.words else "deleted"

    def state(self, person: LinkRecord) -> Reply:
        terms, (edition, items) = self._terms, self._assigned(person)
        report = read_reports(self._files).get(person.name, ProgressReport())
        withdrawal = Ledger.read(self._folder).covering(person.name, person.node)
        uploads = [
            {"part": part.number, "answers": part.answers, "receipt": part.receipt, "time": part.time}
            | {"standing": self._standing(person, part)}
            for part in person.parts
        ]
        return {
            "study": terms.study,
            "name": person.name,
            "labels": terms.labels,
            "takes_several": terms.has_label_sets,
            "phase": (phase := self._phase(person)),
            "notice": ASKED_AGAIN * bool(phase == "consent" and person.agreed_to),
            "closed": self._why_closed(person),
            "edition": edition,
            "total": len(items) + len(checks_for(self._files, person.name, len(items))),
            "is_done": bool(person.parts) if person.is_signup else report.done_with == edition,
            "next_part": self._next_part(person)[0],
            "holders": [holder.name for holder in self._basis.holders],
            "completion_code": self._settings.completion_code if person.parts else None,
            "is_withdrawn": bool(withdrawal and withdrawal.is_done and person.name not in self._basis.history.answers),
            "uploads": uploads,
            "resend_epsilon": round(
                epsilon_after(max((part.sealings for part in person.parts), default=0) + 1, terms.epsilon, terms.delta),
                1,
            ),
        }

    def _listed(self, person: LinkRecord) -> list[int | tuple[Item, str]]:
        """The numbers of the person's items, with each attention check and its answer in its place."""
        listed: list[int | tuple[Item, str]] = list(self._assigned(person)[1])
        for place, item, answer in checks_for(self._files, person.name, len(listed)):
            listed.insert(place, (item, answer))
        return listed

    def items(self, person: LinkRecord, start: int) -> Reply:
        self._require_joined(person)
        listed, items, opened = self._listed(person), self._items, set(self._plan.open_items)

        def entry(each: int | tuple[Item, str]) -> Mapping[str, object]:
            item, answer = (items[each], None) if isinstance(each, int) else each
            own = described(AssignedItem(key_of(item.texts), item.texts, each in opened, None, item.extras))
            return own if answer is None else {**own, "check": labels_in(answer, self._terms.task)}

        page = map(entry, listed[start : start + (_LATER_ITEMS if start else _FIRST_ITEMS)])
        guidelines = {} if start else {"guidelines": self._as_html(read_guidelines(self._files))}
        return {"edition": self._assigned(person)[0], "total": len(listed), "items": list(page), **guidelines}

    def _ballot(self, person: LinkRecord) -> Ballot | None:
        """A sign-up has no open sample. Its totals have no noise, and anyone could make up the other two voters."""
        return None if person.is_signup else wanted_ballot(self._files, self._settings)

    def _slot(self) -> Slot:
        return answers_slot(keys_of(self._basis.holders), self._layout, self._terms)

    def instruction(self, person: LinkRecord) -> Reply:
        self._require_joined(person)
        queries, offered, items, terms = self._queries(), self._senders.offered(person), self._items, self._terms
        (number, sent_before), noise, ballot = self._next_part(person), LabelNoise.of(terms), self._ballot(person)
        return {
            "part": number,
            "sent_before": sent_before,
            "stored_seeds": {part.number: part.sealed[0] for part in person.parts},
            "holder_keys": keys_of(self._basis.holders),
            "context": self._slot().context(terms.study, person.name, range(number, number + 1), is_link=True).decode(),
            "labels": terms.labels,
            "takes_several": terms.has_label_sets,
            "keep": noise.keep if noise else 1,
            "keys": [key_of(items[each].texts)[: 2 * KEY_SIZE] for each in offered],
            "queries": base64.b64encode(queries[list(offered)].astype("<i2").tobytes()).decode(),
            "ballot": ballot
            and {
                "id": ballot.id,
                "keys": ballot.keys,
                "removed": [key for each in self._plan.removed if (key := lasting_key(items[each])) in ballot.keys],
                "most_blanks": most_blanks(len(ballot.keys), len(self._plan.assignments)),
                "context": ballot_slot(ballot.id, math.prod(ballot.shape)).context(terms.study, person.name).decode(),
            },
        }

    def _fits(self, masked: _MaskedPart | _MaskedBallot, length: int) -> bool:
        seeds = [2 * SEALED_SIZE] * len(self._basis.holders)
        return len(masked.words) == 2 * WORD.itemsize * length and list(map(len, masked.sealed)) == seeds

    def upload(self, person: LinkRecord, sent: Upload) -> Reply:
        self._require_joined(person)
        holders, part = self._basis.holders, sent.part
        if part and not any(own.sealed == part.sealed for own in person.parts):
            number, sent_before = self._next_part(person)
            if (part.number, sent.holder_keys) != (number, keys_of(holders)):
                raise HTTPException(409, _STALE)
            others = {own.number: own for own in person.parts}
            sealings = others.pop(number).sealings + 1 if number in others else 1
            least = max(sent_before, part.answers + sum(own.answers for own in others.values()))
            is_possible = part.answers and least <= part.covered <= len(self._senders.offered(person))
            if not (is_possible and holders and self._fits(part, self._layout.length)):
                raise HTTPException(400, "The upload is malformed, and was not stored. Reload the page.")
            own = Part(number, holders, part.sealed, part.words, part.covered, part.answers, time.time(), sealings)
            parts = sorted([*others.values(), own], key=lambda each: each.number)
            person = replace(person, parts=tuple(parts), heard_at=own.time)
            if person.passed_checks is None and read_checks(self._files):
                person = replace(person, passed_checks=sent.passed_checks)
            self._senders.put(person := replace(person, ballot=person.ballot or self._votes(person, sent)))
            text = f"{person.name} sent their answers from a link." * (not person.is_signup)
            self._events.emit(Kind.ANSWERED, text, annotator=person.name, outcome="update", seconds=None)
        if not person.is_signup:
            note_report(self._files, person.name, ProgressReport(sent.labelled, sent.edition))
        return self.state(person)

    def _votes(self, person: LinkRecord, sent: Upload) -> SealedBallot | None:
        asked, votes = self._ballot(person), sent.ballot
        if asked and votes and (votes.id, votes.holder_keys) == (asked.id, sent.holder_keys):
            if not self._fits(votes, math.prod(asked.shape)):
                raise HTTPException(400, "The votes on the open sample are malformed. Reload the page.")
            return SealedBallot(votes.id, self._basis.holders, votes.sealed, votes.words)
        return None

    def leave(self, person: LinkRecord) -> Reply:
        """Delete what no list has yet, and ask the operator for the withdrawal that takes out the rest."""
        if store_request(self._folder, person.name, person.node):
            text = f"{person.name} asks to be withdrawn. To take their work out of the study, use 'flead withdraw'."
            self._events.emit(Kind.LEAVE_REQUESTED, text, annotator=person.name)
        self._senders.put(person := replace(person, has_left=True))
        return self.state(person)
