"""`flead remove`: taking out a text that should not have been sent.

Its place in its batch stays, so that item numbers and the sums over them hold.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from flead_common.errors import UserError
from flead_common.items.annotations import Picture, group_key, item_key, shown
from flead_common.study.settings import Settings
from flead_common.tables import Item
from flead_common.tables.phrases import listed, quoted
from flead_server.membership.administration import editing
from flead_server.membership.rollback import require_none_pending
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.texts.assignments import current_plan, require_texts
from flead_server.texts.files import TextFiles, blank_out, kept_items
from flead_server.texts.open_sample import drop_totals

_SHORTEST_PASSAGE = 20
"""In characters, so that a mistyped id does not pass for a part of some text."""


@dataclass(frozen=True)
class RemovedTexts:
    removed: list[Item]
    total: int
    """How many items the study has left."""
    remains: list[str]
    """What the removal cannot undo, a sentence each."""


def _named(name: str, items: Mapping[int, Item], settings: Settings) -> set[bytes]:
    """The group key of each text that `name` stands for: by its id, its whole text, or a passage of it alone."""
    key = item_key((name,))
    if settings.task == "images" and Path(name).is_file():
        key = hashlib.sha256(Path(name).read_bytes()).digest()
    found = [item for item in items.values() if item.id == name] or [
        item
        for item in items.values()
        if key in (group_key(item.texts), *(item_key((part,)) for part in shown(item.texts)))
    ]
    if not found and len(name) >= _SHORTEST_PASSAGE:
        found = [item for item in items.values() if any(name in part for part in shown(item.texts))]
        if len({group_key(item.texts) for item in found}) > 1:
            which = listed([shown(item.texts)[0] for item in found])
            raise UserError(f"{quoted(name)} is in several texts: {which}. Nothing was removed. Give more of the text.")
    if not found:
        other = "its image's file" if settings.task == "images" else f"{_SHORTEST_PASSAGE} characters or more of it"
        raise UserError(
            f"No text of the study has the id or the words {quoted(name)}. Nothing was removed. Give a text's id, the "
            f"whole text in quotes, or {other}."
        )
    return {group_key(item.texts) for item in found}


def _remains(files: TextFiles, settings: Settings) -> Iterator[str]:
    yield "Whoever has read it has read it. Spreadsheets, annotators' exports, reports and backups keep their copies."
    yield "Answers to it that were already sent stay in their uploads and sums, and so in the model."
    if any(files.study.texts.glob("vectors-*/*.npy")):
        yield (
            "If the server has read it, its embedding stays, since sums rest on it, and annotators still get its query "
            "vector. An embedding can give away much of a text."
        )
    if not settings.one_visit and any(Checkpoints(files.study.checkpoints).rounds()):
        yield "Checkpoints that were trained on it stay, and a fine-tuned model may have memorised it."
    yield "The study keeps its hash, so that 'flead add' does not bring it back."


def remove_texts(folder: StudyFolder, names: Sequence[str]) -> RemovedTexts:
    """Remove every item of the named texts. If interrupted, a rerun completes it."""
    files, settings = TextFiles(folder), folder.settings()
    require_texts(folder, settings)
    with editing(folder):
        require_none_pending(folder)
        items = kept_items(files)
        keys = {key for name in names for key in _named(name, items, settings)}
        gone = {number: item for number, item in items.items() if group_key(item.texts) in keys}
        if gone and len(gone) == len(items):
            raise UserError("That would leave the study with no text. Add others first, or delete the study's folder.")
        with files.locked():
            drop_totals(files, settings, gone)
            for picture in (item.texts for item in gone.values() if isinstance(item.texts, Picture)):
                Path(picture.path).unlink(missing_ok=True)
            blank_out(files, settings.task, gone)
        current_plan(files, settings)
    return RemovedTexts(list(gone.values()), len(items) - len(gone), list(_remains(files, settings)))
