"""`undone.json`: withdrawals and revocations that clients have heard of, and that this folder lacks.

That happens when the folder is restored from a backup. The study is held until the operator has repeated them.
"""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from flead_common.errors import UserError
from flead_common.files import signature
from flead_common.protocol.revocation_digests import REVOKED, WITHDRAWN, digest_of, join_digests
from flead_common.study import records
from flead_server.membership.ledger import Ledger
from flead_server.membership.roster import Roster, RosterEntry
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder


class RollbackDetector:
    """Compares the digests of revocations that clients have cached with those of the study in `folder`."""

    def __init__(self, folder: StudyFolder) -> None:
        self._folder, self._path = folder, folder.path / "undone.json"
        self._evidence: set[str] = set()
        """The contradicting digests that clients have shown."""
        if self._path.exists():
            self._evidence = set(stored.load(self._path, lambda raw: records.load(list[str], raw["marks"])))
        self._seen: object = None
        self._digests = ""
        self._contradicting: Mapping[str, str] = {}
        """Digests that contradict this folder, each with its annotator. A client that has one reveals a rollback."""

    @cached_property
    def _roster(self) -> Roster:
        return Roster(self._folder.roster)

    def _refresh(self) -> None:
        if (now := (signature(self._folder.roster), signature(self._folder.withdrawals))) != self._seen:
            with suppress(UserError, OSError):
                ledger = Ledger.read(self._folder)
                self._digests, self._contradicting = join_digests(self._revoked(ledger)), dict(self._in_force(ledger))
                self._seen = now

    def _revoked(self, ledger: Ledger) -> Iterator[str]:
        everyone = self._roster.everyone()
        yield from (digest_of(REVOKED, certificate) for each in everyone.values() for certificate in each.revoked)
        for withdrawal in ledger.withdrawals.values():
            if (known := everyone.get(withdrawal.name)) and known.node == withdrawal.node:
                yield from (digest_of(WITHDRAWN, certificate) for certificate in known.revoked)

    def _in_force(self, ledger: Ledger) -> Iterator[tuple[str, str]]:
        for name, known in self._roster.everyone().items():
            yield from ((digest_of(REVOKED, certificate), name) for certificate in known.certificates)
            if not ledger.covering(name, known.node):
                yield from ((digest_of(WITHDRAWN, each), name) for each in known.certificates or known.revoked[-1:])

    def is_withdrawn(self, annotator: RosterEntry) -> bool:
        """Whether the ledger has the annotator's withdrawal. False if it cannot be read."""
        with suppress(OSError, UserError):
            return Ledger.read(self._folder).covering(annotator.name, annotator.node) is not None
        return False

    @property
    def digests(self) -> str:
        """The digests of this folder's revocations and withdrawals, which clients are sent to cache."""
        self._refresh()
        return self._digests

    def check_client(self, digests: str) -> bool:
        """Check the digests that a client has cached. Returns whether they are new evidence of a rollback."""
        self._refresh()
        if news := (self._contradicting.keys() & digests.split()) - self._evidence:
            self._evidence = self._evidence | news
            with suppress(OSError):
                stored.store(self._path, {"marks": sorted(self._evidence)})
        return bool(news)

    @property
    def advice(self) -> str:
        """Why the study is held after a rollback, and the commands that release it. Empty if it is not held."""
        if not self._evidence:
            return ""
        self._refresh()
        kinds = {self._contradicting[each]: each[0] for each in sorted(self._evidence & self._contradicting.keys())}
        commands = [
            shlex.join(["flead", "withdraw" if kind == WITHDRAWN else "revoke", str(self._folder.path), name])
            for name, kind in kinds.items()
        ]
        facts = [f"{name} was {'withdrawn' if kind == WITHDRAWN else 'revoked'}" for name, kind in kinds.items()]
        return (
            "The study is held, because its folder seems to be restored from a backup: a client remembers that "
            f"{' and '.join(facts)}, and the folder does not. It goes on once you have run: {' && '.join(commands)}"
        ) * bool(kinds)


def require_none_pending(folder: StudyFolder) -> None:
    """Raise `UserError` during an unfinished withdrawal, or after a rollback.

    Until a withdrawal is done, the checkpoints may still hold the annotator's work.
    """
    if pending := Ledger.read(folder).pending:
        raise UserError(
            f"The withdrawal of {pending[0].name} is not finished. Run 'flead withdraw' for them again, and then this."
        )
    if advice := RollbackDetector(folder).advice:
        raise UserError(advice)
