"""Upgrades what an earlier version kept on an annotator's machine: the state folder, and their consent.

A step deletes a file only once what follows from it is stored, and may run again after a crash.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from flead_client.record_file import RESTORE_OR_DELETE
from flead_common.errors import UserError
from flead_common.files import write_file
from flead_common.study.kit import Terms
from flead_common.study.migration import Content, Steps, earlier_fingerprints, newest, upgraded

_PAIRWISE_RECORDS = ("sums-v1", "summed-v1")
_PAIRWISE_SLOT = "pairwise"
"""No server asks for a slot of this name, so what was sent for it is never sent again as it was."""


class State(NamedTuple):
    """A state folder and its kit's terms, as an upgrade step takes them."""

    path: Path
    terms: Terms


def _read(path: Path, *keys: str) -> Content:
    try:
        content = json.loads(path.read_bytes())
        return {key: content[key] for key in keys}
    except (ValueError, TypeError, KeyError):
        raise UserError(f"{path} is damaged. It keeps your work from entering two sums. {RESTORE_OR_DELETE}") from None


def _pairwise_replay_keys(state: State) -> Iterator[tuple[str, bool]]:
    """Each replay key under which values left, and whether their sum may have been opened."""
    yield from ((path.name, True) for path in state.path.glob("summed-v1/[!.]*"))
    for path in state.path.glob("sums-v1/*.json"):
        entry = _read(path, "marks", "seeds", "is_revealed", "is_opened")
        if entry["is_revealed"]:
            # An entry lost its seeds when the client learned how its sum had ended. It never named the ballot.
            replay_keys = [*entry["marks"], *["ballot"] * bool(state.terms.open_sample)]
            yield from ((replay_key, bool(entry["is_opened"] or entry["seeds"])) for replay_key in replay_keys)


def _state_2(state: State) -> State:
    """Key holders take the place of pairwise masks. The record of sums moves to sent.json, and the secrets go."""
    file, work = state.path / "sent.json", state.path / "work-v1"
    if replay_keys := list(_pairwise_replay_keys(state)):
        sent = _read(file, "updates", "sealings") if file.exists() else {"updates": {}, "sealings": {}}
        for replay_key, may_be_opened in replay_keys:
            if not replay_key.startswith(("scores-of-", "ballot")):
                sent["updates"][replay_key] = sorted({*sent["updates"].get(replay_key, ()), _PAIRWISE_SLOT})
            elif may_be_opened:
                sent["sealings"][replay_key] = {
                    "slot": _PAIRWISE_SLOT,
                    "holders": [],
                    "values": "",
                    "seeds": [],
                    "sealed": [],
                }
        write_file(file, json.dumps(sent).encode(), private=True)
    files = [state.path / "mask-v1.secret", work / "summand.npz", *work.glob("*.answer"), *work.glob("*.instruction")]
    if state.terms.privacy == "secure":
        # What the server had of the last round is void.
        files.append(state.path / "delivered")
    for path in files:
        path.unlink(missing_ok=True)
    for path in (work / "summands", *(state.path / name for name in _PAIRWISE_RECORDS)):
        if path.exists():
            shutil.rmtree(path)
    return state


STATE_STEPS: Steps[State] = {1: _state_2}


def upgrade(path: Path, terms: Terms) -> None:
    """The caller holds the folder's lock. The first version had no file to say so, and may have run here again."""
    file = path / "version"
    written = file.read_text(encoding="ascii", errors="replace").strip() if file.exists() else ""
    version = int(written) if written.isdecimal() else 1
    if version > newest(STATE_STEPS):
        raise UserError(f"{path} was written by a newer version of FLEAD. Upgrade FLEAD.")
    if any((path / name).exists() for name in _PAIRWISE_RECORDS):
        version = 1
    if version < newest(STATE_STEPS):
        upgraded(State(path, terms), max(version, 1), STATE_STEPS)
        write_file(file, f"{newest(STATE_STEPS)}\n".encode())


def consent_stands(agreed_to: str, terms: Terms) -> bool:
    """For an earlier fingerprint of these terms. Under `secure` it does not: key holders are new to the annotator."""
    return terms.privacy == "plain" and agreed_to in earlier_fingerprints(terms)
