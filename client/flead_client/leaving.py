"""Leaving a study: asking the operator for a withdrawal, and clearing this machine."""

import shutil

from flead_client.state import LastHeard, StateFolder
from flead_client.transport.link import short_link
from flead_common.protocol.codes import WIRE_VERSION
from flead_common.protocol.frames import Farewell, Leave
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit

_ANSWER_WITHIN = 30.0


def holders_warning(kit: Kit, state: StateFolder) -> str:
    """What it costs the others if this key holder leaves now. Empty for anyone else, and after the last round."""
    if state.standing == LastHeard.ENDED or not (kit.is_helper or kit.name in state.known_holders(kit)):
        return ""
    cost = (
        "The operator must then replace you, and everyone whose sum is still to be opened must send it again."
        if kit.terms.one_visit
        else "No round can then close until the operator has replaced you, and everyone who has sent an update in the "
        "open round must send it again."
    )
    first = "tell the operator first" + ", and open that round's sum" * (not kit.terms.one_visit)
    return (
        f"You hold a key to this study's sums, and leaving deletes it. {cost} You may still leave now. If you can, "
        f"{first}."
    )


def clear_state(state: StateFolder) -> bool:
    """Delete the state folder, and return whether there was one. Raises UserError while a client runs in it."""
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
    """Ask the server at `address` to withdraw the kit's owner. Raises `Unanswered` or `ShutOut`, with the reason."""
    with short_link(kit, address, Leave(WIRE_VERSION, kit.terms.study), _ANSWER_WITHIN) as link:
        return next(frame for frame in link.frames() if isinstance(frame, Farewell))
