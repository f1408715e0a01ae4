"""How messages quote what is in a file."""

import re
import shlex
from collections.abc import Collection, Sequence
from itertools import islice


def quoted(text: str, most: int = 50) -> str:
    text = " ".join(text[: 4 * most].split())
    return f"'{text}'" if len(text) <= most else f"'{text[:most]}...'"


def listed(texts: Collection[str], most: int = 12) -> str:
    shown = ", ".join(quoted(text) for text in islice(texts, most))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def some_of(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def flag(name: str, *values: str) -> str:
    """As it can be pasted into a shell, whatever the file put into it."""
    argument = "=".join([name, *values])
    return shlex.quote(argument) if re.search(r'["$`!\\]', argument) else f'"{argument}"'
