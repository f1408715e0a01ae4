"""From bytes to text, in the encoding that chardet names."""

import io
import re
from dataclasses import dataclass
from itertools import islice

from flead_common.errors import UserError
from flead_common.tables import limits
from flead_common.tables.phrases import listed, quoted
from flead_common.tables.table import Request

# What spreadsheets save. With the DOS code pages among them, English with one accent is often taken for one.
_ENCODINGS = (
    *(f"cp{page}" for page in (1252, 1250, 1251, *range(1253, 1259), 874, 932, 949, 950, 866)),
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "euc_jp", "mac-roman", "koi8-r", "iso8859-2"),
)
_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][A-Za-z\x80-\xff]{0,40}")


@dataclass(frozen=True)
class Text:
    """Kept as UTF-8, because one emoji makes a Python string of the whole file take four bytes a character."""

    utf8: bytes

    def lines(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8", newline="")

    @property
    def line_count(self) -> int:
        return max(self.utf8.count(b"\n"), self.utf8.count(b"\r"))


def decode(data: bytes, request: Request) -> Text:
    if data.endswith(b"\x00" * 16):
        raise UserError("it ends in empty bytes, so it is only half saved, or not a table. Save it again.")
    given, account = request.options.encoding, request.account
    account.encoding = encoding = given or _detected(data)
    utf8 = _decoded(data, encoding).removeprefix("\ufeff").encode("utf-8", "replace")
    account.encoding_sample = _foreign_words(utf8)
    if not given and not encoding.startswith("utf") and account.encoding_sample:
        account.warn(
            f"The file does not say how its letters are encoded. It was read as {encoding}, which gives words such as "
            f"{listed(account.encoding_sample)}. If they look wrong, save it as CSV UTF-8, or pass --encoding."
        )
    if not utf8 or utf8.isspace():
        raise UserError("it is empty. If it is being saved, try again; a file with no labels yet still has a header.")
    text = Text(utf8)
    limits.ROWS.check(text.line_count)
    return text


def _foreign_words(utf8: bytes) -> list[str]:
    lines = islice((line for line in io.BytesIO(utf8) if not line.isascii()), 50)
    words = (word.decode("utf-8", "ignore") for line in lines for word in _FOREIGN_WORD.findall(line[:5000]))
    return list(dict.fromkeys(word for word in words if word.strip()))[:4]


def _detected(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise UserError("this is not a table or a text. FLEAD reads CSV, TSV, xlsx, JSON, JSONL and Parquet.")
    return "utf-8" if found == "ascii" else found


def _decoded(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeError:
        line = data.decode(encoding, "replace").partition("\ufffd")[0].count("\n") + 1
        raise UserError(
            f"line {line} is not valid {encoding}, so the file is half saved or in another encoding. Save it again "
            "as CSV UTF-8, or give the right --encoding."
        ) from None
    except (LookupError, ValueError):
        raise UserError(f"--encoding: {quoted(encoding)} is not known. Use a name such as utf-8 or cp1252.") from None
