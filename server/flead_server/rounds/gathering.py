"""A round over the network: opening it, following its answers by the policy, and telling everyone how it stands."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from flead_common.protocol.messages import Answer, Instruction
from flead_common.protocol.words import Outcome, State
from flead_common.study.schema import spell_duration
from flead_server.coordination.policy import RoundPolicy
from flead_server.events import Events, Kind
from flead_server.membership.roster import Roster
from flead_server.rounds.collection import some_of
from flead_server.rounds.exchange import Exchange
from flead_server.rounds.screening import screen_for
from flead_server.stage import Stage
from flead_server.storage.disk_full import retry_while_disk_is_full
from flead_server.storage.spool import OpenRound
from flead_server.transport.outbox import Outbox
from flead_server.transport.outlook import Outlook

FINAL_WAIT_WHILE_CONNECTED = 600.0
_QUICKEST_ANSWER = 0.001
_LONGEST_REST = 1.0
_QUIET_BEFORE_TELLING = 5.0

Obstacle = Callable[[Mapping[str, Answer]], Mapping[str, str]]
"""Given the final answers of a round that has enough of them: who still holds it up, and why."""


@dataclass
class Gathering:
    policy: RoundPolicy
    outbox: Outbox
    roster: Roster
    stage: Stage
    events: Events
    why_held: Callable[[], str]
    """Empty unless no round may open or close."""
    _quiet: tuple[object, float, bool] = field(default=(None, 0.0, False), init=False)
    """How the round stood, since when, and whether the operator has been told."""

    def invited(self) -> dict[str, int]:
        return {name: entry.node for name, entry in self.roster.invited().items()}

    def open(self, asked: Instruction, not_before: float) -> OpenRound:
        """The round as the spool has it, or else a new one, once it may open."""
        if opened := self.outbox.spool.open_round(asked.group):
            return opened
        opens_at = self.policy.opens_at(asked.round, not_before)
        members = self.policy.members(self.outbox.waiter.until(lambda: self._may_open(asked, opens_at)), asked.round)
        self.outbox.spool.clear(but=asked.group)
        opened = self.save(OpenRound(asked.group, time.time(), tuple(members)))
        text = f"Round {asked.round} of {self.policy.settings.rounds} is open for {some_of(members)}."
        self.events.emit(Kind.ROUND_OPENED, text, round=asked.round, members=members)
        return opened

    def _may_open(self, asked: Instruction, opens_at: float) -> dict[str, int] | None:
        invited, needed = self.invited(), self.policy.settings.needed_to_open
        if text := self.why_held():
            state = State.PAUSED
        elif len(invited) < needed:
            state = State.WAITING_FOR_ANNOTATORS
            text = f"Round {asked.round} opens once {needed} annotators are invited. Use 'flead invite'."
        elif (wait := opens_at - time.time()) > 0:
            state, text = State.BETWEEN_ROUNDS, f"Round {asked.round} opens in {spell_duration(wait)}."
        else:
            return invited
        self.show(Outlook(asked.round - 1, opens_at))
        self.stage.enter(state, asked.round - 1, text)
        return None

    def save(self, opened: OpenRound) -> OpenRound:
        retry_while_disk_is_full(lambda: self.outbox.spool.save_round(opened), self.events)
        return opened

    def show(self, outlook: Outlook) -> None:
        former, self.outbox.outlook = self.outbox.outlook, outlook
        if former != outlook or self.outbox.stirred_at > former.looked_at:
            self.stage.announce()

    def outlook(self, number: int, opened: OpenRound) -> Outlook:
        is_last_call = self.policy.is_last_call(opened.opened_at, time.time())
        return Outlook(number - 1, self.policy.due(opened.opened_at), is_last_call, frozenset(opened.members))

    def is_held(self, number: int) -> bool:
        """Whether the study is paused. Either way, the stage says so."""
        why = self.why_held()
        self.stage.enter(State.PAUSED if why else State.TRAINING, number - 1, why)
        return bool(why)

    def gather(
        self, asked: Instruction, not_before: float, obstacle: Obstacle = lambda _: {}
    ) -> tuple[dict[str, Answer], float]:
        """The round's final answers, and when it opened. Waits for as long as it takes."""
        opened = self.open(asked, not_before)
        exchange = Exchange(self.outbox, asked.messages, screen_for(asked, self.policy.settings))

        def may_close() -> bool:
            nonlocal opened
            opened = self._follow(exchange, opened, asked.round, invited := self.invited())
            done = frozenset(() if asked.secure else opened.members)
            self.show(replace(self.outlook(asked.round, opened), done=done))
            if self.is_held(asked.round):
                return False
            settled, awaited = exchange.settled, exchange.awaited
            if self.policy.may_close(invited, len(settled), len(awaited), opened.opened_at, time.time()):
                if not (holding_up := obstacle(settled)):
                    return True
            else:
                holding_up = self.reasons(exchange, len(settled) < self.policy.quorum(invited))
            self.tell_who_is_awaited(asked.round, holding_up, len(settled), self.policy.quorum(invited))
            return False

        self.outbox.waiter.until(may_close)
        answers = exchange.close()
        self.warn_of_a_minority(asked.round, answers, opened.members)
        return answers, opened.opened_at

    def _follow(self, exchange: Exchange, opened: OpenRound, number: int, invited: Mapping[str, int]) -> OpenRound:
        """Take in new answers and revocations. If the quorum is out of the members' reach, others are asked too."""
        if exchange.include({name: invited[name] for name in opened.members if name in invited}):
            self.stage.announce()
        exchange.read()
        expected = len(exchange.awaited) + len(exchange.settled)
        if added := self.policy.reserves(invited, number, opened.members, expected):
            opened = self.save(replace(opened, members=(*opened.members, *added)))
            text = f"Round {number} now includes {some_of(added)}, so that it can reach its quorum."
            self.events.emit(Kind.ROUND_OPENED, text, round=number, members=list(opened.members))
        return opened

    def reasons(self, exchange: Exchange, with_the_unable: bool) -> dict[str, str]:
        """Who has yet to give a final answer, and why."""
        online = self.stage.online
        reasons = {name: "working" if name in online else "offline" for name in exchange.awaited}
        for name, answer in exchange.answers.items():
            if answer.outcome == Outcome.LABELLING or (with_the_unable and not answer.outcome.is_final):
                reasons[name] = answer.outcome.meaning
        return reasons

    def tell_who_is_awaited(self, number: int, awaited: Mapping[str, str], updates: int, quorum: int) -> None:
        """Once a round has stood still for a moment. Call it at each look."""
        former, since, is_told = self._quiet
        if (now := (number, len(awaited), updates)) != former:
            self._quiet = now, time.monotonic(), False
        elif not is_told and time.monotonic() - since > _QUIET_BEFORE_TELLING:
            self._quiet = now, since, True
            whom = some_of([f"{name} ({why})" for name, why in awaited.items()]) or "more annotators to be invited"
            text = f"Round {number} is waiting for {whom}. Updates so far: {updates}; quorum: {quorum}."
            self.events.emit(Kind.WAITING, text, round=number, awaited=list(awaited), updates=updates, quorum=quorum)
        # A look costs a pass over all the members, so a crowd's answers are taken in several at a time.
        time.sleep(min(_LONGEST_REST, _QUICKEST_ANSWER * max(0, len(awaited) - 1)))

    def warn_of_a_minority(self, number: int, answered: Collection[str], asked: Sequence[str]) -> None:
        if caution := self.policy.caution(number, len(answered), len(self.invited().keys() & asked)):
            self.events.warn(caution)

    def gather_final(self, asked: Instruction) -> dict[str, Answer]:
        members = self.policy.scorers(self.invited(), asked.round)
        self.outbox.spool.clear(but=asked.group)
        exchange, began = Exchange(self.outbox, asked.messages, screen_for(asked, self.policy.settings)), time.time()

        def is_over() -> bool:
            invited = self.invited()
            # Before the state is announced, since a client that is asked nothing in this state leaves.
            exchange.include({name: invited[name] for name in members if name in invited})
            exchange.read()
            return self.has_waited_for_scores(asked.round, exchange.awaited, began)

        self.outbox.waiter.until(is_over)
        return exchange.close()

    def has_waited_for_scores(self, number: int, awaited: Collection[str], began: float) -> bool:
        """The last exchange waits briefly for those who are offline, and longer for those who are at work."""
        brief, at_work = self.policy.settings.final_wait, self.stage.online.intersection(awaited)
        end = began + (max(brief, FINAL_WAIT_WHILE_CONNECTED) if at_work else brief)
        self.stage.await_scores(awaited, end)
        text = f"Scoring the final model. Annotators who are offline have {spell_duration(brief)} to connect."
        self.stage.enter(State.SCORING, number, text)
        return not awaited or time.time() >= end
