"""Only a few pieces move at once, so that the server's memory does not grow with a crowd's transfers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

AT_ONCE = 16
LONGEST_TURN = 5.0


class TransferSlots:
    def __init__(self, at_once: int = AT_ONCE, longest: float = LONGEST_TURN) -> None:
        self._free, self._longest = asyncio.Semaphore(at_once), longest

    @asynccontextmanager
    async def one(self) -> AsyncIterator[None]:
        """A piece on a slow or dead link carries on without its turn, so that it holds nobody else up."""
        await self._free.acquire()
        is_held = True

        def release() -> None:
            nonlocal is_held
            if is_held:
                is_held = False
                self._free.release()

        timer = asyncio.get_running_loop().call_later(self._longest, release)
        try:
            yield
        finally:
            timer.cancel()
            release()
