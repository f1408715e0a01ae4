"""The two calls that a client makes in a study with texts.

With `REPORT` it says how far it is, and learns which assignment and which model it should have. With `PART` it fetches
either, an image or the model's guesses, a part at a time. Everything is asked for by its SHA-256, so a download can be
checked, and one that straddles a change fails instead of mixing two versions.
"""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import TypeVar

from flead_common.errors import UserError
from flead_common.study import records

VERSION = 1
REPORT = "texts.report"
PART = "texts.part"
PART_SIZE = 2**20
"""A part that is shorter is the last."""

Guesses = dict[str, tuple[str, list[float]]]
"""By item key, the model's answer, and its probability for each label."""


@dataclass(frozen=True)
class ProgressReport:
    labelled: int = 0
    """How many items of the assignment have an answer, "unsure" included."""
    done_with: int | None = None
    """The edition of the assignment that the annotator has said they are done with."""
    model: str | None = None
    """The hash of the final model that they hold."""


@dataclass(frozen=True)
class Offer:
    share: str
    """The hash of the annotator's assignment."""
    model: str | None = None
    """None until the study is finished."""
    contributors: int = 0
    """How many annotators' labels are in that model."""
    in_model: bool = False
    """Whether this annotator is one of them."""
    guesses: str | None = None
    """After one visit, the hash of that model's `Guesses` for their items, which spare them from running it."""


@dataclass(frozen=True)
class PartRequest:
    sha256: str
    offset: int


_Message = TypeVar("_Message", ProgressReport, Offer, PartRequest)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def encode(message: ProgressReport | Offer | PartRequest) -> bytes:
    return json.dumps({"version": VERSION, **asdict(message)}).encode()


def decode(kind: type[_Message], data: bytes) -> _Message:
    try:
        content = json.loads(data)
        if content.pop("version") == VERSION:
            return records.load(kind, content)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise UserError("The client and the server do not understand each other. Give both the same version of FLEAD.")
