"""What the parts of a running client share: its options, state folder, connection and listener."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from flead_client.events import Listener, NextStep, Problem, Said, Working
from flead_client.secure.holder import KeyDuties, KeyHolder
from flead_client.state import StateFolder
from flead_client.transport.connection import Connection
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit
from flead_common.study.schema import duration


@dataclass(frozen=True)
class Options:
    """The flags of `flead client`. `flead.take_part` documents each."""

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
        """The most seconds to try an unreachable server."""
        return duration("2m" if self.once else "14d") if self.give_up_after is None else self.give_up_after


class ClientContext:
    """One run of an annotator's or a helper's client. Enter `connection` to connect.

    Args:
        kit: The client's kit.
        state: Its state folder, which the caller has locked.
        options: Its flags.
        listen: Hears every event, on any thread.
        must_stop: Asked between steps, and during training, whether to end the run early.
    """

    def __init__(
        self, kit: Kit, state: StateFolder, options: Options, listen: Listener, must_stop: Callable[[], bool] = bool
    ) -> None:
        self.kit, self.state, self.options, self._listen, self.must_stop = kit, state, options, listen, must_stop
        self.next_step: NextStep | None = None
        """What the user was last told that the study needs of them, while that still holds."""
        self.duties: KeyDuties | None = None
        """The client's key-holder role. It has none unless the study uses secure aggregation."""
        if kit.terms.privacy == "secure":
            self.duties = KeyDuties(kit, KeyHolder(kit.terms.study, state, renew=options.take_over), state, listen)
        key = self.duties.holder.public_key if self.duties else ""
        self.connection = Connection(kit, state, options.address or kit.address, listen, options.patience, key)

    def tell(self, event: Said) -> None:
        """Pass `event` to the listener. A next step is not repeated, unless new work has come in between."""
        if isinstance(event, NextStep):
            if event == self.next_step:
                return
            self.next_step = event
        elif isinstance(event, Working):
            self.next_step = None
        self._listen(event)

    def warn(self, text: str) -> None:
        """Tell the user of a problem that does not stop the client."""
        self.tell(Problem(text))
