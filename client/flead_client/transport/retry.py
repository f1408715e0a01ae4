"""The one loop by which a client keeps in touch with the server: try, pause, and try again."""

import threading
from collections.abc import Callable


class RetryLoop(threading.Thread):
    """A daemon thread that repeats an attempt until it is stopped. Any thread may stop it, or cut a pause short.

    Args:
        attempt: Tries once, and returns the seconds to pause before the next try.
        name: The thread's name.
    """

    def __init__(self, attempt: Callable[[], float], name: str) -> None:
        super().__init__(name=name, daemon=True)
        self._attempt, self._wake, self.is_stopped = attempt, threading.Event(), False

    def run(self) -> None:
        while not self.is_stopped:
            self._wake.wait(self._attempt())
            self._wake.clear()

    def wake(self) -> None:
        """Try again now or, if an attempt is under way, as soon as it ends."""
        self._wake.set()

    def stop(self) -> None:
        """Make no further attempt. One that is under way is not interrupted."""
        self.is_stopped = True
        self.wake()
