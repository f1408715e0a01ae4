"""Riding out a full disk. The work in hand is kept, and tried again until there is room."""

import time
from collections.abc import Callable
from typing import TypeVar

from flead_common.files import DISK_FULL
from flead_server.events import Events

T = TypeVar("T")
_LONGEST_PAUSE = 30.0


def retry_while_disk_is_full(write: Callable[[], T], events: Events) -> T:
    pause = 0.0
    while True:
        try:
            return write()
        except OSError as error:
            if error.errno not in DISK_FULL:
                raise
            if not pause:
                events.warn("The disk is full. Nothing stored is harmed. Free some space, and the study will go on.")
        pause = min(2 * pause or 0.5, _LONGEST_PAUSE)
        time.sleep(pause)
