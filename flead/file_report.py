"""What the reader understood of a label file, for a person and for a script."""

from dataclasses import asdict

from flead_common.annotations import Word, shown
from flead_common.reading import Reading
from flead_common.reading.phrases import counted, listed, quoted
from flead_common.reading.table import Account

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}
_ENCODINGS = {"utf-8": "UTF-8", "utf-8-sig": "UTF-8", "utf-16": "UTF-16"}


def _format(account: Account) -> str:
    parts = [f"{account.export} ({account.format})" if account.export else account.format]
    if account.separator:
        parts.append(f"separated by {_SEPARATORS.get(account.separator, repr(account.separator))}")
    if account.sheet:
        parts.append(f"sheet {quoted(account.sheet)}")
    if account.header_row and account.header_row > 1:
        parts.append(f"header in {account.unit} {account.header_row}")
    return ", ".join(parts)


def _skipped(account: Account) -> list[str]:
    lines = []
    for reason, skipped in account.skipped.items():
        rows = ", ".join(map(str, skipped.first_rows)) + (", ..." if skipped.count > len(skipped.first_rows) else "")
        lines.append(f"{skipped.count:,}: {reason} ({account.unit}{'s' * (skipped.count > 1)} {rows})")
    return lines


def describe(reading: Reading) -> list[str]:
    account = reading.account
    repeats = reading.labelled - len(reading.examples)
    width = max(map(len, reading.counts))
    counts = [f"  {label:<{width}}  {count:>7,}" for label, count in reading.counts.items()]
    is_tagged = any(isinstance(example.texts, Word) for example in reading.examples[:1])
    facts = {
        "Format": [_format(account)],
        "Encoding": [_ENCODINGS.get(account.encoding, account.encoding)] if account.encoding else [],
        "Columns": [f"{role}: {listed(names)}" for role, names in account.columns.items() if names and role != "gold"],
        "Annotator": [reading.annotator] if reading.annotator else [],
        "Labelled": [counted(reading.labelled, "word" if is_tagged else account.unit), *counts],
        "Repeats": [f"{repeats:,}, which leaves {counted(len(reading.examples), 'item')}"] if repeats else [],
        "Skipped": _skipped(account),
        "First item": [
            f"{listed(shown(example.texts))} is {quoted(example.label)}" for example in reading.examples[:1]
        ],
        "Warning": list(reading.warnings),
    }
    return [f"{'' if at else name:<12}{line}" for name, lines in facts.items() for at, line in enumerate(lines)]


def as_json(reading: Reading) -> dict[str, object]:
    totals = {"labelled": reading.labelled, "counts": reading.counts, "items": len(reading.examples)}
    return {**totals, "annotator": reading.annotator, **asdict(reading.account)}
