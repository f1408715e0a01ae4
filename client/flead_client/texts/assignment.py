"""The items that an annotator is assigned, kept on their machine, and the counts that they report.

All of it is on disk and is replaced whole, so one process may read it while another is in touch with the server.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flead_client.labelling import Labels
from flead_client.state import StateFolder
from flead_client.texts.downloads import Downloads, download
from flead_client.transport.link import Unanswered, call
from flead_client.transport.retry import RetryLoop
from flead_common.errors import FleadError, OutsideTerms, UserError
from flead_common.files import signature, write_file
from flead_common.items.annotations import Example, Picture, Texts, group_key
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit
from flead_common.texts import calls
from flead_common.texts.assignment import AssignedItem, Assignment, Votes
from flead_common.texts.calls import Offer, ProgressReport
from flead_common.texts.tally import Ballot

SYNC_EVERY = 20.0


class AssignmentClient(Labels):
    """An annotator's assigned items, synced with the server.

    Args:
        kit: The annotator's kit.
        state: Their state folder, which keeps the items.
        votes: Returns their current answers, by item key.
        address: The server's address, in place of the kit's.
    """

    is_assigned = True

    def __init__(
        self, kit: Kit, state: StateFolder, votes: Callable[[], Votes], address: Address | None = None
    ) -> None:
        self._terms, self._state, self._votes = kit.terms, state, votes
        # A kit that is too old to say if its study takes one visit also promised one open sample for the whole study.
        self._has_one_sample = kit.may_be_one_visit
        self._call = partial(call, kit, address or kit.address)
        self._folder = state.path / "texts"
        self._file = self._folder / "share.json"
        self.downloads = Downloads(kit.terms, self._folder, self._call)
        self._read: tuple[tuple[int, ...], Assignment | None] = ((), None)
        self._syncing = threading.Lock()

    @property
    def current(self) -> Assignment | None:
        """The assigned items, or None until they are fetched. The same object is returned while they are unchanged.

        Items that were reassigned to others but have an answer here come first in `items`. The rest are in `former`.
        """
        if (now := signature(self._file)) != self._read[0]:
            try:
                self._read = now, self._parse(self._file)
            except (FileNotFoundError, ValueError):
                self._read = now, None
        if (assignment := self._read[1]) and assignment.former:
            votes = self._votes()
            if answered := tuple(item for item in assignment.former if item.key in votes):
                others = tuple(item for item in assignment.former if item.key not in votes)
                self._read = now, replace(assignment, items=answered + assignment.items, former=others)
        return self._read[1]

    @property
    def items(self) -> Sequence[AssignedItem]:
        """The items to label. Empty until they are fetched."""
        return assignment.items if (assignment := self.current) else ()

    @property
    def labelled(self) -> int:
        """How many of `items` have an answer."""
        return len(self._answered())

    @property
    def open_left(self) -> int:
        """How many items of the newest open sample have no answer."""
        votes, newest = self._votes(), set(self._samples[-1] if self._samples else ())
        return sum(item.key in newest and item.key not in votes for item in self.items)

    @property
    def is_done(self) -> bool:
        """Whether the annotator has said that they are done. This lapses when the assignment gains items."""
        with suppress(FileNotFoundError):
            return self.current is not None and (self._folder / "done").read_text() == str(self.current.edition)
        return False

    def say_done(self, done: bool = True) -> None:
        """Store whether the annotator is done with the present items. The next sync tells the server."""
        if self.current and done != self.is_done:
            write_file(self._folder / "done", str(self.current.edition if done else "").encode())

    @property
    def is_complete(self) -> bool:
        """Whether the annotator is done with the server's latest assignment. False if the server is unreachable.

        It syncs first, since a round that a new batch has opened must not get the old labels.
        """
        if self.is_done or self.current is None:
            with suppress(FleadError):
                self.sync()
                return self.is_done
        return False

    def examples(self) -> Sequence[Example]:
        """The training examples, which exclude the open sample."""
        return [Example(texts, label) for texts, label in self._private_answers() if label is not None]

    def unsure(self) -> Sequence[Texts]:
        return [texts for texts, label in self._private_answers() if label is None]

    def _answered(self) -> list[tuple[AssignedItem, str | None]]:
        items, votes = self.items, self._votes()
        return [(item, votes[item.key]) for item in items if item.key in votes]

    def _private_answers(self) -> Iterator[tuple[Texts, str | None]]:
        opened = {group_key(item.texts) for item in self.items if item.is_open}
        return (
            (item.texts, vote) for item, vote in self._answered() if not (opened and group_key(item.texts) in opened)
        )

    def sample_of(self, ballot_id: str) -> tuple[int, tuple[str, ...]]:
        """The place among the open samples, and the item keys, of the one that has this ballot. No keys if none has."""
        found = (pair for pair in enumerate(self._samples) if self._ballot(pair[1]).id == ballot_id)
        return next(found, (0, ()))

    def tally(self, ballot_id: str) -> NDArray[np.int64] | None:
        """The votes on an open sample, for a masked sum. They are sent once, so none may be blank before "done"."""
        _, keys = self.sample_of(ballot_id)
        most_blanks = self.current.most_blanks if self.current and self.is_done else 0
        removed = set(keys).difference(item.key for item in self.items if item.is_open)
        return self._ballot(keys).filled(self._votes(), most_blanks, removed) if len(removed) < len(keys) else None

    def sync(self) -> None:
        """Report the count, and fetch what has changed. Raises FleadError if the server is away, or refuses."""
        with self._syncing:
            self._state.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(exist_ok=True)
            self.downloads.note(offer=(offer := self._report()))
            if offer.share != self.downloads.held.share or self.current is None:
                self._fetch_assignment(offer.share)
            self.downloads.fetch_model(offer)
            self._report_changes()

    def wait_for_model(self, patience: float) -> None:
        """Sync until the final model is here, for `patience` seconds at most. It follows the last round's scores."""
        end = time.monotonic() + patience
        with suppress(Unanswered):
            self.sync()
            while not self.downloads.has_model and self.is_done and time.monotonic() < end:
                time.sleep(1)
                self.sync()

    @contextmanager
    def in_touch(self, on_sync: Callable[[FleadError | None], None]) -> Iterator[RetryLoop]:
        """Sync now, every `SYNC_EVERY` seconds and when the loop is woken. At the end, report what has changed.

        The loop has a thread to itself, since a download may take minutes. On the connection's thread it would leave
        the server's pings unanswered, and on the session's it would hold up training, or be held up by it.

        Args:
            on_sync: Hears of each sync, with its error if it has failed.
        """

        def attempt() -> float:
            try:
                self.sync()
                on_sync(None)
            except FleadError as error:
                on_sync(error)
            except OSError as error:
                on_sync(FleadError(f"{error.filename} cannot be written: {error.strerror}."))
            return SYNC_EVERY

        (loop := RetryLoop(attempt, "texts")).start()
        try:
            yield loop
        finally:
            loop.stop()
            loop.join()
        with suppress(FleadError):
            self._report_changes()

    def _parse(self, path: Path) -> Assignment:
        return Assignment.from_bytes(path.read_bytes(), self._terms.task, self._folder / "images")

    @property
    def _samples(self) -> Sequence[tuple[str, ...]]:
        return assignment.samples if (assignment := self.current) else ()

    def _ballot(self, keys: Sequence[str]) -> Ballot:
        return Ballot.of(keys, self._terms.label_type)

    def _progress(self) -> ProgressReport:
        labelled = sum(not item.is_former for item, _ in self._answered())
        done_with = self.current.edition if self.current and self.is_done else None
        return ProgressReport(labelled, done_with, self.downloads.held.model)

    def _report_changes(self) -> None:
        if self._progress() != self.downloads.held.reported:
            self._report()

    def _report(self) -> Offer:
        report, before = self._progress(), self.downloads.held.reported
        offer = calls.decode(Offer, self._call(calls.REPORT, calls.encode(report)))
        self.downloads.note(reported=report)
        if before is None or replace(report, model=before.model) != before:
            done = "done" if report.done_with is not None else "not yet done"
            self._state.note(f"Told the server that you have labelled {report.labelled} items, and are {done}.")
        return offer

    def _fetch_assignment(self, sha256: str) -> None:
        arriving = self._folder / "arriving.json"
        download(self._call, sha256, arriving)
        try:
            new = self._parse(arriving)
        except ValueError as error:
            raise UserError(f"Your share cannot be read: {error}. Install the server's version of FLEAD.") from None
        finally:
            arriving.unlink()
        if any(len(keys) > self._terms.open_sample for keys in new.samples):
            raise OutsideTerms(f"The server's open sample is larger than the {self._terms.open_sample} in your kit.")
        if self._has_one_sample and len(new.samples) > 1:
            raise OutsideTerms("The server has a second open sample, and your kit allows one. Ask for a renewed kit.")
        votes, old = self._votes(), self.items
        private = {item.key for item in old if item.key in votes and not item.is_open}
        if any(item.is_open and item.key in private for item in (*new.items, *new.former)):
            raise OutsideTerms("The server has moved a text that you have answered in private into the open sample.")
        shown = (*new.items, *(item for item in new.former if item.key in votes))
        for picture in (item.texts for item in shown if isinstance(item.texts, Picture)):
            if not Path(picture.path).exists():
                download(self._call, picture.sha256, Path(picture.path))
        write_file(self._file, new.to_bytes(), private=True)
        kept = {Path(item.texts.path) for item in (*new.items, *new.former) if isinstance(item.texts, Picture)}
        for removed in set((self._folder / "images").glob("*")) - kept:
            removed.unlink(missing_ok=True)
        self.downloads.note(share=sha256)
