"""Each member of a sum uploads one masked vector, whenever they come. The masks cancel once the last has."""

import time
from functools import partial

from flead_common.averaging.mean import share_of
from flead_common.protocol.messages import Instruction
from flead_common.protocol.screening import MOST_ITEMS, are_possible
from flead_common.protocol.words import State
from flead_common.scoring.sums import Sums
from flead_common.secure.summands import mean_of
from flead_common.secure.uploads import Segment
from flead_common.seeds import digest
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_server.events import Kind
from flead_server.membership.roster import RosterEntry
from flead_server.rounds.anytime.listing import Lister
from flead_server.rounds.anytime.masked_sum import MaskedSum
from flead_server.rounds.anytime.round import RoundInProgress
from flead_server.rounds.collection import Collected
from flead_server.storage.disk_full import retry_while_disk_is_full
from flead_server.storage.history import CurvePoint
from flead_server.storage.spool import OpenRound
from flead_server.transport.outlook import Outlook

_LONGEST_PAUSE = 300.0


class SummedAnytime:
    def __init__(self, lister: Lister) -> None:
        self._lister, self._gathering, self.stage = lister, lister.gathering, lister.gathering.stage
        self._settings, self._waiter = lister.gathering.policy.settings, lister.gathering.outbox.waiter
        self._last_registration = time.monotonic() - self._settings.secure_wait

    def register(self, annotator: RosterEntry, key: str) -> None:
        if self._lister.keys.register(annotator, key):
            self._last_registration = time.monotonic()
            self._gathering.events.emit(
                Kind.REGISTERED, f"{annotator.name} has registered a key for secure sums.", annotator=annotator.name
            )

    def collect(self, asked: Instruction, not_before: float) -> Collected:
        gathering, opened, pause = self._gathering, self._gathering.open(asked, not_before), 1.0
        while True:
            going = RoundInProgress(self._lister, asked, opened)
            complete = self._waiter.until(partial(self._look_at, going))
            self.stage.enter(State.AVERAGING, asked.round - 1)
            names, (shares,) = tuple(complete.plan.members), complete.total(Segment.UPDATE, 0, 1)
            most = len(names) * share_of(MOST_ITEMS, self._settings.weighting)
            if shares.is_integer() and len(names) <= shares <= most:
                break
            gathering.events.warn(
                f"Round {asked.round} starts again, because its sum is impossible: a client is at fault."
            )
            self.clear()
            self._waiter.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
            opened = gathering.save(OpenRound(f"{asked.group}_{time.time_ns()}", time.time(), names))
        gathering.warn_of_a_minority(asked.round, names, sorted(going.everyone_asked))
        mean = mean_of(partial(complete.total, Segment.UPDATE), asked.origin)
        point = self._read_the_rest(complete, asked.round - 1)
        return Collected(names, mean, point, going.opened.opened_at, keeps_last_score=True)

    def _look_at(self, going: RoundInProgress) -> MaskedSum | None:
        return going.look(self._last_registration)

    def score(self, asked: Instruction) -> CurvePoint | None:
        """If someone is missing when the wait is over, those who are still connected make a sum of their own."""
        gathering, lister = self._gathering, self._lister
        present = {name for name, own in lister.registered().items() if own.absent_since is None}
        names = present.intersection(gathering.policy.scorers(gathering.invited(), asked.round))
        current = lister.resume(asked, gathering.outbox.spool.open_round(asked.group))
        while current or (len(names) >= FEWEST_IN_A_SUM and asked.checkpoint not in lister.log.scored):
            current = current or lister.begin(asked, names)[1]
            self._waiter.until(partial(self._has_waited_for, current, time.time()))
            gathering.show(Outlook(asked.round, looked_at=-1.0))
            if current.is_complete and not lister.is_broken(current):
                current.close()
                return self._read_the_rest(current, asked.round)
            current.abandon(lister.replaced(current))
            fewer = present.intersection(current.done, self.stage.online, lister.registered())
            names, current = fewer if len(fewer) < len(current.plan.members) else set(), None
        if asked.checkpoint not in lister.log.scored:
            self._warn_of_no_scores(
                asked.round, "too few annotators were there for it; a longer final_wait gives them time"
            )
        return None

    def _has_waited_for(self, current: MaskedSum, began: float) -> bool:
        looked_at, listed = time.monotonic(), frozenset(current.plan.members)
        current.look()
        stay = listed if len(listed & self.stage.online) >= FEWEST_IN_A_SUM else current.uploaded - current.done
        self._gathering.show(Outlook(current.asked.round, None, False, listed, current.done, stay, looked_at))
        awaited = listed - current.done - current.excuses.keys()
        return self._gathering.has_waited_for_scores(current.asked.round, awaited, began)

    def _read_the_rest(self, complete: MaskedSum, number: int) -> CurvePoint | None:
        """The votes and the scores. A study goes on without them, if it must."""
        if (tallies := self._lister.tallies) and complete.can_open(Segment.VOTES):
            votes = (complete.plan.ballot, complete.total(Segment.VOTES), complete.fillers(Segment.VOTES))
            retry_while_disk_is_full(partial(tallies.receive, *votes), self._gathering.events)
        scorers = complete.fillers(Segment.SCORES)
        if not complete.can_open(Segment.SCORES):
            if scorers:
                self._warn_of_no_scores(
                    number, f"a sum needs {FEWEST_IN_A_SUM}, and only {len(scorers)} had scores to add"
                )
            return None
        sums = Sums.from_vector(complete.total(Segment.SCORES))
        if sums.labels >= len(scorers) and are_possible(sums, self._settings, len(scorers)):
            return CurvePoint(number, sums, len(scorers), digest(scorers, sums.labels)[:12])
        self._warn_of_no_scores(number, "their sum is impossible, so one of the clients is at fault")
        return None

    def _warn_of_no_scores(self, number: int, why: str) -> None:
        self._gathering.events.warn(f"The model of round {number} has no held-out scores, because {why}.")

    def clear(self) -> None:
        self._gathering.outbox.spool.clear()
