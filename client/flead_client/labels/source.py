"""Label files that their annotator goes on editing while the client runs. They are only ever read."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from flead_client.labelling import Labels
from flead_common.errors import UserError
from flead_common.files import signature, write_file
from flead_common.items.annotations import Example, item_key
from flead_common.study.labels import LabelRules
from flead_common.tables import ReadOptions, Source, read_labels
from flead_common.tables.sources import folder_entries, paths_of, source_name

_HEAD = b"flead-items 1\n"
_HASH_BYTES = 8
SHRUNK_FOR = 300.0
"""A file that is cut off at the end of a row still reads well. So a smaller one counts only once it is this old."""
_RETRY_AFTER = 2.0

_Signatures = dict[Path, tuple[int, ...]]


def _item_hashes(examples: Sequence[Example]) -> set[bytes]:
    """Short hashes, which say which items were labelled and keep no text or label."""
    return {item_key(example.texts)[:_HASH_BYTES] for example in examples}


class LabelSource(Labels):
    """Labels that are read again whenever their files change.

    Args:
        source: Files or folders. A DataFrame or a list of records is read once.
        rules: The study's labels, and what else a cell may hold.
        options: How to read the source, such as which columns hold the text and the label.
        warn: Tells the annotator of a change that cannot be used, or that loses most of their items.
    """

    def __init__(self, source: Source, rules: LabelRules, options: ReadOptions, warn: Callable[[str], None]) -> None:
        source = list(source) if isinstance(source, Iterator) else source
        self.name = source_name(source)
        self._read = partial(read_labels, source, rules, options)
        self._paths, self._warn = paths_of(source), warn
        self._good = self._signatures()
        self.reading = self._read()
        self._items = _item_hashes(self.reading.examples)
        self._items_file: Path | None = None
        self._pending: _Signatures | None = None
        self._pending_since = self._retry_at = 0.0

    def remember_in(self, folder: Path) -> None:
        """Keep the items' hashes in the state folder, and warn if most of the last run's have gone."""
        self._items_file, self._items = folder / "items.seen", set()
        with suppress(OSError):
            if (content := self._items_file.read_bytes()).startswith(_HEAD):
                self._items = {content[at : at + _HASH_BYTES] for at in range(len(_HEAD), len(content), _HASH_BYTES)}
        self._notice_losses()

    def _notice_losses(self) -> None:
        before, self._items = self._items, _item_hashes(self.reading.examples)
        if self._items_file:
            # It serves only a warning, which is no reason to stop a client whose disk is full.
            with suppress(OSError):
                write_file(self._items_file, _HEAD + b"".join(sorted(self._items)), private=True)
        gone, earlier = len(before - self._items), len(before)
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
        if seen == self._good or (seen == self._pending and now < self._retry_at):
            return self.reading.examples
        is_new = seen != self._pending
        if is_new:
            # A file from a computer whose clock is ahead is at least as old as our first sight of it.
            self._pending, self._pending_since = seen, now - max(0.0, self._age(seen))
        kept, self._retry_at = len(self.reading.examples), now + _RETRY_AFTER
        try:
            reading = self._read()
            if self._signatures() != seen:
                raise UserError(f"{self.name} is being saved.")
            if len(reading.examples) < kept and now - self._pending_since < SHRUNK_FOR:
                self._retry_at = self._pending_since + SHRUNK_FOR
                raise UserError(
                    f"{self.name} has fewer labels than before ({len(reading.examples)}), and may be half saved. It "
                    f"will be used {SHRUNK_FOR / 60:.0f} minutes after it was saved, or if you restart the client."
                )
        except UserError as error:
            if is_new:
                self._warn(f"{error} For now, the last good reading is used ({kept} labels).")
        else:
            self._good, self._pending = seen, None
            for warning in set(reading.warnings) - set(self.reading.warnings):
                self._warn(warning)
            is_same = reading.examples == self.reading.examples
            self.reading = replace(reading, examples=self.reading.examples) if is_same else reading
            if not is_same:
                self._notice_losses()
        return self.reading.examples
