"""Taking part in a study: the client's parts, put together for one kit."""

import threading
from dataclasses import dataclass
from pathlib import Path

from flead_client.events import Listener, NextStep, Said
from flead_client.labelling import Labels, RememberedLabels
from flead_client.revocation_cache import RevocationCache
from flead_client.secure.holder import KeyDuties, KeyHolder, help_study
from flead_client.session import Session
from flead_client.state import PATIENCE, LastHeard, StateFolder
from flead_client.training.annotator import Machine
from flead_client.transport.connection import Connection
from flead_common.install import require_full
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit
from flead_common.study.model_pin import fetch_model
from flead_common.study.schema import duration


@dataclass(frozen=True)
class Options:
    """The flags of `flead client`."""

    once: bool = False
    give_up_after: float | None = None
    state_dir: Path | None = None
    address: Address | None = None
    model_dir: Path | None = None
    device: str = "auto"
    threads: int | None = None
    take_over: bool = False

    @property
    def patience(self) -> float:
        return duration("2m" if self.once else "14d") if self.give_up_after is None else self.give_up_after


def require_install(kit: Kit) -> None:
    """Call it before anyone labels, so that nobody finds out only when they have finished."""
    if kit.needs_model:
        require_full("This study runs its model on your computer, which")


def _duties(kit: Kit, state: StateFolder, options: Options, listen: Listener) -> KeyDuties:
    return KeyDuties(kit, KeyHolder(kit.terms.study, state, renew=options.take_over), state, listen)


def _connection(
    kit: Kit, state: StateFolder, options: Options, listen: Listener, duties: KeyDuties | None
) -> Connection:
    def patience() -> float:
        return min(options.patience, PATIENCE[state.standing])

    key = duties.holder.public_key if duties else ""
    return Connection(kit, options.address or kit.address, listen, patience, RevocationCache(state), key)


def hold_key(kit: Kit, options: Options, listen: Listener, stop: threading.Event | None = None) -> NextStep | None:
    """A helper's part. It ends, and raises, as `take_part` does."""
    with (state := StateFolder(kit, options.state_dir)).held():
        duties = _duties(kit, state, options, listen)
        with _connection(kit, state, options, listen, duties) as connection:
            return help_study(duties, connection, once=options.once, stop=stop or threading.Event())


def take_part(
    kit: Kit, labels: Labels, options: Options, listen: Listener, stop: threading.Event | None = None
) -> NextStep | None:
    """Until the study ends, `stop` is set or, with `once`, the open round is answered. Returns what is needed next.

    Raises `ShutOut` if the server refuses the kit, and `GaveUp` if it stays out of reach.
    """
    with (state := StateFolder(kit, options.state_dir)).held():
        if isinstance(labels, RememberedLabels):
            labels.remember_in(state.path)
        if options.device not in ("auto", "cpu") and kit.needs_model:
            from flead_common.learning.devices import choose_device

            choose_device(options.device)
        if state.standing != LastHeard.OPEN and not kit.terms.one_visit:
            listen(Said("You have already done your part in the last round. Looking whether the server asks for more."))
        duties = _duties(kit, state, options, listen) if kit.terms.privacy == "secure" else None
        if kit.needs_model:
            listen(
                Said(f"Getting the model {kit.terms.model.title} ready. The first time, it may have to be downloaded.")
            )
        # Connecting registers the key, which the other annotators may be waiting for. So it comes before the download.
        with _connection(kit, state, options, listen, duties) as link:
            folder = fetch_model(kit.terms.model, options.model_dir) if kit.needs_model else None
            machine = Machine(folder, options.device, options.threads, state.cache)
            session = Session(kit, labels, machine, state, link, listen, duties, stop or threading.Event())
            return session.run(once=options.once)
