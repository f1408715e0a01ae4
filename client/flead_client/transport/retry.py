"""The one loop by which a client keeps in touch with the server: try, pause, and try again."""

import threading
from collections.abc import Callable

Attempt = Callable[[], float]
"""Tries once, and returns the seconds to pause before the next try."""


class RetryLoop:
    """Repeats an attempt until it is stopped. Any thread may stop it, or cut a pause short."""

    def __init__(self) -> None:
        self.is_stopped = False
        self._wake = threading.Event()

    def run(self, attempt: Attempt) -> None:
        """Repeat `attempt` on the calling thread."""
        self._wake.clear()
        while not self.is_stopped:
            self._wake.wait(attempt())
            self._wake.clear()

    def start(self, attempt: Attempt, name: str) -> threading.Thread:
        """Repeat `attempt` on a daemon thread called `name`, and return that thread."""
        self.is_stopped = False
        thread = threading.Thread(target=self.run, args=(attempt,), name=name, daemon=True)
        thread.start()
        return thread

    def wake(self) -> None:
        """Try again now or, if an attempt is under way, as soon as it ends."""
        self._wake.set()

    def stop(self) -> None:
        """Make no further attempt. One that is under way is not interrupted."""
        self.is_stopped = True
        self._wake.set()
