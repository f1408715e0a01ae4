"""What the server does for one person who labels from a link. Each public method gives the content of one reply."""

import base64
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from operator import attrgetter
from typing import Annotated, Any

from pydantic import Field
from starlette.exceptions import HTTPException

from flead_common.one_visit.accounting import epsilon_after
from flead_common.one_visit.sums import SumLayout
from flead_common.page.consent import ASKED_AGAIN, link_consent
from flead_common.page.items import as_html, described, shown_form
from flead_common.protocol.messages import KEY_SIZE
from flead_common.secure.masking import SEALED_SIZE, WORD, Slot, upload_id
from flead_common.secure.messages import answers_slot, ballot_slot
from flead_common.study.kit import Terms
from flead_common.study.label_noise import LabelNoise
from flead_common.tables import Item
from flead_common.texts.assignment import AssignedItem, key_of
from flead_common.texts.calls import ProgressReport
from flead_common.texts.tally import Ballot, most_blanks
from flead_server.events import Events, Kind
from flead_server.links.senders import Basis, LinkSenders
from flead_server.membership.ledger import Ledger, store_request
from flead_server.storage.consent_form import ConsentForm
from flead_server.storage.link_records import FIRST_SIGNUP_NODE, LinkRecord, Part, SealedBallot, SignupTerms, token_hash
from flead_server.storage.spool import keys_of
from flead_server.texts.assignments import AssignmentPlan, AssignmentRecord, current_plan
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
_NOT_READY = "The study is not ready yet. That may take a few minutes."
_FINISHED = "This study is finished, and takes no more labels. Thank you for your interest."
NEWCOMER = LinkRecord("", FIRST_SIGNUP_NODE)
"""Whoever has the key of a sign-up address, and has not signed up yet."""


@dataclass(frozen=True)
class Page:
    start: Count = 0


@dataclass(frozen=True)
class Consent:
    version: str


@dataclass(frozen=True)
class Signup(Consent):
    token: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{32,64}$")]
    """Drawn by the browser, so that a retry is the same sign-up."""
    worker: Annotated[str, Field(pattern=r"^(?:[A-Za-z0-9][A-Za-z0-9_-]{0,55})?$")] | None = None


@dataclass(frozen=True)
class _Masked:
    sealed: list[Hex]
    words: Hex

    def has_size(self, values: int, holders: int) -> bool:
        seeds = [2 * SEALED_SIZE] * holders
        return len(self.words) == 2 * WORD.itemsize * values and list(map(len, self.sealed)) == seeds


@dataclass(frozen=True)
class _MaskedPart(_Masked):
    number: Count
    covered: Count
    answers: Count


@dataclass(frozen=True)
class _MaskedBallot(_Masked):
    id: str
    holder_keys: list[Hex]


@dataclass(frozen=True)
class Upload:
    """All that a browser sends of its annotator's work. With no `part`, it says only that they have finished."""

    edition: Count
    holder_keys: list[Hex]
    labelled: Count
    part: _MaskedPart | None = None
    ballot: _MaskedBallot | None = None
    passed_checks: bool | None = None


def _assigned(person: LinkRecord, plan: AssignmentPlan) -> AssignmentRecord:
    """The person's items in their order. A sign-up's are in their own record, with any that were removed since."""
    own = None if person.is_signup else plan.assignments.get(person.name)
    return own or AssignmentRecord(items=person.items).without(set(plan.removed))


class LinkService:
    """Not thread-safe: the caller holds `lock`. A refusal is an `HTTPException`, with a text for the person."""

    def __init__(self, senders: LinkSenders, terms: Terms, events: Events) -> None:
        self._senders, self._terms, self._events, self.lock = senders, terms, events, senders.lock
        self._folder, self._files, self._settings = senders.folder, senders.files, senders.settings
        self._vectors, self._batches_read = TextVectors(self._files, self._settings), 0
        self._layout, self._own_form = SumLayout(terms.labels, terms.task), ConsentForm(self._folder)
        self._items = lru_cache(1)(lambda _plan_edition: all_items(self._files))
        self._queries = lru_cache(1)(lambda _batches_read: self._vectors.queries())
        self._as_html, self._shown_form = lru_cache(1)(as_html), lru_cache(1)(shown_form)
        self._link_consent = lru_cache(64)(partial(link_consent, terms))
        values = self._layout.length + terms.open_sample * (len(terms.labels) + 1)
        self.largest_upload = 2 * WORD.itemsize * values + SMALL_BODY
        """In bytes of JSON, with a ballot on the open sample."""

    @property
    def _basis(self) -> Basis:
        if self._senders.basis is None:
            raise HTTPException(503, _NOT_READY)
        return self._senders.basis

    @property
    def _is_ready(self) -> bool:
        """Whether an upload can be made, for which the texts must be read and the key holders known."""
        if (batches := self._files.batch_count) > self._batches_read and not self._vectors.progress():
            self._batches_read = batches
        return bool(self._basis.holders) and self._batches_read == batches

    def person(self, token: str) -> LinkRecord | None:
        """Whose token it is. A revoked one counts too, since its owner may still ask to be withdrawn."""
        senders, hashed = self._senders, token_hash(token)
        if entry := senders.entry_of(hashed):
            if entry.is_invited and entry.certificates.get(hashed, 0) < time.time():
                raise HTTPException(403, "This link has expired or been replaced. Ask the operator for a new one.")
            return senders.records.get(entry.node) or LinkRecord(entry.name, entry.node)
        if hashed in senders.signups:
            return senders.records[senders.signups[hashed]]
        return NEWCOMER if hashed in SignupTerms.read(self._folder).keys else None

    def _form(self, person: LinkRecord, name: str = "") -> Reply:
        """The person's consent form. Every request needs its version, which does not depend on the `name` in it."""
        own, entry = self._shown_form(self._own_form.present()), self._senders.everyone.get(person.name)
        return {"own": own} | self._link_consent(
            name,
            tuple(holder.name for holder in self._basis.holders),
            is_signup=person.is_signup,
            has_checks=bool(read_checks(self._files)),
            group=entry.group if entry else "",
            own_form=own["version"],
        )

    def _why_closed(self, person: LinkRecord) -> str:
        """Why someone who has not begun is not asked to label, or ""."""
        senders, basis = self._senders, self._basis
        if person is not NEWCOMER:
            plan = current_plan(self._files, self._settings) if senders.is_idle and not person.agreed_to else None
            assigned = plan.assignments.get(person.name) if plan else None
            return _FINISHED * (assigned is not None and assigned.edition <= basis.history.edition)
        if basis.listed or not senders.needs_signups:
            return _FINISHED
        if not senders.has_room:
            return "This study has as many people as it can take. Thank you for your interest."
        if not self._is_ready:
            raise HTTPException(503, _NOT_READY)
        return ""

    def terms(self, person: LinkRecord) -> Reply:
        return self._form(person, person.name) | {"closed": self._why_closed(person)}

    def sign_up(self, newcomer: LinkRecord, asked: Signup) -> Reply:
        if known := self.person(asked.token):
            return self.state(known)
        if why := self._why_closed(newcomer):
            raise HTTPException(403, why)
        versions = self._require_current(newcomer, asked)
        person = self._senders.sign_up(asked.worker, token_hash(asked.token), asked.version)
        self._events.emit(Kind.CONSENTED, annotator=person.name, **versions)
        return self.state(person)

    def _require_current(self, person: LinkRecord, asked: Consent) -> dict[str, str]:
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
        if person.has_left or not self._senders.is_admitted(person):
            return "left" if person.has_left else "revoked"
        return "joined" if person.agreed_to == self._form(person)["version"] else "consent"

    def _require_joined(self, person: LinkRecord) -> None:
        if (phase := self._phase(person)) != "joined":
            why = ASKED_AGAIN * bool(phase == "consent" and person.agreed_to)
            raise HTTPException(403, why or "You are not taking part in this study. Reload the page.")

    def _next_part(self, person: LinkRecord) -> tuple[int, int]:
        """The number of the first part that the server lacks, and how many items those before it covered."""
        spent = self._basis.history.next_upload(person.name, self._basis.holders)
        number, covered = spent.upload, spent.covered
        for part in person.parts:
            # Only a deleted sum's parts are sent again, and a later part may be in a sum that stands.
            if part.number == number and (part.waits_for(self._basis.holders) or self._is_summed(person, part)):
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
        terms, assigned = self._terms, _assigned(person, current_plan(self._files, self._settings))
        report = read_reports(self._files).get(person.name, ProgressReport())
        withdrawal = Ledger.read(self._folder).covering(person.name, person.node)
        sealings = max((part.sealings for part in person.parts), default=0)
        return {
            "study": terms.study,
            "name": person.name,
            "labels": terms.labels,
            "takes_several": terms.label_type.takes_several,
            "phase": (phase := self._phase(person)),
            "notice": ASKED_AGAIN * bool(phase == "consent" and person.agreed_to),
            "closed": self._why_closed(person),
            "edition": assigned.edition,
            "total": len(assigned.items) + len(checks_for(self._files, person.name, len(assigned.items))),
            "is_done": bool(person.parts) if person.is_signup else assigned.is_done(report),
            "next_part": self._next_part(person)[0],
            "holders": [holder.name for holder in self._basis.holders],
            "completion_code": self._settings.completion_code if person.parts else None,
            "is_withdrawn": bool(withdrawal and withdrawal.is_done and person.name not in self._basis.history.answers),
            "resend_epsilon": round(epsilon_after(sealings + 1, terms.epsilon, terms.delta), 1),
            "uploads": [
                {
                    "part": part.number,
                    "answers": part.answers,
                    "receipt": upload_id(list(map(bytes.fromhex, part.sealed))),
                    "seed": part.sealed[0],
                    "time": part.time,
                    "standing": self._standing(person, part),
                }
                for part in person.parts
            ],
        }

    def items(self, person: LinkRecord, page: Page) -> Reply:
        """A page of the person's items, with each attention check and its answer in its place."""
        self._require_joined(person)
        plan = current_plan(self._files, self._settings)
        assigned, items, opened = _assigned(person, plan), self._items(plan.edition), set(plan.open_items)
        listed: list[int | tuple[Item, str]] = list(assigned.items)
        for place, item, answer in checks_for(self._files, person.name, len(listed)):
            listed.insert(place, (item, answer))

        def entry(each: int | tuple[Item, str]) -> Mapping[str, object]:
            item, answer = (items[each], None) if isinstance(each, int) else each
            own = described(AssignedItem(key_of(item.texts), item.texts, each in opened, None, item.extras))
            return own if answer is None else {**own, "check": self._terms.label_type.members(answer)}

        shown = map(entry, listed[page.start : page.start + (_LATER_ITEMS if page.start else _FIRST_ITEMS)])
        guidelines = {} if page.start else {"guidelines": self._as_html(read_guidelines(self._files))}
        return {"edition": assigned.edition, "total": len(listed), "items": list(shown), **guidelines}

    def _ballot(self, person: LinkRecord) -> Ballot | None:
        """A sign-up has no open sample. Its totals have no noise, and anyone could make up the other two voters."""
        return None if person.is_signup else wanted_ballot(self._files, self._settings)

    def instruction(self, person: LinkRecord) -> Reply:
        """All that the browser needs to make the person's next upload."""
        self._require_joined(person)
        # The plan comes first, so that every item in it has been read if the study is ready.
        plan, terms, keys = current_plan(self._files, self._settings), self._terms, keys_of(self._basis.holders)
        if not self._is_ready:
            raise HTTPException(503, _NOT_READY)
        offered, items = person.items if person.is_signup else plan.offered(person.name), self._items(plan.edition)
        (number, sent_before), noise, ballot = self._next_part(person), LabelNoise.of(terms), self._ballot(person)

        def context(slot: Slot, part: int = 0) -> str:
            return slot.context(terms.study, person.name, range(part, part + 1), is_link=True).decode()

        return {
            "part": number,
            "sent_before": sent_before,
            "stored_seeds": {part.number: part.sealed[0] for part in person.parts},
            "holder_keys": keys,
            "context": context(answers_slot(keys, self._layout, terms), number),
            "labels": terms.labels,
            "takes_several": terms.label_type.takes_several,
            "keep": noise.keep if noise else 1,
            "keys": [key_of(items[each].texts)[: 2 * KEY_SIZE] for each in offered],
            "queries": base64.b64encode(self._queries(self._batches_read)[offered].astype("<i2").tobytes()).decode(),
            "ballot": ballot
            and {
                "id": ballot.id,
                "keys": ballot.keys,
                "removed": [key for each in plan.removed if (key := lasting_key(items[each])) in ballot.keys],
                "most_blanks": most_blanks(len(ballot.keys), len(plan.assignments)),
                "context": context(ballot_slot(ballot.id, math.prod(ballot.shape))),
            },
        }

    def upload(self, person: LinkRecord, sent: Upload) -> Reply:
        """Store a part that is new, with any votes. A retry changes nothing."""
        self._require_joined(person)
        if sent.part and not any(own.sealed == sent.part.sealed for own in person.parts):
            parts, ballot = (
                self._parts_with(person, sent.part, sent.holder_keys),
                person.ballot or self._votes(person, sent),
            )
            # A failure stands, so that nobody can try one answer after another.
            is_judged = (
                person.passed_checks is not False and sent.passed_checks is not None and read_checks(self._files)
            )
            passed = sent.passed_checks if is_judged else person.passed_checks
            person = replace(person, parts=parts, ballot=ballot, heard_at=time.time(), passed_checks=passed)
            self._senders.put(person)
            text = f"{person.name} sent their answers from a link." * (not person.is_signup)
            self._events.emit(Kind.ANSWERED, text, annotator=person.name, outcome="update", seconds=None)
        if not person.is_signup:
            note_report(self._files, person.name, ProgressReport(sent.labelled, sent.edition))
        return self.state(person)

    def _parts_with(self, person: LinkRecord, part: _MaskedPart, holder_keys: list[str]) -> tuple[Part, ...]:
        """The person's parts in order, with this one. It replaces any of its number that went to other key holders."""
        holders, (number, sent_before) = self._basis.holders, self._next_part(person)
        if (part.number, holder_keys) != (number, keys_of(holders)):
            raise HTTPException(409, "The study has changed since this upload was made.")
        others = {own.number: own for own in person.parts}
        sealings = others.pop(number).sealings + 1 if number in others else 1
        least = max(sent_before, part.answers + sum(own.answers for own in others.values()))
        is_possible = part.answers and least <= part.covered <= len(self._senders.offered(person))
        if not (is_possible and holders and part.has_size(self._layout.length, len(holders))):
            raise HTTPException(400, "The upload is malformed, and was not stored. Reload the page.")
        new = Part(**vars(part), holders=holders, time=time.time(), sealings=sealings)
        return tuple(sorted([*others.values(), new], key=attrgetter("number")))

    def _votes(self, person: LinkRecord, sent: Upload) -> SealedBallot | None:
        asked, votes, holders = self._ballot(person), sent.ballot, self._basis.holders
        if not (asked and votes and (votes.id, votes.holder_keys) == (asked.id, sent.holder_keys)):
            return None
        if not votes.has_size(math.prod(asked.shape), len(holders)):
            raise HTTPException(400, "The votes on the open sample are malformed. Reload the page.")
        return SealedBallot(votes.id, holders=holders, sealed=votes.sealed, words=votes.words)

    def leave(self, person: LinkRecord) -> Reply:
        """Delete what no list has yet, and ask the operator for the withdrawal that takes out the rest."""
        if store_request(self._folder, person.name, person.node):
            text = f"{person.name} asks to be withdrawn. To take their work out of the study, use 'flead withdraw'."
            self._events.emit(Kind.LEAVE_REQUESTED, text, annotator=person.name)
        self._senders.put(person := replace(person, has_left=True))
        return self.state(person)
