"""Opens a source (files, a folder, a workbook's tabs, a DataFrame or records) as one table after another."""

import gc
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flead_common.errors import UserError
from flead_common.study.labels import LabelRules
from flead_common.tables import limits
from flead_common.tables.formats import conll
from flead_common.tables.formats.detect import file_tables
from flead_common.tables.formats.records import memory_table
from flead_common.tables.inputs import choices, pictures
from flead_common.tables.label_sets import label_type
from flead_common.tables.options import ReadOptions
from flead_common.tables.phrases import listed
from flead_common.tables.report import ReadReport, total
from flead_common.tables.table import ReadContext, Table

Source = str | os.PathLike[str] | Iterable[Any]
"""A file or a folder, a list of them, a pandas DataFrame, or a list of records (dicts).

Where texts are read and not labels, a list of strings holds the texts themselves, and a list of tuples holds pairs.
"""

_TABLES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".json", ".jsonl", ".ndjson", ".parquet", ".zip", *conll.SUFFIXES)
_TOO_LARGE = "it does not fit in memory. Close other programs, or split the file."
_MAY_HOLD_LABELS = (".xls", ".ods", ".numbers", ".gz", ".txt")


def paths_of(source: Source, *, strings_are_paths: bool = True) -> list[Path]:
    """The paths in a `source`, or none for one in memory. Unless `strings_are_paths`, a list of strings is texts."""
    if isinstance(source, str | os.PathLike):
        return [Path(source)]
    kinds = (str, os.PathLike) if strings_are_paths else (os.PathLike,)
    if isinstance(source, list | tuple) and all(isinstance(entry, kinds) for entry in source):
        return [Path(entry) for entry in source]
    return []


def source_name(source: Source, *, strings_are_paths: bool = True) -> str:
    """What messages call the `source`. See `paths_of` for `strings_are_paths`."""
    names = [str(path) for path in paths_of(source, strings_are_paths=strings_are_paths)]
    if not names:
        return "the DataFrame" if hasattr(source, "columns") else "the records"
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more files"


def folder_entries(folder: Path) -> list[Path]:
    """The entries of a `folder` by name, with batch2 before batch10, less hidden files and Excel's lock files."""
    try:
        entries = [path for path in folder.iterdir() if not path.name.startswith((".", "~$"))]
    except OSError as error:
        raise UserError(f"the folder cannot be read ({error.strerror}). Check its permissions.") from None
    return sorted(entries, key=lambda path: (re.sub(r"\d+", lambda n: n[0].zfill(20), path.stem.casefold()), path))


@dataclass
class Parts:
    """The tables of a source, opened in turn. After the last, `report` covers them all."""

    source: Source
    context: ReadContext
    """The context of the table that is being read, or of the whole once all have been read."""

    @property
    def report(self) -> ReadReport:
        return self.context.report

    def __iter__(self) -> Iterator[tuple[Table, ReadContext]]:
        whole, reports = self.context, []
        for table, context in self._tables(whole):
            self.context = context
            yield table, context
            reports.append(context.report)
        self.context = replace(whole, report=total(whole.report.source, reports))
        self.report.passed_over = [*whole.report.passed_over, *(name for at in reports for name in at.passed_over)]
        self.report.warnings += whole.report.warnings

    def _tables(self, whole: ReadContext) -> Iterator[tuple[Table, ReadContext]]:
        paths = paths_of(self.source, strings_are_paths=whole.needs_labels)
        only = replace(whole, report=ReadReport(whole.report.source))
        if not paths:
            yield memory_table(self.source, only), only
        elif whole.options.task == "images" and not whole.needs_labels and all(map(os.path.isdir, paths)):
            yield pictures.folder_table(paths, only), only
        else:
            files = {file.absolute(): file for path in paths for file in _files(path, whole)}
            for file, options in _chosen([(file, file.stem) for file in files.values()], whole.options):
                self.context = replace(whole, name=file.name, folder=file.parent, report=ReadReport(str(file)))
                tabs = file_tables(file, replace(self.context, options=options))
                for (table, context), of_tab in _chosen([(tab, tab[1].report.sheet or "") for tab in tabs], options):
                    yield table, replace(context, options=of_tab)


def _chosen(parts: list[tuple[Any, str]], options: ReadOptions) -> list[tuple[Any, ReadOptions]]:
    """Of some named files or tabs, those to read and their options: the one that --annotator names, or else all."""
    named = [(part, replace(options, annotator=None)) for part, name in parts if name == options.annotator]
    return named if named and len(parts) > 1 else [(part, options) for part, _ in parts]


def _files(path: Path, whole: ReadContext) -> list[Path]:
    """The `path` itself, or the tables in it if it is a folder."""
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        return [path]
    suffixes = _TABLES if whole.needs_labels else (*_TABLES, ".txt")
    files, others = list[Path](), list[Path]()
    for entry in folder_entries(path):
        (files if entry.suffix.lower() in suffixes and not entry.is_dir() else others).append(entry)
    if not files:
        raise UserError("this folder holds no CSV, xlsx, JSON or Parquet file. Give the path of a file.")
    whole.report.passed_over += [entry.name for entry in others]
    if doubtful := [entry.name for entry in others if _may_hold_labels(entry)]:
        whole.report.warn(f"In {path}, {listed(doubtful)} is not read. If it holds labels, give its path too.")
    return files


def _may_hold_labels(entry: Path) -> bool:
    if entry.is_dir():
        return any(inner.suffix.lower() in _TABLES for inner in entry.glob("*"))
    return entry.suffix.lower() in _MAY_HOLD_LABELS


@contextmanager
def reading(
    source: Source, rules: LabelRules | None, options: ReadOptions, *, needs_labels: bool = True
) -> Iterator[Parts]:
    """Open a source's tables. A `UserError` in the block gets the name of the file or tab that is being read.

    Args:
        source: A file, a folder, a list of either, a DataFrame or a list of records.
        rules: The study's labels, or None to take the labels that the source uses.
        options: The task, and what the user says about the file, such as which columns to read.
        needs_labels: False where only the items are wanted.
    """
    if isinstance(source, Iterator):
        source = list(source)
    if options.task == "preference":
        rules = choices.rules(rules, options)
    kind, report = label_type(options.task), ReadReport(source_name(source, strings_are_paths=needs_labels))
    parts = Parts(source, ReadContext("labels", options, kind, kind.vocabulary(rules, options), needs_labels, report))
    # A reading makes millions of objects and no cycles, so the collector would only walk them again and again.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield parts
    except UserError as error:
        # What was noted on the way, such as the encoding, is often the cause.
        notes = "".join(f"\nNote: {warning}" for warning in parts.report.warnings)
        error.args = (f"{parts.report.source}: {error}{notes}",)
        raise
    except (MemoryError, RecursionError) as error:
        problem = _TOO_LARGE if isinstance(error, MemoryError) else limits.NESTING.error()
        raise UserError(f"{parts.report.source}: {problem}") from None
    finally:
        if was_collecting:
            gc.enable()
