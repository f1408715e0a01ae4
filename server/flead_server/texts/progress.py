"""How far annotators have come with their texts, and how many texts a study needs."""

from collections.abc import Mapping
from dataclasses import dataclass

from flead_common.study.settings import Settings
from flead_common.texts.calls import ProgressReport
from flead_server.storage.folder import StudyFolder
from flead_server.texts.assignments import plan_summary
from flead_server.texts.files import TextFiles, read_reports


def assignment_warnings(folder: StudyFolder, settings: Settings) -> list[str]:
    if not settings.has_texts or settings.one_visit:
        return []
    plan, needed = plan_summary(TextFiles(folder), settings), settings.min_labels
    smallest = min((assigned.to_train_on for assigned in plan.assignments.values()), default=needed)
    if not (plan.batches and plan.is_dealt) or smallest >= needed:
        return []
    remedies = ["add texts", *["raise overlap"] * (settings.copies < len(plan.assignments))]
    return [
        f"The smallest share has {smallest:,} items to train on, and an annotator with fewer than {needed:,} labels "
        f"sends nothing. To mend that, {', or '.join(remedies)}."
    ]


def dealing_warnings(folder: StudyFolder, settings: Settings) -> list[str]:
    if not settings.has_texts or (plan := plan_summary(TextFiles(folder), settings)).is_dealt or not plan.assignments:
        return []
    return [
        "The texts have not been dealt since the study last changed, so the shares are as they were, and a newcomer "
        "has none yet. The server deals them before it hands any out, and so do 'flead add' and 'flead sheet'."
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
    assignments, reports = plan_summary(files, settings).assignments, read_reports(files)
    progress = {}
    for name, assigned in sorted(assignments.items()):
        report = reports.get(name, ProgressReport())
        progress[name] = Progress(assigned.items, min(report.labelled, assigned.items), assigned.is_done(report))
    return progress
