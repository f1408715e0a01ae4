"""How far annotators have come with their texts, and how many texts a study needs."""

from collections.abc import Mapping
from dataclasses import dataclass

from flead_common.study.settings import Settings
from flead_common.texts.calls import ProgressReport
from flead_server.storage.folder import StudyFolder
from flead_server.texts.assignments import current_plan
from flead_server.texts.files import TextFiles
from flead_server.texts.reports import read_reports


def assignment_warnings(folder: StudyFolder, settings: Settings) -> list[str]:
    if not settings.has_texts or settings.one_visit:
        return []
    plan, needed = current_plan(TextFiles(folder), settings), settings.min_labels
    smallest = min(
        (len(set(assigned.items).difference(plan.open_items)) for assigned in plan.assignments.values()), default=needed
    )
    if not plan.batches or smallest >= needed:
        return []
    remedies = ["add texts", *["raise overlap"] * (settings.copies < len(plan.assignments))]
    return [
        f"The smallest share has {smallest:,} items to train on, and an annotator with fewer than {needed:,} labels "
        f"sends nothing. To mend that, {', or '.join(remedies)}."
    ]


@dataclass(frozen=True)
class Progress:
    assigned: int
    labelled: int
    is_done: bool


def read_progress(folder: StudyFolder, settings: Settings) -> Mapping[str, Progress]:
    """For everyone who is invited. Empty in a study without texts."""
    if not settings.has_texts:
        return {}
    files = TextFiles(folder)
    assignments, reports = current_plan(files, settings).assignments, read_reports(files)
    progress = {}
    for name, assigned in sorted(assignments.items()):
        report = reports.get(name, ProgressReport())
        progress[name] = Progress(
            len(assigned.items), min(report.labelled, len(assigned.items)), assigned.is_done(report)
        )
    return progress
