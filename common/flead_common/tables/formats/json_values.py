"""JSON parsed one record at a time, because a million records at once would not fit in memory."""

import json
import re
from collections.abc import Iterator
from typing import Any

from flead_common.errors import UserError
from flead_common.tables.formats.encoding import Text

_DECODER = json.JSONDecoder(strict=False)
_GAP = re.compile(r"\s*+(//[^\n]*+\s*+)*+", re.ASCII)


def _broken(problem: str, line: int) -> UserError:
    return UserError(
        f"line {line} is not valid JSON ({problem.removesuffix(' at').removesuffix(' starting')}). If the file is only "
        "half saved, save or export it again. Otherwise correct that line."
    )


def _is_remark(line: str) -> bool:
    return line.isspace() or line.startswith("//")


def is_json(line: str) -> bool:
    try:
        _DECODER.decode(line)
    except (ValueError, RecursionError):
        return False
    return True


def is_json_lines(text: Text) -> bool:
    """A whole value on the first line, and more after it."""
    lines = (line for line in text.lines() if not _is_remark(line))
    first = next(lines, "")
    return next(lines, None) is not None and is_json(first)


def line_values(text: Text) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.lines(), 1):
        if not _is_remark(line):
            try:
                # Files that were joined end to end keep their byte-order marks.
                yield number, _DECODER.decode(line.lstrip("\ufeff"))
            except json.JSONDecodeError as error:
                raise _broken(error.msg, number) from None


def top_values(text: Text) -> Iterator[Any]:
    """The elements of a list, or the objects that follow each other. A comma after a list's last is forgiven."""
    # As Latin-1 the text takes one byte a character, and JSON's own signs are the same.
    signs, at = text.utf8.decode("latin-1"), 0

    def passes(sign: str) -> bool:
        nonlocal at
        at = gap.end() if (gap := _GAP.match(signs, at)) else at
        is_next = signs.startswith(sign, at)
        at += len(sign) * is_next
        return is_next

    try:
        in_list = passes("[")
        while not passes("]") if in_list else passes("") and at < len(signs):
            start, (value, at) = at, _DECODER.raw_decode(signs, at)
            written = text.utf8[start:at]
            yield value if written.isascii() else _DECODER.decode(written.decode())
            if in_list and not passes(",") and not signs.startswith("]", at):
                raise json.JSONDecodeError("Expecting ',' or ']'", signs, at)
        if passes("") and at < len(signs):
            raise json.JSONDecodeError("Extra data after the list", signs, at)
    except json.JSONDecodeError as error:
        raise _broken(error.msg, error.lineno) from None


def is_list(text: Text) -> bool:
    return next((line.lstrip() for line in text.lines() if not _is_remark(line.lstrip() or " ")), "").startswith("[")
