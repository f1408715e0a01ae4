"""The text that a cell holds."""

import unicodedata

from flead_common.tables.sheets import unguard


def even(text: str) -> str:
    """The same characters whichever system saved them."""
    text = text.replace("\x00", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


def clean_text(cell: str) -> str:
    text = even(cell).strip()
    return unguard(text).lstrip() if text.startswith("'") else text
