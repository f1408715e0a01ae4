"""Leaving a study: asking the operator for a withdrawal, and clearing this machine."""

import shutil
import threading
from contextlib import closing

from flead_client.state import LastHeard, StateFolder
from flead_client.transport.link import Dropped, Link
from flead_client.transport.probe import probe
from flead_common.protocol.codes import WIRE_VERSION, Refused
from flead_common.protocol.frames import Farewell, Leave
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit

_ANSWER_WITHIN = 30.0


class Undelivered(Exception):
    """With the reason, as a sentence."""


def holders_warning(kit: Kit, state: StateFolder) -> str:
    """What it costs the others if this key holder leaves now. Empty for anyone else, and after the last round."""
    if state.standing == LastHeard.ENDED or not (kit.is_helper or kit.name in state.known_holders(kit)):
        return ""
    if kit.terms.one_visit:
        return (
            "You hold a key to this study's sums, and leaving deletes it. The operator must then replace you, and "
            "everyone whose sum is still to be opened must send it again. You may still leave now. If you can, tell "
            "the operator first."
        )
    return (
        "You hold a key to this study's sums, and leaving deletes it. No round can then close until the operator has "
        "replaced you, and everyone who has sent an update in the open round must send it again. You may still leave "
        "now. If you can, tell the operator first, and open that round's sum."
    )


def clear_state(state: StateFolder) -> bool:
    """Whether there was any. It is refused while a client runs, which would only write more."""
    if not state.path.exists():
        return False
    with state.held():
        for path in state.path.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif path.suffix != ".lock":
                path.unlink()
    # Windows cannot delete a lock that is held.
    shutil.rmtree(state.path, ignore_errors=True)
    return True


def ask_to_leave(kit: Kit, address: Address) -> Farewell:
    with closing(Link(kit, address, Leave(WIRE_VERSION, kit.terms.study))) as link:
        timer = threading.Timer(_ANSWER_WITHIN, link.close)
        timer.start()
        try:
            return next(frame for frame in link.frames() if isinstance(frame, Farewell))
        except Refused as refused:
            reason = refused.refusal.meaning
        except Dropped:
            *_, last = probe(kit, address)
            reason = "The server does not accept the connection." if last.ok else last.text
        finally:
            timer.cancel()
    raise Undelivered(reason)
