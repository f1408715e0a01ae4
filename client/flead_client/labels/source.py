"""Label files that their annotator goes on editing while the client runs. They are only ever read."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from flead_client.labelling import Labels
from flead_common.errors import UserError
from flead_common.files import signature, write_file
from flead_common.items.annotations import Example, Texts
from flead_common.study.kit import Terms
from flead_common.study.labels import LabelRules
from flead_common.study.model_pin import vector_size
from flead_common.tables import Reading, ReadOptions, Source, read_labels
from flead_common.tables.sources import folder_entries, paths_of, source_name
from flead_common.texts.assignment import Votes, key_of, sheet_rules

_HEAD = b"flead-items 1\n"
_HASH_BYTES = 8
SHRUNK_FOR = 300.0
"""A file that is cut off at the end of a row still reads well. So a smaller one counts only once it is this old."""
_RETRY_AFTER = 2.0

_Signatures = dict[Path, tuple[int, ...]]


class LabelSource(Labels):
    """Labels that are read again whenever their files change.

    Args:
        source: Files or folders. A DataFrame or a list of records is read once.
        rules: The study's labels, and what else a cell may hold.
        options: How to read the source, such as which columns hold the text and the label.
        warn: Tells the annotator of a change that cannot be used, or that loses most of their items.
        is_label: Whether a value that was read is a label. Any other counts as "unsure".
        is_complete: Whether the annotator has finished labelling.
    """

    def __init__(
        self,
        source: Source,
        rules: LabelRules,
        options: ReadOptions,
        warn: Callable[[str], None],
        is_label: Callable[[str], bool] = bool,
        *,
        is_complete: bool = True,
    ) -> None:
        source = list(source) if isinstance(source, Iterator) else source
        self.name, self._paths = source_name(source), paths_of(source)
        self._read = partial(read_labels, source, rules, options)
        self._warn, self._is_label, self._is_complete = warn, cache(is_label), is_complete
        self._items_file: Path | None = None
        self._pending: _Signatures | None = None
        """The files as they were when they last could not be used."""
        self._pending_since = self._retry_at = 0.0
        self._accept(self._signatures(), self._read())

    @classmethod
    def for_study(
        cls, source: Source, terms: Terms, options: ReadOptions, warn: Callable[[str], None], *, done: bool = False
    ) -> "LabelSource":
        """Labels for the study with these `terms`. "Unsure" is an answer if it has texts or takes one visit.

        A file may still grow, so it is complete only if the annotator is `done`. Any other source is all there is.
        """
        rules = sheet_rules(terms) if terms.has_texts or terms.one_visit else terms.rules
        options = replace(options, task=terms.task, vector_size=vector_size(terms.model.name))
        return cls(source, rules, options, warn, terms.label_type.is_answer, is_complete=done or not paths_of(source))

    @property
    def is_complete(self) -> bool:
        return self._is_complete

    def examples(self) -> Sequence[Example]:
        """As the files are now, or as they last read well."""
        self._refresh()
        return self._examples

    def unsure(self) -> Sequence[Texts]:
        """From the same reading as the last call of `examples`."""
        return self._unsure

    def votes(self) -> Votes:
        """Every answer, by item key. None is "unsure"."""
        self._refresh()
        return self._votes

    def remember_in(self, folder: Path) -> None:
        """Keep the items' hashes in the state folder, and warn if most of the last run's have gone."""
        self._items_file, content = folder / "items.seen", b""
        with suppress(OSError):
            content = self._items_file.read_bytes()
        starts = range(len(_HEAD), len(content), _HASH_BYTES) if content.startswith(_HEAD) else ()
        self._notice_losses({content[start : start + _HASH_BYTES] for start in starts})

    def _accept(self, seen: _Signatures, reading: Reading) -> None:
        self._examples = [each for each in reading.examples if self._is_label(each.label)]
        self._unsure = [each.texts for each in reading.examples if not self._is_label(each.label)]
        self._votes = {
            key_of(each.texts): each.label if self._is_label(each.label) else None for each in reading.examples
        }
        self.reading, self._good, self._pending = reading, seen, None

    def _item_hashes(self) -> set[bytes]:
        """Short hashes, which say which items were labelled and keep no text or label."""
        return {bytes.fromhex(key)[:_HASH_BYTES] for key in self._votes}

    def _notice_losses(self, before: set[bytes]) -> None:
        items = self._item_hashes()
        if self._items_file:
            # It serves only a warning, which is no reason to stop a client whose disk is full.
            with suppress(OSError):
                write_file(self._items_file, _HEAD + b"".join(sorted(items)), private=True)
        if 2 * (gone := len(before - items)) > len(before):
            self._warn(
                f"{gone:,} of the {len(before):,} items that you had labelled before are not in {self.name}, and will "
                f"no longer be trained on: only its {len(self.reading.examples):,} will. If this is a further batch, "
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

    def _refresh(self) -> None:
        """Read the files again if they have changed. Keep the last good reading if they may be half saved."""
        seen, now = self._signatures(), time.monotonic()
        if seen == self._good or (seen == self._pending and now < self._retry_at):
            return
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
            for warning in set(reading.warnings) - set(self.reading.warnings):
                self._warn(warning)
            before = self._item_hashes()
            self._accept(seen, reading)
            self._notice_losses(before)
