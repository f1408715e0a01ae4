"""Timed messages and a progress line, for the commands that run for a long time."""

import sys
import threading
import time

from flead.terminal.text import say, warn, wrapped

_REDRAW_EVERY = 0.2
_LOG_EVERY = 15.0
_BAR = 24
_INDENT = 10


class Console:
    """On a terminal, progress is one line that is redrawn. In a log it is a line now and then."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._is_live = sys.stdout.isatty()
        self._drawn = 0
        self._stage, self._began, self._shown = "", 0.0, 0.0

    def _clear(self) -> None:
        if self._drawn:
            print("\r" + " " * self._drawn + "\r", end="", flush=True)
            self._drawn = 0

    def say(self, text: str) -> None:
        with self._lock:
            self._clear()
            self._stage = ""
            say(wrapped(f"{time.strftime('%H:%M:%S')}  {text}", _INDENT))

    def warn(self, text: str) -> None:
        with self._lock:
            self._clear()
            warn(wrapped(f"{time.strftime('%H:%M:%S')}  Warning: {text}", _INDENT))

    def progress(self, stage: str, done: int, total: int) -> None:
        now, share = time.monotonic(), done / max(1, total)
        with self._lock:
            if stage != self._stage:
                self._stage, self._began, self._shown = stage, now, 0.0 if self._is_live else now
            if now - self._shown < (_REDRAW_EVERY if self._is_live else _LOG_EVERY):
                return
            self._shown, left = now, ""
            if share and now - self._began > 2:
                minutes, seconds = divmod(round((now - self._began) * (1 - share) / share), 60)
                left = f", {minutes}:{seconds:02} left"
            if self._is_live:
                self._clear()
                line = f"{stage} [{'#' * int(share * _BAR):<{_BAR}}] {share:.0%}{left}"
                print(line, end="", flush=True)
                self._drawn = len(line)
            else:
                say(f"{time.strftime('%H:%M:%S')}  {stage}: {share:.0%}{left}")

    def __enter__(self) -> "Console":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._clear()
