"""Where each annotator stands in the open round, by the answers in the spool."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from flead_common.protocol.words import Outcome, message_id
from flead_common.study.settings import Settings
from flead_server.membership.mask_keys import MaskKeys, Registration
from flead_server.membership.roster import RosterEntry
from flead_server.storage.folder import StudyFolder
from flead_server.storage.spool import OpenRound, Spool


class Standing(StrEnum):
    """In the order in which an operator wants to see them."""

    STUCK = "stuck"
    """They have answered, but with nothing that counts."""
    ABSENT = "absent"
    WORKING = "working"
    LABELLING = "labelling"
    EARLY = "early"
    """They have registered, and no sum lists them yet."""
    READY = "ready"
    """They have trained, and their update stays with them until the secure sum."""
    DONE = "done"
    IDLE = "idle"


class SumStep(StrEnum):
    """How far a round of `secure_sum: anytime` has come."""

    REGISTERING = "registering"
    """There is no sum until enough annotators have registered a key."""
    UPLOADING = "uploading"
    """The sum has its list, and opens only when all of them have sent."""


class PartInRound(NamedTuple):
    answer: Outcome | None
    standing: Standing | None
    """None if the round waits to hear from them."""


def _by_answer(answer: Outcome | None, *, is_asked: bool) -> PartInRound:
    if answer and answer.is_final:
        return PartInRound(answer, Standing.READY if answer == Outcome.READY else Standing.DONE)
    if answer:
        return PartInRound(answer, Standing.LABELLING if answer == Outcome.LABELLING else Standing.STUCK)
    return PartInRound(None, None if is_asked else Standing.IDLE)


@dataclass(frozen=True)
class Answers:
    group: str
    outcomes: Mapping[str, Outcome]
    step: SumStep | None
    registered: Mapping[str, Registration]

    @classmethod
    def read(
        cls, folder: StudyFolder, settings: Settings, invited: Mapping[str, RosterEntry], opened: OpenRound | None
    ) -> "Answers":
        spool = Spool(folder.spool)
        if not (opened and settings.privacy == "secure" and settings.secure_sum == "anytime"):
            return cls(opened.group if opened else "", spool.outcomes(), None, {})
        step = SumStep.UPLOADING if (spool.path / f"{opened.group}-plan.json").exists() else SumStep.REGISTERING
        return cls(opened.group, spool.outcomes(), step, MaskKeys.read(folder).registered(invited))

    def part(self, annotator: RosterEntry, *, is_asked: bool) -> PartInRound:
        def answer(exchange: str = "") -> Outcome | None:
            return self.outcomes.get(message_id(self.group + exchange, annotator.node))

        if self.step is None:
            return _by_answer(answer(), is_asked=is_asked)
        if self.step == SumStep.UPLOADING and is_asked:
            # An upload counts once its sender has given up the seeds of their own masks.
            if answer() == Outcome.MASKED and answer("-seed") != Outcome.STEP:
                return (
                    _by_answer(answer("-seed"), is_asked=True) if answer("-seed") else PartInRound(Outcome.MASKED, None)
                )
            return _by_answer(answer(), is_asked=True)
        own = self.registered.get(annotator.name)
        if answer("-roll") == Outcome.READY or (is_asked and own and own.absent_since is None):
            return PartInRound(None, Standing.EARLY)
        return _by_answer(answer("-roll"), is_asked=True) if is_asked else PartInRound(answer("-roll"), Standing.IDLE)
