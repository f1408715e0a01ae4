"""Label files that their annotator goes on editing while the client runs. They are only ever read."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from flead_common.errors import UserError
from flead_common.files import signature, write_file
from flead_common.items.annotations import Example, item_key
from flead_common.study.labels import LabelRules
from flead_common.tables import ReadOptions, Source, read_labels
from flead_common.tables.sources import folder_entries, paths_of, source_name

_HEAD = b"flead-items 1\n"
_HASH_BYTES = 8


def _hashes(examples: Sequence[Example]) -> bytes:
    return b"".join(item_key(example.texts)[:_HASH_BYTES] for example in examples)


def _as_set(hashes: bytes) -> set[bytes]:
    return {hashes[at : at + _HASH_BYTES] for at in range(0, len(hashes), _HASH_BYTES)}


class EarlierItems:
    """Which items an annotator had labelled at the last reading, as short hashes. No text and no label is kept."""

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


SHRUNK_FOR = 300.0
"""A file that is cut off at the end of a row still reads well. So a smaller one counts only once it is this old."""
_RETRY_AFTER = 2.0

_Signatures = dict[Path, tuple[int, ...]]


class LabelSource:
    """A DataFrame, or a list of records, is read once."""

    def __init__(self, source: Source, rules: LabelRules, options: ReadOptions, warn: Callable[[str], None]) -> None:
        source = list(source) if isinstance(source, Iterator) else source
        self.name = source_name(source)
        self._read = partial(read_labels, source, rules, options)
        self._paths, self._warn = paths_of(source), warn
        self._good = self._signatures()
        self.reading = self._read()
        self._earlier = EarlierItems(self.reading.examples)
        self._doubted: _Signatures | None = None
        self._doubted_since = self._retry_at = 0.0

    def remember_in(self, state_path: Path) -> None:
        """Keeps in the state folder which items there are, and warns if most of the last run's have gone."""
        self._earlier = EarlierItems.kept_in(state_path)
        self._notice_losses()

    def _notice_losses(self) -> None:
        gone, earlier = self._earlier.replace_with(self.reading.examples)
        if 2 * gone > earlier:
            self._warn(
                f"{gone:,} of the {earlier:,} items that you had labelled before are not in {self.name}, and will no "
                f"longer be trained on: only its {len(self.reading.examples):,} will. If this is a further batch, "
                "start the client again with all your files, or with the folder that holds them."
            )

    def _signatures(self) -> _Signatures:
        files = []
        for path in self._paths:
            try:
                files += folder_entries(path)
            except UserError:
                files.append(path)
        return {file: signature(file) for file in files}

    def _age(self, seen: _Signatures) -> float:
        """Seconds since the latest change. A file that was removed has changed its folder."""
        changed = [path for path in seen if seen[path] != self._good.get(path)]
        changed += [path.parent for path in self._good if path not in seen]
        with suppress(OSError):
            return time.time() - max(path.stat().st_mtime for path in changed)
        return 0.0

    def examples(self) -> Sequence[Example]:
        """As the files are now, or as they last read well. The same object for as long as they are the same."""
        seen, now = self._signatures(), time.monotonic()
        if seen == self._good or (seen == self._doubted and now < self._retry_at):
            return self.reading.examples
        is_new = seen != self._doubted
        if is_new:
            # A file from a computer whose clock is ahead is at least as old as our first sight of it.
            self._doubted, self._doubted_since = seen, now - max(0.0, self._age(seen))
        kept, self._retry_at = len(self.reading.examples), now + _RETRY_AFTER
        try:
            reading = self._read()
            if self._signatures() != seen:
                raise UserError(f"{self.name} is being saved.")
            if len(reading.examples) < kept and now - self._doubted_since < SHRUNK_FOR:
                self._retry_at = self._doubted_since + SHRUNK_FOR
                raise UserError(
                    f"{self.name} has fewer labels than before ({len(reading.examples)}), and may be half saved. It "
                    f"will be used {SHRUNK_FOR / 60:.0f} minutes after it was saved, or if you restart the client."
                )
        except UserError as error:
            if is_new:
                self._warn(f"{error} For now, the last good reading is used ({kept} labels).")
        else:
            self._good, self._doubted = seen, None
            for warning in set(reading.warnings) - set(self.reading.warnings):
                self._warn(warning)
            is_same = reading.examples == self.reading.examples
            self.reading = replace(reading, examples=self.reading.examples) if is_same else reading
            if not is_same:
                self._notice_losses()
        return self.reading.examples
