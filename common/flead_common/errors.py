"""The errors that reach a person as a message and an exit status, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class FleadError(Exception):
    """A failure with a known cause."""

    exit_status = 1


class UserError(FleadError):
    """Input that the user can fix. The message says what is wrong, where, and what to do next."""

    exit_status = 2


class OutsideTerms(UserError):
    """The server asks a client for something that its kit does not allow. The message says what."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the nearest known word; empty if none is near."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
