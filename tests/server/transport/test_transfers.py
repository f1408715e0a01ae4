"""Transfers take turns, and are checked as they arrive."""

import asyncio

import numpy as np
import pytest

from flead_common.protocol.codes import Outcome
from flead_common.protocol.envelope import Envelope
from flead_common.protocol.frames import Piece
from flead_server.transport.conversation import TRANSFER_SLOTS, TransferSlots
from tests.support.scripted import moved


def test_only_so_many_turns_run_at_once():
    async def crowd():
        slots, inside, seen = TransferSlots(3, longest=600), set(), []

        async def transfer(number):
            async with slots.one():
                inside.add(number)
                await asyncio.sleep(0)
                seen.append(len(inside))
                inside.remove(number)

        await asyncio.gather(*map(transfer, range(20)))
        return seen

    seen = asyncio.run(crowd())
    assert (len(seen), max(seen)) == (20, 3)


@pytest.mark.slow
def test_stalled_uploads_hold_nobody_up_and_a_damaged_one_is_dropped(new_study, unloadable_model):
    names = [f"slow-{number}" for number in range(TRANSFER_SLOTS + 1)]
    study = (
        new_study(unloadable_model, privacy="plain")
        .start_from({"big": np.zeros(400_000, np.float32)})
        .invite("ana", *names)
    )
    study.server()
    for slow in map(study.scripted, names):
        slow.link.send(Piece(slow.wait(lambda notice: notice.asked).asked, 1_600_000, 0, b"only a start"))
    ana = study.scripted("ana")
    message = ana.fetch(1)
    reply = moved(message).reply_to(message)
    envelope = Envelope(reply)
    for offset, data in envelope.pieces():
        ana.link.send(Piece(message.metadata.message_id, envelope.size, offset, data[:-9] + b"\x01" + data[-8:]))
    assert ana.reply().outcome == Outcome.MALFORMED
    assert ana.send(reply) == Outcome.UPDATE
