"""A request and its reply, outside the rounds: an annotator's share of the texts, say."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

from flead_common.errors import UserError
from flead_common.protocol.frames import ClientFrame, Piece, ServerFrame
from flead_common.protocol.words import PIECE, Malformed, Refusal, Refused
from flead_server.events import Events

Handler = Callable[[str, bytes], bytes]
"""From the annotator's name and their request to the reply. It runs on any thread, and may raise `UserError`."""
Send = Callable[[ServerFrame], Awaitable[None]]
_REQUEST_WITHIN = 120.0


async def answer_call(
    handler: Handler | None, name: str, frames: AsyncIterator[ClientFrame], send: Send, events: Events
) -> None:
    async with asyncio.timeout(_REQUEST_WITHIN):
        request = await anext(frames, None)
    if handler is None or not isinstance(request, Piece):
        raise Malformed("an unknown call")
    try:
        reply = await asyncio.to_thread(handler, name, bytes(request.data))
    except (OSError, UserError) as error:
        events.warn(f"A request of {name} could not be answered: {error}")
        raise Refused(Refusal.CANNOT_STORE if isinstance(error, OSError) else Refusal.BAD_FRAME) from None
    for offset in range(0, len(reply) or 1, PIECE):
        await send(Piece("", len(reply), offset, reply[offset : offset + PIECE]))
