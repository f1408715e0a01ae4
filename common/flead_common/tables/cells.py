"""Parses single cells: cleans texts, reads lists such as ['a', 'b'], and spots joined labels such as joy;anger."""

import ast
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from flead_common.tables.sheets import unguard

QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_LIST = re.compile(r"""\[["'\[{\d-].*\]""", re.DOTALL)
_SURE = re.compile(r"[#;|\n]")
_LIKELY = re.compile(r"[#;|\n,+]")
_POSSIBLE = re.compile(r"[#;|\n,+/&]| and | or ")
_DECIMAL = re.compile(r"-?\d+,(0|5|25|75)0*")
_BARE = r"""(?:None|nan|-?[\d.]++)(?=\s++(?:None|nan|[-\d'"]))|[^\s,][^,]*+"""
_ENTRY = re.compile(rf"{QUOTED}|\[[^\[\]]*+\]|{_BARE}")

IsLabel = Callable[[str], bool]


def normalised(text: str) -> str:
    """The text with the same line ends, spaces and Unicode form, whichever system saved it."""
    text = text.replace("\x00", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


def clean_text(cell: str) -> str:
    """The text that a cell holds: normalised, stripped, and without the apostrophe that `sheets.guard` adds."""
    text = normalised(cell).strip()
    return unguard(text).lstrip() if text.startswith("'") else text


def list_entries(cell: str) -> list[str]:
    """The entries of a list as JSON, Python or NumPy writes it. A missing one is blank."""
    try:
        values = ["" if value is None else value for value in json.loads(cell)]
        return [value if isinstance(value, str) else json.dumps(value) for value in values]
    except (ValueError, RecursionError):
        return [_unquoted(entry.strip()) for entry in _ENTRY.findall(cell[1:-1])]


def _unquoted(entry: str) -> str:
    if re.fullmatch(QUOTED, entry):
        with suppress(ValueError, SyntaxError):
            return str(ast.literal_eval(entry)) if "\\" in entry else entry[1:-1]
    return "" if entry in ("None", "nan") else entry


def is_list(cell: str) -> bool:
    """Whether the cell is a list of several values, written as JSON or as Python prints it."""
    return bool(_LIST.fullmatch(cell)) and len(list_entries(cell)) > 1


def unlisted(cell: str) -> str:
    """The value in a list of one, so that ['joy'] is joy. Any other cell is returned as it is."""
    return "".join(list_entries(cell)) if (cell == "[]" or _LIST.fullmatch(cell)) and not is_list(cell) else cell


def label_combinations(cells: Iterable[str]) -> set[str]:
    """The cells that look like combinations of labels, where no study says what the labels are.

    'a;b' and 'b;c' do, since b stands in different places. 'yes, very' and 'yes, a bit' do not.
    """
    parts = {cell: _parts(_LIKELY, cell) for cell in cells}
    moved = {own[0] for own in parts.values() if own} & {part for own in parts.values() for part in own[1:]}
    return {cell for cell, own in parts.items() if moved.intersection(own)}


def _parts(divider: re.Pattern[str], cell: str) -> list[str]:
    """The parts of a cell that has several. A number such as 2,5 has only one."""
    parts = [part.strip() for part in divider.split(cell.strip()[:1000]) if part.strip()]
    return parts if len(parts) > 1 and not _DECIMAL.fullmatch(cell.strip()) else []


def joins_labels(cell: str, is_label: IsLabel) -> bool:
    """Whether the cell certainly holds several labels. `is_label` tests one part of it."""
    parts = _parts(_LIKELY, cell)
    return (
        is_list(cell.strip()) or any(map(is_label, _parts(_SURE, cell))) or (bool(parts) and all(map(is_label, parts)))
    )


def may_join_labels(cell: str, is_label: IsLabel) -> bool:
    """Whether the cell might hold several labels. 'yes, very' and 'positive/negative' may also be one."""
    words = cell.split()[:20]
    return any(map(is_label, _parts(_POSSIBLE, cell))) or (len(words) > 1 and all(map(is_label, words)))


def is_prose(cells: Sequence[str]) -> bool:
    """Whether most of the `cells` have three words or more."""
    return 2 * sum(cell.count(" ") > 1 and len(cell) > 12 for cell in cells) > len(cells)
