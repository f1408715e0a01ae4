"""The one way in which the rounds wait."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
GLANCE = 0.2
"""How often the roster, the pause mark and the clock are looked at. An answer wakes the loop at once."""
_IDLE_SHARE = 0.002
_LONGEST_GLANCE = 2.0
"""A look at a crowd takes longer, so it is made less often: with no news, for that share of the time."""


class Waiter:
    def __init__(self, *interrupts: Callable[[], None]) -> None:
        """Each of `interrupts` is called before each pause. It may raise, to end the rounds."""
        self._interrupts = interrupts
        self._news = threading.Event()

    def wake(self) -> None:
        """From any thread."""
        self._news.set()

    def check(self) -> None:
        for interrupt in self._interrupts:
            interrupt()

    def pause(self, seconds: float = GLANCE) -> None:
        self.check()
        self._news.wait(seconds)
        self._news.clear()

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() >= end)

    def until(self, look: Callable[[], T | None]) -> T:
        """The first true value that `look` returns."""
        began = time.thread_time()
        while not (found := look()):
            self.pause(min(max(GLANCE, (time.thread_time() - began) / _IDLE_SHARE), _LONGEST_GLANCE))
            began = time.thread_time()
        return found
