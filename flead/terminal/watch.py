"""`flead status --watch`: the live page, in a terminal."""

import json
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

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


def _lines(status: Status, events: list[Recent], most_rows: int = MOST_ROWS) -> list[str]:
    rows = [f"  {time.strftime('%H:%M:%S', time.localtime(each.time))}  {each.text}" for each in events[:most_rows]]
    return [*status_lines(status, most_rows), "", "Recent events", *rows]


def _screenful(status: Status, events: list[Recent], width: int, height: int) -> Text:
    """The lists are shortened alike, so that a small window still shows a little of each."""
    for most_rows in range(max(2, height), 1, -1):
        wrapped = (
            textwrap.wrap(line, width, max_lines=2, placeholder="...") for line in _lines(status, events, most_rows)
        )
        if len(rows := [row for line in wrapped for row in line or [""]]) <= height:
            break
    else:
        rows = list(filter(None, rows))[:height]
    # `Text` takes no markup from a string, so a name such as [red]x stays as it is.
    text = Text(printable("\n".join(rows)), no_wrap=True, overflow="ellipsis")
    text.highlight_regex(r"(?m)\A.*|^(Annotators|Groups|Held-out|Quality|Open sample|Recent events).*", "bold")
    text.highlight_regex(r"(?m)^Warning: .*", "yellow")
    return text


def _snapshots(folder: StudyFolder) -> Iterator[tuple[Status, list[Recent]]]:
    settings = folder.settings()
    while True:
        # The operator may be halfway through editing the file.
        with suppress(UserError):
            settings = folder.settings()
        status = read_status(folder, settings, live := Live.read(folder))
        yield status, recent_events(folder, live, _MOST_EVENTS, one_visit=bool(status.one_visit))
        if status.state == State.FINISHED:
            return
        time.sleep(_EVERY)


def watch(folder: StudyFolder, *, as_json: bool) -> None:
    """Follow the study until it is finished. A terminal is redrawn, and a pipe or `as_json` gets each change."""
    with stopping_on_sigterm(), suppress(KeyboardInterrupt):
        if as_json:
            for status, _ in groupby(status for status, _ in _snapshots(folder)):
                say(json.dumps(status, default=vars))
        elif sys.stdout.isatty():
            with Screen(console=(console := Console()), auto_refresh=False) as screen:
                for snapshot in _snapshots(folder):
                    screen.update(_screenful(*snapshot, max(20, console.width), console.height - 2), refresh=True)
        else:
            for snapshot, _ in groupby(_snapshots(folder)):
                say("\n".join([*_lines(*snapshot), ""]))
