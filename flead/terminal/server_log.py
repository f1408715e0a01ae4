"""The server's log: sentences for people, or one JSON object a line for a log collector."""

import json
import sys
from collections.abc import Mapping

from flead.terminal.console import Console
from flead_server.events import Event, Kind

_EVERY_PIECE = (Kind.SENT, Kind.RECEIVED)


class TextLog:
    """A listener that prints each event's sentence, with its time."""

    def __init__(self) -> None:
        self._console = Console()

    def __call__(self, event: Event) -> None:
        if event.kind == Kind.STARTED:
            for line in event.text.splitlines():
                self._console.say(line)
        elif event.text:
            (self._console.warn if event.is_problem else self._console.say)(event.text)


def _write(entry: Mapping[str, object]) -> None:
    # One write a line: `print` writes the line's end apart, and another thread's line can come between.
    sys.stdout.write(json.dumps(entry) + "\n")


def json_log(event: Event) -> None:
    """A listener that prints each event as a line of JSON."""
    if event.kind not in _EVERY_PIECE:
        entry = event.as_json()
        # How long one annotator trained tells how many labels they have.
        if event.kind == Kind.ANSWERED:
            del entry["seconds"]
        _write({**entry, "level": "warning" if event.is_problem else "info", "message": event.text})


def json_failure(error: Exception) -> None:
    """Print the `error` that ends the server, as the event `failed`."""
    _write({**Event(Kind.STOPPED).as_json(), "event": "failed", "level": "error", "message": str(error)})
