"""`progress.json`: what each annotator last said of their progress."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from flead_common.study import records
from flead_common.texts.calls import ProgressReport
from flead_server.storage import stored
from flead_server.storage.stored import cached
from flead_server.texts.files import TextFiles


def _read(path: Path) -> Mapping[str, ProgressReport]:
    return stored.load(path, lambda raw: records.load(dict[str, ProgressReport], raw["annotators"]))


def read_reports(files: TextFiles) -> Mapping[str, ProgressReport]:
    return cached(files.progress, _read) if files.progress.exists() else {}


def write_reports(files: TextFiles, reports: Mapping[str, ProgressReport]) -> None:
    """Replace all progress reports. The caller holds `files.locked()`."""
    stored.store(files.progress, {"annotators": {name: asdict(report) for name, report in reports.items()}})


def note_report(files: TextFiles, name: str, report: ProgressReport) -> None:
    if report != read_reports(files).get(name):
        with files.locked():
            write_reports(files, {**read_reports(files), name: report})
