"""Who can still be expected to answer."""

import time
from collections.abc import Mapping

from flead_server.membership.roster import Roster
from flead_server.stage import Stage


class Presence:
    def __init__(self, stage: Stage, roster: Roster, wait: float) -> None:
        self._stage, self._roster, self._wait = stage, roster, wait
        self._since = time.monotonic()
        self._last_seen: dict[str, float] = {}

    def invited(self, nodes: Mapping[str, int]) -> dict[str, int]:
        """Those of `nodes` whose kit has not been revoked."""
        invited = self._roster.invited()
        return {name: node for name, node in nodes.items() if name in invited and invited[name].node == node}

    def expected(self, nodes: Mapping[str, int]) -> dict[str, int]:
        """Those of `nodes` who are online, or were a moment ago."""
        now = time.monotonic()
        self._last_seen |= dict.fromkeys(self._stage.online, now)
        invited = self.invited(nodes).items()
        return {name: node for name, node in invited if now - self._last_seen.get(name, self._since) <= self._wait}
