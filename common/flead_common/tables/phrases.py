"""Wording that messages share: quoted values, lists, counts and flags."""

import re
import shlex
from collections.abc import Collection, Sequence
from itertools import islice


def quoted(text: str, most: int = 50) -> str:
    """The `text` on one line and in quotation marks, cut after `most` characters."""
    text = " ".join(text[: 4 * most].split())
    return f"'{text}'" if len(text) <= most else f"'{text[:most]}...'"


def listed(texts: Collection[str], most: int = 12) -> str:
    """The first `most` of the `texts`, each quoted, and how many more there are."""
    shown = ", ".join(quoted(text) for text in islice(texts, most))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def some_of(names: Sequence[str], most: int = 8) -> str:
    """The first `most` of the `names`, unquoted, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    """'1 row' or '2,000 rows', for a `noun` whose plural adds an s."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def flag(name: str, *values: str) -> str:
    """NAME=VALUE=..., quoted so that it can be pasted into a shell whatever the `values` hold."""
    argument = "=".join([name, *values])
    return shlex.quote(argument) if re.search(r'["$`!\\]', argument) else f'"{argument}"'
