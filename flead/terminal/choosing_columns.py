"""Lets a person at a terminal say how a file is to be read, where its columns are not settled."""

import sys

from flead.terminal.text import say, say_wrapped
from flead_common.errors import UserError
from flead_common.tables.ambiguity import AmbiguousColumns, Question
from flead_common.tables.phrases import flag


def chosen_flags(error: UserError) -> list[str]:
    """The flags of the offers that the person chooses. Raises `error` itself if it offers nothing."""
    if not isinstance(error, AmbiguousColumns) or not error.questions:
        raise error
    say_wrapped(str(error).partition("\n  If ")[0])
    flags = [one for at, question in enumerate(error.questions) for one in _answer(question, is_first=not at)]
    say_wrapped(f"\nNext time, add {' '.join(map(flag, flags))} to the command.\n")
    return flags


def _answer(question: Question, *, is_first: bool) -> tuple[str, ...]:
    say_wrapped("\n" + ("" if is_first else f"Also, {question.problem} ") + "Which is right?")
    # Letters, since the columns above have numbers.
    offers = dict(zip("abcdefghijklmnopqrstuvwxyz", question.offers, strict=False))
    for letter, offer in offers.items():
        say_wrapped(f"  {letter}) {offer.condition}: {' '.join(map(flag, offer.flags))}", indent=5)
    while True:
        say("Type its letter, or just press Enter to stop:")
        if not (answer := sys.stdin.readline().strip().lower().rstrip(")")):
            raise UserError(
                "No columns were chosen, so the file was not read. For the flags that name them, add --help."
            )
        if answer in offers:
            return offers[answer].flags
