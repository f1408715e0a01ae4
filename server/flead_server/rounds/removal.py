"""Takes a withdrawn annotator's upload out of the opened sums of a one-visit study.

The key holders open that upload alone, under more noise, and the server subtracts it. If they cannot, the sum goes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from flead_common.one_visit.accounting import WITHDRAWAL_FACTOR
from flead_common.one_visit.sums import SumLayout
from flead_common.secure.messages import RemovalRequest, answers_slot
from flead_common.study.settings import Settings
from flead_common.tables.phrases import some_of
from flead_server.events import Events
from flead_server.membership.ledger import Ledger
from flead_server.membership.roster import Roster
from flead_server.rounds.aggregation import side_request
from flead_server.storage.folder import StudyFolder
from flead_server.storage.opened_sums import OpenedSum, Removal, read_sums
from flead_server.storage.spool import keys_of
from flead_server.texts.demand import leavers
from flead_server.texts.fitting import as_noised, solver_of
from flead_server.transport.mailbox import Request


@dataclass
class Removals:
    """The removals during one round. They go one at a time, and each step is stored in its sum's file."""

    folder: StudyFolder
    settings: Settings
    layout: SumLayout
    events: Events
    is_answered: bool = field(default=False, init=False)
    """Whether a key holder has answered, so that the stored sums are no longer those that the round began with."""

    def begin(self) -> None:
        """Take leavers out of their sums as far as that needs no key holder, and prepare the next request that does.

        A withdrawal that has only just begun first ends this run, and deletes the checkpoints that rest on the sums.
        """
        if Ledger.read(self.folder).pending:
            return
        while found := next(leavers(self.folder, sums := read_sums(self.folder)), None):
            opened, name = found
            nodes = {holder: each.node for holder, each in Roster(self.folder.roster).with_kits().items()}
            if why := opened.why_lost(self._leaving(opened), nodes, self.settings.fewest_in_a_sum):
                self._delete(opened, why)
            elif not opened.holders:
                self._subtract(opened, Removal(name, []))
            else:
                if not opened.removal:
                    noised = [as_noised(each, each.senders.values()) for each in sums if each.senders]
                    own = as_noised(opened, [opened.senders[name]])
                    leanings = solver_of(self.folder, self.settings).leanings(noised, own)
                    replace(opened, removal=Removal(name, leanings.tolist())).write(self.folder)
                return

    def requests(self, opened: OpenedSum, holders: Iterable[str]) -> Mapping[str, Request]:
        """What each of `holders` is asked, for the removal that is under way in the sum `opened`."""
        assert opened.removal
        name, slot = opened.removal.name, answers_slot(keys_of(opened.holders), self.layout, self.settings)
        asked = RemovalRequest(slot.name, name, opened.spent[name].upload, opened.removal.leanings)
        group = f"sum{opened.number}-removal{opened.senders[name].node}"
        return {
            holder: side_request(group, asked, slot.length, partial(self._take, opened.number, holder))
            for holder in holders
        }

    def _take(self, number: int, holder: str, mask: bytes | None) -> None:
        """Store a holder's mask for a withdrawn upload. `mask` is None if they have lost that sum's key or record."""
        opened, self.is_answered = next(each for each in read_sums(self.folder) if each.number == number), True
        if opened.removal and mask is None:
            self._delete(opened, f"{holder} no longer has its key, so no upload can be taken out of it")
        elif opened.removal and mask is not None:
            removal = replace(opened.removal, masks={**opened.removal.masks, holder: mask.hex()})
            if len(removal.masks) == len(opened.holders):
                self._subtract(opened, removal)
            else:
                replace(opened, removal=removal).write(self.folder)

    def _leaving(self, opened: OpenedSum) -> set[str]:
        return {name for _, name in leavers(self.folder, [opened])}

    def _subtract(self, opened: OpenedSum, removal: Removal) -> None:
        """Take a leaver's upload, less the holders' answers, off the total. Their noise stays behind."""
        name, masks = removal.name, removal.masks.values()
        words = [np.frombuffer(bytes.fromhex(each), "<i8") for each in (opened.senders[name].words, *masks)]
        total = np.array(opened.total, np.int64) - words[0] + np.sum(words[1:], axis=0, dtype=np.int64)
        sigma = WITHDRAWAL_FACTOR * self.layout.sigma(self.settings.epsilon, self.settings.delta)
        replace(
            opened,
            senders={other: own for other, own in opened.senders.items() if other != name},
            total=total.tolist(),
            variance=opened.variance + len(masks) * sigma**2,
            leanings=[*opened.leanings, *removal.leanings * len(masks)],
            removal=None,
        ).write(self.folder)

    def _delete(self, opened: OpenedSum, why: str) -> None:
        others = sorted(opened.senders.keys() - self._leaving(opened))
        replace(opened, senders={}, total=[], leanings=[], removal=None).write(self.folder)
        if others:
            self.events.warn(
                f"A withdrawal has deleted a whole sum, because {why}. The labels of {some_of(others)} in it can be "
                "sent again only to other key holders, which adds to their epsilon."
            )
