"""Reading a pooled file from Python."""

from collections.abc import Sequence
from pathlib import Path

from flead_common.labels import LabelRules
from flead_common.reading import Pooled, ReadOptions, read_pooled


def read(path: Path | str, options: ReadOptions | None = None, *, labels: Sequence[str] | None = None) -> Pooled:
    """Every annotator's labels. Without `labels`, they are those that the file uses. See `warnings` on the result."""
    return read_pooled(Path(path), LabelRules(tuple(labels)) if labels else None, options or ReadOptions())
