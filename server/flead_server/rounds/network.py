"""The transport of a running server. It takes the connections' events off one queue, and keeps the round in the spool.

All of it runs on the coordinator's thread.
"""

import queue
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from flwr.app import Message

from flead_common.protocol.codes import Outcome, State, message_id
from flead_common.protocol.envelope import moved
from flead_common.protocol.frames import Notice
from flead_common.seeds import digest
from flead_server.coordination.policy import RoundPolicy
from flead_server.coordination.state import Conditions, Phase, RoundState
from flead_server.coordination.transitions import Answered, with_answers, with_conditions
from flead_server.events import Events, Kind
from flead_server.membership.administration import set_paused
from flead_server.membership.holders import KeyRing
from flead_server.membership.roster import Roster, RosterEntry
from flead_server.rounds.aggregation import OpenVotes, PlainAggregation, SecureAggregation
from flead_server.rounds.board import RoundBoard
from flead_server.rounds.coordinator import Collected, RoundPlan
from flead_server.storage.disk_full import retry_while_disk_is_full
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.spool import Holder, OpenRound, Spool, count_fixed_list, read_runs
from flead_server.transport.mailbox import Delivery, Mailbox, Presence, Request

POLL_INTERVAL = 0.2
"""Seconds between polls of the roster, the pause file and the clock. An event wakes the loop at once."""
_AFTER_AN_OUTAGE = 86400.0
_MOST_FAULTS = 3
"""The faulty runs of a round after which the study pauses.

Each run opens another sum of the same annotators, and many would let their secret randomness be averaged away.
"""
_TOO_MANY_FAULTS = "A client keeps spoiling the round's sum, so the study is paused. Revoke it, and use 'flead resume'."


@dataclass(frozen=True)
class ServerHooks:
    """What the transport asks of the rest of the server."""

    check: Callable[[], None]
    """Called at every poll. It may raise to end the rounds."""
    why_paused: Callable[[], str]
    """Why no round may open or close. Usually empty."""
    has_labels: Callable[[], bool] = lambda: False
    """Whether any annotator has reported a label."""
    votes: OpenVotes | None = None
    clock: Callable[[], float] = time.time


class NetworkTransport:
    """A `Transport` over the `mailbox` that the listener's connections share."""

    def __init__(self, folder: StudyFolder, policy: RoundPolicy, events: Events, hooks: ServerHooks) -> None:
        self._folder, self._policy, self._events, self._hooks = folder, policy, events, hooks
        self._settings, self._spool, self._roster = policy.settings, Spool(folder.spool), Roster(folder.roster)
        self._notice = Notice(
            State.STARTING,
            0,
            policy.settings.rounds,
            training_config=digest(policy.settings.resolved())[:16],
            one_visit=policy.settings.one_visit,
        )
        self._board = self._shown = RoundBoard(self._notice)
        """`_shown` is the board that the connections read. `_board` also has the answers that have come since."""
        self.mailbox = Mailbox(self._board, folder.spool)
        self.keys = self._stored_keys = KeyRing.read(folder)
        self._started_at = hooks.clock()
        self._online: Counter[str] = Counter()
        self._arrived: set[str] = set()
        self._verdicts: list[tuple[Future[Outcome | None], Outcome | None]] = []
        """Results for waiting connections, held back until the board reflects their events."""
        self._everyone: Mapping[str, RosterEntry] | None = None

    def begin(self, plan: RoundPlan) -> RoundState:
        self._plan, asked, record = plan, plan.asked, plan.record
        self._contributors = record.contributors()
        self._saved = saved = self._spool.open_round(asked.group)
        run = 0 if asked.is_final or asked.visit else read_runs(self._folder).get(asked.round, 0)
        opened = saved or OpenRound(asked.group, run=run)
        if saved and asked.is_final:
            # Clients need a moment to notice that the server is back.
            opened = replace(saved, opened_at=self._hooks.clock())
        phase = Phase.PENDING if saved is None else Phase.OPENING if saved.listed else Phase.COLLECTING
        not_before = 0.0 if asked.is_final or saved else self._policy.opens_at(asked.round, record.time)
        self._read_roster()
        conditions = Conditions(self._hooks.clock(), self._invited)
        state = RoundState(self._policy, asked.round, opened, conditions, asked.is_final, phase, not_before)
        self._begin_attempt(state)
        asked_of = partial(self._attempt.instruction, state=state)
        state = self._with_spooled(state, asked_of, {**self._invited, **opened.listed})
        state = self._with_present(state)
        if opened.listed and state.uploads.keys() >= opened.listed.keys():
            holders = {each.name: each.node for each in opened.holders}
            state = self._with_spooled(state, self._attempt.holder_requests(state).__getitem__, holders)
        return state

    def _begin_attempt(self, state: RoundState) -> None:
        self._attempt = (
            SecureAggregation(self._plan, state, self._hooks.votes, self._events)
            if state.is_secure
            else PlainAggregation(self._plan, self._settings)
        )

    def _with_spooled(self, state: RoundState, asked: Callable[[str], Request], nodes: Mapping[str, int]) -> RoundState:
        """Replay into `state` the spooled answers that arrived before the server last stopped."""
        spooled = self._spool.outcomes()
        for name, node in nodes.items() if spooled else ():
            if outcome := spooled.get(key := message_id(asked(name).group, node)):
                path = self._spool.file(key, outcome)
                verdict, reply = asked(name).judge(node, path, check=True) if outcome.is_accepted else (outcome, None)
                if verdict != outcome:
                    path.unlink()
                else:
                    state = self._with_answer(state, name, outcome, reply)
        return state

    def _with_answer(self, state: RoundState, name: str, outcome: Outcome, reply: Message | None) -> RoundState:
        if reply:
            return self._attempt.with_reply(state, name, outcome, reply)
        return with_answers(state, [Answered(name, outcome)])

    def publish(self, state: RoundState) -> None:
        if state.group != self._attempt.asked.group:
            if state.faults >= _MOST_FAULTS and self._board.state and state.faults > self._board.state.faults:
                set_paused(self._folder, True)
                self._events.warn(_TOO_MANY_FAULTS)
            self._begin_attempt(state)
        if state.round != self._saved and state.round.opened_at:
            retry_while_disk_is_full(partial(self._save, state), self._events)
        due = state.not_before if state.phase == Phase.PENDING else None if state.is_final else state.due
        notice = replace(
            self._notice,
            state=state.state,
            round=state.completed,
            rounds=state.completed + (not state.is_idle) if state.conditions.demand else self._settings.rounds,
            due=float(due or 0),
            is_last_call=state.phase != Phase.PENDING and self._policy.is_last_call(due, state.conditions.now),
            holders="\n".join(each.name for each in state.round.holders or state.conditions.holders),
            contributors=len(self._contributors),
        )
        attempt = self._attempt
        self._show(RoundBoard(notice, self._contributors, state, attempt.instruction, attempt.holder_requests(state)))

    def _save(self, state: RoundState) -> None:
        if state.round.listed and not (state.is_final or self._plan.asked.visit):
            count_fixed_list(self._folder, state.number, state.round.run)
        self._spool.save_round(state.round)
        if self._saved is None or (self._saved.run, self._saved.holders) != (state.round.run, state.round.holders):
            self._spool.clear(but=state.group)
        self._saved = state.round

    def _show(self, board: RoundBoard) -> None:
        former = self._shown
        self._board = self._shown = self.mailbox.board = board
        if board.outline != former.outline:
            self.mailbox.announce(None)
        elif board.state and board.state.unopened:
            self.mailbox.announce(board.state.unopened)
        while self._verdicts:
            done, verdict = self._verdicts.pop()
            done.set_result(verdict)

    def receive(self, state: RoundState) -> RoundState:
        self._take_events()
        return self._with_present(self._board.state or state)

    def _take_events(self) -> None:
        self._hooks.check()
        batch: list[Presence | Delivery] = []
        # A poll goes through everyone, so a crowd is polled less often.
        uploads = len(self._board.state.links.uploads) if self._board.state else 0
        with suppress(queue.Empty):
            batch.append(self.mailbox.events.get(timeout=max(POLL_INTERVAL, len(self._online) / 1000, uploads / 5000)))
            batch += [self.mailbox.events.get_nowait() for _ in range(self.mailbox.events.qsize())]
        accepted: set[str] = set()
        for event in batch:
            if isinstance(event, Presence):
                self._note_presence(event)
            if event.done.set_running_or_notify_cancel():
                try:
                    verdict = self._keep(event, accepted) if isinstance(event, Delivery) else None
                    self._verdicts.append((event.done, verdict))
                except OSError as error:
                    event.done.set_exception(error)

    def _note_presence(self, event: Presence) -> None:
        self._online += Counter({event.name: 1 if event.is_online else -1})
        (self._arrived.add if event.is_online else self._arrived.discard)(event.name)
        if event.key and self._settings.privacy == "secure":
            holders = self._board.state.round.holders if self._board.state else ()
            own = Holder(event.name, event.node, event.key)
            self.keys = self.keys.registered(own, is_local=event.is_local, holders=holders)

    def _keep(self, event: Delivery, accepted: set[str]) -> Outcome:
        """Spool an answer and record it in the round. Returns its outcome, or why it does not count.

        `accepted` has the message ids of this batch's uploads, for which a one-visit study's demand still asks.
        """
        if event.key in accepted:
            return Outcome.DUPLICATE
        name, state = event.name, self._board.state
        if isinstance(request := self._board.request(name, event.node, event.key), Outcome):
            return request
        assert state
        if request.take:
            if event.reply:
                request.take(event.reply)
        # An accepted upload is not replaced by a failed opening, or by a later answer that has no update.
        elif event.reply or not (state.phase == Phase.OPENING or name in state.counted):
            former = state.answers.get(name) if state.phase == Phase.COLLECTING else None
            path = self._spool.keep(event.key, event.outcome, event.envelope, former)
            self._arrived.discard(name)
            state = self._with_answer(state, name, event.outcome, event.reply and moved(event.reply, path))
            self._board = replace(self._board, state=state)
            if event.reply:
                accepted.add(event.key)
        return event.outcome

    def _read_roster(self) -> Mapping[str, RosterEntry]:
        if (everyone := self._roster.everyone()) is not self._everyone:
            self._everyone, self._kits = everyone, self._roster.with_kits()
            self._invited = {name: entry.node for name, entry in self._kits.items() if not entry.is_helper}
        return everyone

    def _with_present(self, state: RoundState) -> RoundState:
        """Bring `state` up to date with the clock, the roster, who is online, and the uploads from links."""
        everyone, hooks = self._read_roster(), self._hooks
        conditions = Conditions(
            hooks.clock(),
            self._invited,
            self._holders(state, everyone) if state.is_secure else (),
            frozenset(self._online),
            frozenset(self._arrived),
            hooks.why_paused(),
            bool(state.completed or state.round.labelled_at or hooks.has_labels()),
            self._spool.closed_at(state.round.group),
        )
        earlier = replace(conditions, demand=state.conditions.demand)
        demand = self._plan.demand(replace(state, conditions=earlier))
        signups = demand.links.signups if demand else {}
        invited = {**self._invited, **signups} if signups else self._invited
        return self._attempt.with_links(with_conditions(state, replace(conditions, demand=demand, invited=invited)))

    def _holders(self, state: RoundState, everyone: Mapping[str, RosterEntry]) -> tuple[Holder, ...]:
        """Choose the key holders, and store the keys of the candidates if those have changed."""
        # A holder could not come while the server was down, so they get a day after it is back.
        is_back = self._hooks.clock() > self._started_at + _AFTER_AN_OUTAGE
        if vanished := state.vanished if is_back else frozenset():
            self.keys = self.keys.passing_over(vanished)
        waiting = self._plan.sealed_to
        is_pinned = self._attempt.has_uploads or waiting == state.round.holders
        sealed_to = (state.round.holders or waiting) if is_pinned or not state.round.holders else ()
        holders = self.keys.holders(self._kits, everyone, self._settings, () if vanished else sealed_to)
        ring = self.keys.worth_storing(self._kits, self._settings, holders)
        if (ring, list(ring.keys)) != (self._stored_keys, list(self._stored_keys.keys)):
            retry_while_disk_is_full(partial(ring.write, self._folder), self._events)
            for name in self.keys.nominees(self._kits, everyone, self._settings):
                if name in ring.keys and ring.keys[name] != self._stored_keys.keys.get(name):
                    self._events.emit(Kind.REGISTERED, f"{name} holds a key for secure sums.", annotator=name)
            self._stored_keys = ring
        return holders

    def collected(self, state: RoundState) -> Collected:
        return self._attempt.collected(state)

    def clear(self) -> None:
        self._spool.clear()

    def finish(self, record: Record) -> None:
        contributors = record.contributors()
        notice = replace(self._notice, state=State.FINISHED, round=record.round, contributors=len(contributors))
        self._show(RoundBoard(notice, contributors))

    def wait_until(self, is_over: Callable[[], bool]) -> None:
        while not is_over():
            self._take_events()
            self._show(self._board)
