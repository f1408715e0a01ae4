"""Which items an annotator had labelled at the last reading, as short hashes. No text and no label is kept."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from flead_common.files import write_file
from flead_common.items.annotations import Example, item_key

_HEAD = b"flead-items 1\n"
_HASH_BYTES = 8


def _hashes(examples: Sequence[Example]) -> bytes:
    return b"".join(item_key(example.texts)[:_HASH_BYTES] for example in examples)


def _as_set(hashes: bytes) -> set[bytes]:
    return {hashes[at : at + _HASH_BYTES] for at in range(0, len(hashes), _HASH_BYTES)}


class EarlierItems:
    def __init__(self, examples: Sequence[Example] = ()) -> None:
        self._hashes = _hashes(examples)
        self._file: Path | None = None

    @classmethod
    def kept_in(cls, folder: Path) -> "EarlierItems":
        earlier = cls()
        earlier._file = folder / "items.seen"
        with suppress(OSError):
            content = earlier._file.read_bytes()
            earlier._hashes = content.removeprefix(_HEAD) if content.startswith(_HEAD) else b""
        return earlier

    def replace_with(self, examples: Sequence[Example]) -> tuple[int, int]:
        """How many of the earlier items are gone, and how many there were."""
        earlier, self._hashes = _as_set(self._hashes), _hashes(examples)
        if self._file:
            # It serves only a warning, which is no reason to stop a client whose disk is full.
            with suppress(OSError):
                write_file(self._file, _HEAD + self._hashes, private=True)
        return len(earlier - _as_set(self._hashes)), len(earlier)
