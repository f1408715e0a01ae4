"""A client's events, in a terminal."""

from dataclasses import dataclass

from flead.terminal.console import Console
from flead_client.events import Need, NextStep, Problem, Progress, Said


@dataclass(frozen=True)
class ClientLog:
    """A listener that prints each event on `console`. `once` says whether the client runs with --once."""

    console: Console
    once: bool

    def __call__(self, event: Said) -> None:
        if isinstance(event, Progress):
            self.console.progress(event.text, event.done, event.total)
        elif isinstance(event, Problem):
            self.console.warn(event.text)
        elif isinstance(event, NextStep) and event.need in (Need.RETURN, Need.CHECK) and not self.once:
            self.console.say(f"{event.text} If you leave this running, it does that for you. Ctrl-C stops it.")
        else:
            self.console.say(event.text)
