"""Making a sum for a list of annotators, and finding it again after a restart."""

import secrets
import time
from collections.abc import Collection, Sized
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Protocol

from flead_common.protocol.messages import Instruction
from flead_common.secure.fixed_point import Reals
from flead_common.seeds import digest
from flead_server.membership.mask_keys import MaskKeys, Registration
from flead_server.rounds.anytime.masked_sum import MaskedSum, SumPlan
from flead_server.rounds.gathering import Gathering
from flead_server.rounds.sum_log import SumLog
from flead_server.storage import stored
from flead_server.storage.disk_full import retry_while_disk_is_full
from flead_server.storage.spool import OpenRound


class OpenVotes(Protocol):
    """The votes on an open sample, which travel in a sum beside the updates."""

    def wanted(self) -> tuple[str, int] | None:
        """The ballot's id and length, until its totals are known."""

    def receive(self, tally: str, total: Reals, members: Sized) -> None: ...


@dataclass
class Lister:
    gathering: Gathering
    keys: MaskKeys
    log: SumLog
    tallies: OpenVotes | None

    def registered(self) -> dict[str, Registration]:
        return self.keys.registered(self.gathering.roster.invited())

    def _file(self, group: str) -> Path:
        return self.gathering.outbox.spool.path / f"{group}-plan.json"

    def _rules(self, asked: Instruction) -> str:
        settings = self.gathering.policy.settings
        return digest(asked.recipe.resolved(), settings.weighting, settings.max_update_norm)

    def resume(self, asked: Instruction, opened: OpenRound | None) -> MaskedSum | None:
        try:
            plan = stored.read(self._file(opened.group), SumPlan) if opened else None
        except stored.Damaged:
            return None
        return MaskedSum(self.gathering, self.log, asked, plan) if plan and plan.rules == self._rules(asked) else None

    def begin(self, asked: Instruction, names: Collection[str]) -> tuple[OpenRound, MaskedSum]:
        """Its deadline counts from now."""
        gathering, registered = self.gathering, self.registered()
        summing = self.log.summing(asked, gathering.policy.settings, secrets.token_hex(8))
        members = {name: (own.node, own.key) for name, own in sorted(registered.items()) if name in names}
        ballot = (self.tallies.wanted() if self.tallies else None) or ("", 0)
        plan = SumPlan(summing, self._rules(asked), members, asked.checkpoint not in self.log.scored, *ballot)
        group = replace(asked, secure=summing).group

        def write() -> None:
            self.log.note(summing.attempt, may_be_opened=False, number=None, checkpoint=None)
            stored.store(self._file(group), asdict(plan))

        gathering.outbox.spool.clear()
        retry_while_disk_is_full(write, gathering.events)
        opened = gathering.save(OpenRound(group, time.time(), tuple(members)))
        return opened, MaskedSum(gathering, self.log, asked, plan)

    def replaced(self, current: MaskedSum) -> set[str]:
        """Members who now have another key. It does no harm if they were done with the old one."""
        now, then = self.registered(), current.plan.members
        return {name for name, (_, key) in then.items() if name in now and now[name].key != key}

    def is_broken(self, current: MaskedSum) -> bool:
        now, then = self.registered(), current.plan.members
        is_revoked = any(name not in now or now[name].node != node for name, (node, _) in then.items())
        return is_revoked or bool(self.replaced(current) - current.done) or current.is_declined
