"""`flead status --watch`: the live page, in a terminal."""

import json
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass

from rich.console import Console
from rich.live import Live as Screen
from rich.text import Text

from flead.terminal.signals import stopping_on_sigterm
from flead.terminal.status_text import MOST_ROWS, status_lines
from flead.terminal.text import printable, say
from flead_common.errors import UserError
from flead_common.protocol.codes import State
from flead_server.monitoring.live import Live
from flead_server.monitoring.recent import Recent, recent_events
from flead_server.monitoring.status import Status, read_status
from flead_server.storage.folder import StudyFolder

_EVERY = 1.0
_MOST_EVENTS = 8


@dataclass(frozen=True)
class _Snapshot:
    status: Status
    events: list[Recent]

    def lines(self, most_rows: int = MOST_ROWS) -> list[str]:
        events = [f"  {time.strftime('%H:%M:%S', time.localtime(each.time))}  {each.text}" for each in self.events]
        return [*status_lines(self.status, most_rows), "", "Recent events", *events[:most_rows]]

    def _wrapped(self, most_rows: int, width: int) -> list[str]:
        lines = self.lines(most_rows)
        return [row for line in lines for row in textwrap.wrap(line, width, max_lines=2, placeholder="...") or [""]]

    def fitted(self, width: int, height: int) -> list[str]:
        """The lists are shortened alike, so that a small window still shows a little of each."""
        attempts = (self._wrapped(most_rows, width) for most_rows in range(max(1, height), 1, -1))
        fitting = next((lines for lines in attempts if len(lines) <= height), None)
        return fitting or list(filter(None, self._wrapped(2, width)))[:height]


def _snapshots(folder: StudyFolder) -> Iterator[_Snapshot]:
    settings = folder.settings()
    while True:
        # The operator may be halfway through editing the file.
        with suppress(UserError):
            settings = folder.settings()
        live = Live.read(folder)
        status = read_status(folder, settings, live)
        yield _Snapshot(status, recent_events(folder, live, _MOST_EVENTS, one_visit=bool(status.one_visit)))
        if status.state == State.FINISHED:
            return
        time.sleep(_EVERY)


def _redraw(snapshots: Iterator[_Snapshot]) -> None:
    console = Console()
    with Screen(console=console, auto_refresh=False) as screen:
        for snapshot in snapshots:
            lines = snapshot.fitted(max(20, console.width), console.height - 2)
            # `Text` takes no markup from a string, so a name such as [red]x stays as it is.
            text = Text(printable("\n".join(lines)), no_wrap=True, overflow="ellipsis")
            text.highlight_regex(r"(?m)\A.*|^(Annotators|Groups|Held-out|Quality|Open sample|Recent events).*", "bold")
            text.highlight_regex(r"(?m)^Warning: .*", "yellow")
            screen.update(text, refresh=True)


def _append(snapshots: Iterator[_Snapshot], as_json: bool) -> None:
    shown: object = None
    for snapshot in snapshots:
        if (now := snapshot.status if as_json else snapshot) != shown:
            shown = now
            say(json.dumps(asdict(snapshot.status)) if as_json else "\n".join([*snapshot.lines(), ""]))


def watch(folder: StudyFolder, *, as_json: bool) -> None:
    with stopping_on_sigterm(), suppress(KeyboardInterrupt):
        if sys.stdout.isatty() and not as_json:
            _redraw(_snapshots(folder))
        else:
            _append(_snapshots(folder), as_json)
