"""A study's `texts` folder: where everything lies, the guidelines, and the batches of items, which never change."""

import json
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from flead_common.errors import UserError
from flead_common.files import replacing, signature, write_file
from flead_common.items.annotations import Picture
from flead_common.locks import exclusive
from flead_common.tables import Item
from flead_common.texts.assignment import as_parts, from_parts
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder
from flead_server.storage.stored import cached


@dataclass(frozen=True)
class TextFiles:
    study: StudyFolder

    def locked(self) -> AbstractContextManager[None]:
        """Held by whoever writes a batch, the assignments or the progress. The study's edit lock is taken before it."""
        self.study.texts.mkdir(exist_ok=True)
        return exclusive(self.study.texts / "edit.lock", f"{self.study.texts} is busy. Try again.", patience=120)

    def batch(self, number: int) -> Path:
        return self.study.texts / f"batch-{number:04d}.json"

    @property
    def batch_count(self) -> int:
        return sum(1 for _ in self.study.texts.glob("batch-*.json"))

    @property
    def images(self) -> Path:
        return self.study.texts / "images"

    @property
    def guidelines(self) -> Path:
        return self.study.texts / "guidelines.md"

    @property
    def assignments(self) -> Path:
        return self.study.texts / "shares.json"

    @property
    def progress(self) -> Path:
        return self.study.texts / "progress.json"

    @property
    def reopening(self) -> Path:
        return self.study.texts / "reopening.json"

    @property
    def checks(self) -> Path:
        return self.study.texts / "checks.json"

    @property
    def totals(self) -> Path:
        return self.study.texts / "open-sample.json"

    @property
    def totals_table(self) -> Path:
        return self.study.texts / "open-sample.csv"

    @property
    def predictions(self) -> Path:
        return self.study.texts / "open-sample-predictions.json"


LONGEST_GUIDELINES = 200_000


def read_batch(files: TextFiles, number: int) -> list[Item]:
    def read(path: Path) -> list[Item]:
        return stored.load(
            path,
            lambda raw: [
                Item(name, from_parts(parts, raw["task"], files.images), extras=tuple(map(tuple, extras)))
                for parts, name, extras in raw["items"]
            ],
        )

    return cached(files.batch(number), read)


def all_items(files: TextFiles) -> list[Item]:
    return [item for number in range(1, files.batch_count + 1) for item in read_batch(files, number)]


@lru_cache(maxsize=16)
def _shown_columns(files: TextFiles, _signatures: tuple[tuple[int, ...], ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for item in all_items(files) for name, _ in item.extras))


def shown_columns(files: TextFiles) -> list[str]:
    """What annotators see beside any item. The live page asks twice a second, so items are gone through only once."""
    return list(_shown_columns(files, tuple(signature(files.batch(at + 1)) for at in range(files.batch_count))))


def write_batch(files: TextFiles, task: str, items: Sequence[Item]) -> None:
    """Images are copied in, so that the study's folder stands alone. The caller holds the lock."""
    for item in items:
        if isinstance(item.texts, Picture):
            files.images.mkdir(exist_ok=True)
            with Path(item.texts.path).open("rb") as image, replacing(files.images / as_parts(item.texts)[0]) as copy:
                shutil.copyfileobj(image, copy)
    rows = [[as_parts(item.texts), item.id, item.extras] for item in items]
    content = {"version": stored.VERSION, "task": task, "items": rows}
    write_file(files.batch(files.batch_count + 1), json.dumps(content).encode())


def text_in(path: Path, what: str, longest: int = LONGEST_GUIDELINES) -> str:
    """The text of a file that the operator has named. `what` says in an error which file that is."""
    try:
        with path.open("rb") as file:
            data = file.read(longest + 1)
    except OSError as error:
        raise UserError(f"{what}: {path!s:.200}: {error.strerror}. Name a .md or .txt file.") from None
    if len(data) > longest:
        raise UserError(f"{what}: {path} may have {longest:,} bytes at most. Give a shorter file.")
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text or text.startswith(("%PDF", "{\\rtf")):
        raise UserError(f"{what}: {path} is not plain text or Markdown. Save it as a .md or .txt file, in UTF-8.")
    return text.replace("\r\n", "\n")


def guidelines_in(path: Path) -> str:
    return text_in(path, "guidelines")


def read_guidelines(files: TextFiles) -> str:
    return cached(files.guidelines, guidelines_in) if files.guidelines.exists() else ""


def write_guidelines(files: TextFiles, text: str) -> None:
    with files.locked():
        write_file(files.guidelines, text.encode())
