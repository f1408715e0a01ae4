"""The study's own consent form on the annotator's machine: which version is the latest, and who may connect."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from flead_client import wording
from flead_client.events import Listener, Said
from flead_client.record_file import RecordFile
from flead_client.state import StateFolder
from flead_client.transport.link import ShutOut, call
from flead_common.errors import UserError
from flead_common.files import write_file
from flead_common.protocol.codes import Refusal
from flead_common.study.addresses import Address
from flead_common.study.kit import FORM_CALL, Kit, version_of


@dataclass(frozen=True)
class _Record:
    fetched: str = ""
    replaces: str = ""
    """The version in the kit when `fetched` came. A kit with another version is newer."""
    agreed_to: str = ""
    """The version that `flead client` last had agreement to. The page keeps its own, with the terms."""


def asks_for_consent(error: BaseException) -> bool:
    """Whether the server has refused because its form is not the one that was agreed to."""
    return isinstance(error, ShutOut) and error.refusal == Refusal.NEEDS_CONSENT


class Consent:
    """The study's own consent form for `kit`, and the agreement to it, as kept in the folder `state`."""

    def __init__(self, kit: Kit, state: StateFolder) -> None:
        self._kit, self._folder = kit, state.path
        self._file = RecordFile(state.path / "consent.json", _Record)

    @property
    def form(self) -> str | None:
        """The latest form that this computer knows of, or None if the study has none."""
        kept, own = self._file.read(), self._kit.consent_form
        return kept.fetched if kept.fetched and kept.replaces == version_of(own) else own

    def fetch(self, address: Address | None) -> None:
        """Get the present form from the server. Raises `Unanswered` or `ShutOut`."""
        form = call(self._kit, address or self._kit.address, FORM_CALL, b"").decode(errors="replace")
        self._file.write(replace(self._file.read(), fetched=form, replaces=version_of(self._kit.consent_form)))

    def obtain(self, listen: Listener, agrees: Callable[[], bool]) -> Kit:
        """Tell the form and what leaves the machine, unless that is known, and ask about a form that is new.

        Returns:
            The kit to connect with.

        Raises:
            UserError: `agrees` said no.
        """
        form, copy = self.form, self._folder / "terms.txt"
        version, lines = version_of(form), [*([form.strip() + "\n"] if form else []), *wording.promise(self._kit)]
        must_ask, content = bool(form) and version != self._file.read().agreed_to, "\n".join(lines).encode()
        if not must_ask and copy.exists() and copy.read_bytes() == content:
            listen(Said(f"What leaves this computer is as you were told before. To read it again, open {copy}"))
            return replace(self._kit, agreed_to=version)
        for line in lines:
            listen(Said(line))
        if must_ask and not agrees():
            raise UserError(
                "You have not agreed to the study's consent form above, so nothing more is sent. To agree, run this "
                "again at a terminal, or add --agree (in Python, agree=True). To leave the study, use 'flead leave'."
            )
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_file(copy, content)
        if must_ask:
            self._file.write(replace(self._file.read(), agreed_to=version))
        return replace(self._kit, agreed_to=version)
