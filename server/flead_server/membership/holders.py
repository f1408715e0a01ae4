"""`holders.json`: the public keys of those who could hold a key for secure sums, and the choice among them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import islice

from flead_common.study.settings import MOST_HOLDERS, Settings
from flead_server.membership.roster import RosterEntry
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder
from flead_server.storage.spool import Holder

Kits = Mapping[str, RosterEntry]
"""Annotators and helpers who are not revoked."""
_CANDIDATES_STORED = 10
"""How many candidates' keys are saved, to spare a write for each of a crowd. The rest are kept in memory only."""
_RETIRED_STORED = 20


def helpers_in(kits: Kits) -> list[str]:
    return [name for name, entry in kits.items() if entry.is_helper]


def appointed(kits: Kits, settings: Settings) -> list[str]:
    """The holders whom the operator has chosen: the helpers, or else those that `holders` names."""
    return helpers_in(kits) or list(settings.holders)


def _are_helpers(names: Collection[str], kits: Kits) -> bool:
    return any(name in kits and kits[name].is_helper for name in names)


@dataclass(frozen=True)
class KeyRing:
    """The clients' public keys.

    Its methods take `kits`, the roster's entries that are not revoked, and some take `everyone`, which has all of them.
    """

    keys: Mapping[str, Holder] = field(default_factory=dict)
    """Each client's public key, in the order in which the clients first connected."""
    local: tuple[str, ...] = ()
    """The clients that last connected from the server's own machine."""
    retired: tuple[str, ...] = ()
    """Keys of holders who have since connected with another."""

    @classmethod
    def read(cls, folder: StudyFolder) -> "KeyRing":
        return stored.read(folder.holders, cls) if folder.holders.exists() else cls()

    def write(self, folder: StudyFolder) -> None:
        stored.store(folder.holders, asdict(self))

    def registered(self, holder: Holder, *, is_local: bool, holders: Collection[Holder]) -> "KeyRing":
        """The ring with a client's key added. If it replaces the key of one of `holders`, the old key is retired.

        The copy of the kit that has a retired key is refused from then on.
        """
        if (former := self.keys.get(holder.name)) == holder and is_local == (holder.name in self.local):
            return self
        retired = (*self.retired, former.key) if former and former.key != holder.key and former in holders else None
        local = (*(name for name in self.local if name != holder.name), *[holder.name] * is_local)
        return KeyRing({**self.keys, holder.name: holder}, local, (retired or self.retired)[-_RETIRED_STORED:])

    def without(self, name: str) -> "KeyRing":
        keys = {other: own for other, own in self.keys.items() if other != name}
        return KeyRing(keys, tuple(other for other in self.local if other != name), self.retired)

    def passing_over(self, names: Collection[str]) -> "KeyRing":
        """Move `names` to the end of the order, so that the next clients to have connected become the holders."""
        return replace(self, keys=dict(sorted(self.keys.items(), key=lambda pair: pair[0] in names)))

    def key_of(self, name: str, kits: Kits) -> Holder | None:
        holder = self.keys.get(name)
        return holder if holder and name in kits and kits[name].node == holder.node else None

    def _volunteers(self, kits: Kits, settings: Settings, most: int) -> list[str]:
        """The first `most` clients that registered a key, as candidates for key holder.

        A client on a public server's own machine is left out, since it is most likely the operator's test kit.
        """
        excluded = () if settings.address.is_loopback else self.local
        return list(islice((name for name in self.keys if name not in excluded and self.key_of(name, kits)), most))

    def nominees(self, kits: Kits, everyone: Kits, settings: Settings) -> list[str]:
        """The key holders known so far: those appointed, then volunteers, who also replace a revoked holder."""
        names = [name for name in appointed(kits, settings) if name in kits or name not in everyone]
        if _are_helpers(names, kits):
            return names
        return list(dict.fromkeys([*names, *self._volunteers(kits, settings, MOST_HOLDERS)]))[:MOST_HOLDERS]

    def expected(self, kits: Kits, everyone: Kits, settings: Settings) -> tuple[str, ...]:
        """The names of the holders. Empty until all of them are known, and under `plain`."""
        names = self.nominees(kits, everyone, settings) if settings.privacy == "secure" else []
        return tuple(sorted(names)) if len(names) == MOST_HOLDERS or _are_helpers(names, kits) else ()

    def holders(
        self, kits: Kits, everyone: Kits, settings: Settings, sealed_to: Sequence[Holder]
    ) -> tuple[Holder, ...]:
        """The round's key holders, with their keys. Empty until all of them have registered.

        The holders whom uploads are already `sealed_to` stay if they can, so a new helper begins with the next round.
        """
        former = [each.name for each in sealed_to]
        if sealed_to and all(self.key_of(each.name, kits) == each for each in sealed_to):
            is_displaced = settings.holders and not _are_helpers(former, kits) and set(settings.holders) != set(former)
            if not is_displaced:
                return tuple(sealed_to)
        names = self.expected(kits, everyone, settings)
        found = tuple(holder for name in names if (holder := self.key_of(name, kits)))
        return found if len(found) == len(names) else ()

    def worth_storing(self, kits: Kits, settings: Settings, holders: Collection[Holder]) -> "KeyRing":
        """Only the keys of the present `holders`, of those appointed, and of the first few candidates."""
        wanted = {*appointed(kits, settings), *self._volunteers(kits, settings, _CANDIDATES_STORED)}
        wanted.update(each.name for each in holders)
        keys = {name: own for name, own in self.keys.items() if name in wanted}
        return KeyRing(keys, tuple(name for name in self.local if name in wanted), self.retired)
