"""What the reader understood of a label file, for a person and for a script."""

from flead_common.items.annotations import Word, shown
from flead_common.tables import Reading
from flead_common.tables.phrases import counted, listed, quoted
from flead_common.tables.report import headed


def describe(reading: Reading) -> list[str]:
    """The lines that say how a file was read, with its counts and first item."""
    width = max(map(len, reading.counts))
    counts = [f"  {label:<{width}}  {count:>7,}" for label, count in reading.counts.items()]
    is_tagged = any(isinstance(example.texts, Word) for example in reading.examples[:1])
    before = ", counted before repeats are merged as" if reading.report.merged else ""
    facts = {
        "Annotator": [reading.annotator] if reading.annotator else [],
        "Labelled": [counted(len(reading.examples), "word" if is_tagged else "item") + before, *counts],
        "First item": [
            f"{listed(shown(example.texts))} is {quoted(example.label)}" for example in reading.examples[:1]
        ],
        "Warning": list(reading.warnings),
    }
    return headed(reading.report.facts() | facts)


def as_json(reading: Reading) -> dict[str, object]:
    """The facts of `describe`, for --json."""
    totals = {"labelled": reading.labelled, "counts": reading.counts, "items": len(reading.examples)}
    return {**totals, "annotator": reading.annotator, **reading.report.as_json()}
