import hashlib
import sys
import unicodedata

from flead_common.items.annotations import item_key

SPACES = [sign for sign in map(chr, range(sys.maxunicode + 1)) if sign.isspace()]


def test_an_items_key_ignores_spacing_and_unicode_form():
    """It decides which items are held out, so it must never change."""
    for space in SPACES:
        for text in (f"café{space}au lait", f"{space}cafe\u0301 au{space}{space}lait ", "ｃafé au lait"):
            assert item_key((text,)) == hashlib.sha256("café au lait".encode()).digest(), unicodedata.name(space, "")
    assert item_key(("a ", " b")) == hashlib.sha256(b"a\x00b").digest()
