"""One round, from its opening to a complete sum, through as many lists as that takes."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial

from flwr.app import Message

from flead_common.protocol.messages import Answer, Instruction
from flead_common.protocol.words import Outcome
from flead_common.secure.uploads import RollCall
from flead_server.events import Kind
from flead_server.rounds.anytime.listing import Lister
from flead_server.rounds.anytime.lists import Names, Roll, next_list
from flead_server.rounds.anytime.masked_sum import MaskedSum
from flead_server.rounds.collection import some_of
from flead_server.rounds.exchange import Exchange
from flead_server.storage.disk_full import retry_while_disk_is_full
from flead_server.storage.spool import OpenRound

WORTH_STAYING_FOR = 600.0
"""A client that came for one visit stays for a deadline as near as this, if enough others are there to sum again."""
_SEED_WITHIN = 600.0
"""Past the deadline, a sum that lacks only the seeds of members who are connected waits so long for them."""
_MOST_RETURNS = 1
"""In one round. One whose training keeps failing would otherwise be listed and dropped without end."""


def _screen_roll_call(reply: Message) -> Outcome:
    outcome = Answer.read(reply).outcome
    return Outcome.MALFORMED if outcome.is_final and outcome != Outcome.READY else outcome


class RoundInProgress:
    def __init__(self, lister: Lister, asked: Instruction, opened: OpenRound) -> None:
        self._lister, self._gathering, self._asked, self.opened = lister, lister.gathering, asked, opened
        self._sum = lister.resume(asked, opened)
        self.everyone_asked = set(opened.members)
        self._drops: Counter[str] = Counter()
        self._returning: set[str] = set()
        self._roll_call = self._new_roll_call()
        self._order: tuple[Mapping[str, int], Names, list[str]] = ({}, frozenset(), [])

    def _new_roll_call(self) -> Exchange:
        call, group = RollCall(self._asked.recipe.min_labels), f"{self.opened.group}-roll"
        return Exchange(
            self._gathering.outbox, lambda nodes: [call.message(each, group) for each in nodes], _screen_roll_call
        )

    def look(self, last_registration: float) -> MaskedSum | None:
        """The sum, once it is complete."""
        gathering, number, looked_at = self._gathering, self._asked.round, time.monotonic()
        roll = self._take_the_roll()
        if not gathering.why_held():
            if self._sum and self._sum.is_complete and not roll.is_broken:
                self._hold_everyone()
                self._roll_call.close()
                self._sum.close()
                return self._sum
            if (names := next_list(roll)) is not None and not self._awaits_only_seeds(roll):
                self._relist(roll, names)
                roll = self._take_the_roll()
        is_gathering = roll.awaits_keys and time.monotonic() - last_registration < gathering.policy.settings.secure_wait
        stay = (roll.listed or roll.sample) if is_gathering or self._is_worth_staying(roll) else frozenset()
        outlook = gathering.outlook(number, self.opened)
        members, unasked = roll.listed or None, roll.uploaded - roll.done
        gathering.show(replace(outlook, members=members, done=roll.done, stay=stay | unasked, looked_at=looked_at))
        if not gathering.is_held(number):
            gathering.tell_who_is_awaited(number, self._reasons(roll), len(roll.done), roll.quorum)
        return None

    def _sample(self, invited: Mapping[str, int]) -> tuple[Names, list[str]]:
        """It follows the roster, since someone who is invited before the first upload is in time for the round."""
        if invited != self._order[0]:
            policy, number = self._gathering.policy, self._asked.round
            sample = frozenset(policy.members(invited, number))
            order = policy.sampling.reserves(invited, policy.settings, number)
            self._order = invited, sample, [name for name in order if name not in sample]
        return self._order[1:]

    def _take_the_roll(self) -> Roll:
        gathering, policy, current, invited = (
            self._gathering,
            self._gathering.policy,
            self._sum,
            self._gathering.invited(),
        )
        if current:
            current.look()
        (sample, reserves), listed = self._sample(invited), frozenset(current.plan.members if current else ())
        ready = self._call_the_roll(invited, listed, sample)
        registered = self._lister.registered()
        excuses = current.excuses if current else {}
        return Roll(
            sample,
            reserves,
            policy.quorum(invited),
            present=frozenset(name for name, own in registered.items() if own.absent_since is None),
            online=gathering.stage.online,
            listed=listed,
            uploaded=current.uploaded if current else frozenset(),
            done=current.done if current else frozenset(),
            unable=frozenset(name for name, why in excuses.items() if why not in (Outcome.LABELLING, Outcome.DECLINED)),
            ready=ready,
            returning=frozenset(self._returning),
            awaits_keys=self._lister.log.is_empty and not sample <= registered.keys(),
            is_broken=bool(current and self._lister.is_broken(current)),
            has_deadline=policy.settings.deadline is not None,
            is_overdue=policy.is_overdue(self.opened.opened_at, time.time()),
            is_last=self._asked.round == policy.settings.rounds,
        )

    def _call_the_roll(self, invited: Mapping[str, int], listed: Names, sample: Names) -> Names:
        """Ask those who went missing, or came after the list was made, whether they have an update. Returns who has."""
        registered, number = self._lister.registered(), self._asked.round
        absent = {name: own.absent_since for name, own in registered.items() if own.absent_since is not None}
        self._returning |= absent.keys()
        called = (self._returning | (sample if listed else set())).intersection(registered, invited) - listed
        called -= {name for name, drops in self._drops.items() if listed and drops > _MOST_RETURNS}
        if self._roll_call.include({name: invited[name] for name in sorted(called)}):
            self._gathering.stage.announce()
        self._roll_call.read()
        words = {name: answer.outcome for name, answer in self._roll_call.answers.items()}
        ready = frozenset(name for name, word in words.items() if word == Outcome.READY)
        # One who was still labelling at this round's deadline is not waited for again.
        at_work = {name for name, word in words.items() if word == Outcome.LABELLING and absent.get(name) != number}
        self._set_absent((ready | at_work).intersection(absent), None)
        self._set_absent(words.keys() - ready - at_work - absent.keys(), number)
        return ready

    def _set_absent(self, names: Collection[str], since: int | None) -> None:
        if names:
            retry_while_disk_is_full(partial(self._lister.keys.set_absent, names, since), self._gathering.events)

    def _awaits_only_seeds(self, roll: Roll) -> bool:
        """They may be on their way, and would open the sum after it was abandoned."""
        is_recent = not self._gathering.policy.is_overdue(self.opened.opened_at, time.time() - _SEED_WITHIN)
        is_full = bool(roll.listed) and roll.uploaded == roll.listed and not (roll.is_broken or roll.unable)
        return is_full and roll.awaited <= roll.online and is_recent

    def _hold_everyone(self) -> None:
        """So that no client takes the moment in which nothing is asked of it for the end of its visit."""
        self._gathering.outbox.outlook = replace(self._gathering.outbox.outlook, looked_at=-1.0)

    def _relist(self, roll: Roll, names: Names) -> None:
        gathering, number = self._gathering, self._asked.round
        self._hold_everyone()
        self._roll_call.close()
        why = self._why(roll, names) if self._sum and roll.uploaded else ""
        if self._sum:
            self._sum.abandon(self._lister.replaced(self._sum))
            dropped = (roll.listed - names - roll.done if names and roll.is_overdue else frozenset()) | roll.unable
            self._set_absent(dropped, number)
            self._drops.update(dropped)
        if names:
            self.opened, self._sum = self._lister.begin(self._asked, names)
        else:
            gathering.outbox.spool.clear()
            group = f"{self._asked.group}_{time.time_ns()}"
            self.opened, self._sum = gathering.save(OpenRound(group, time.time(), tuple(sorted(roll.sample)))), None
        if why:
            senders = some_of(sorted(roll.uploaded & names))
            again = f"{senders} must connect again to send once more" if senders else "It waits for enough annotators"
            gathering.events.warn(f"Round {number} starts a new sum, because {why}. {again}.")
        if names:
            self._announce_list(names, roll.sample)
        self._roll_call = self._new_roll_call()
        gathering.stage.announce()

    def _why(self, roll: Roll, names: Names) -> str:
        assert self._sum
        if replaced := self._lister.replaced(self._sum) - roll.done:
            return f"{some_of(sorted(replaced))} came with a new key, from another computer or a new state folder"
        if roll.is_broken:
            return "a member is revoked, or cannot add to the old one"
        if missing := roll.listed - names:
            return f"it has no update from {some_of(sorted(missing))}"
        return f"{some_of(sorted(names - roll.listed))} joined in the last round"

    def _announce_list(self, names: Names, sample: Names) -> None:
        number, events, joined = self._asked.round, self._gathering.events, sorted(names - self.everyone_asked)
        if joined:
            self.everyone_asked |= names
            facts = {"members": sorted(self.everyone_asked), "joined": sorted(sample.intersection(joined))}
            events.emit(Kind.ROUND_OPENED, f"Round {number} now includes {some_of(joined)}.", round=number, **facts)
        text = f"Round {number}: summing securely over {some_of(sorted(names))}, who may each come at any time."
        events.emit(
            Kind.WAITING,
            text,
            round=number,
            awaited=sorted(names),
            updates=0,
            quorum=self._gathering.policy.quorum(self._order[0]),
        )

    def _is_worth_staying(self, roll: Roll) -> bool:
        """Clients that were started side by side see the round through, also if it takes them a second upload."""
        policy, excuses = self._gathering.policy, self._sum.excuses if self._sum else {}
        if self._gathering.why_held() or len(roll.online & (roll.listed or roll.present) - roll.unable) < roll.quorum:
            return False
        are_at_work = bool(roll.listed) and roll.awaited <= roll.online - excuses.keys()
        return are_at_work or policy.is_overdue(self.opened.opened_at, time.time() + WORTH_STAYING_FOR)

    def _reasons(self, roll: Roll) -> dict[str, str]:
        if self._sum:
            excuses = {name: outcome.meaning for name, outcome in self._sum.excuses.items()}
            return _presence(roll.listed - roll.done, roll.online) | excuses
        registered = self._lister.registered()
        missing = sorted(roll.sample - roll.present)
        return {name: "gave no update last time" if name in registered else "has yet to register" for name in missing}


def _presence(names: Iterable[str], online: Collection[str]) -> dict[str, str]:
    return {name: "working" if name in online else "offline" for name in sorted(names)}
