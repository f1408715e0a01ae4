"""`shares.json`: the items assigned to each annotator. After a change of annotators or batches, a read reassigns."""

import random
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from flead_common.errors import UserError
from flead_common.seeds import derive_seed
from flead_common.study.settings import Settings
from flead_common.tables import Item
from flead_common.texts.assignment import AssignedItem, Assignment, key_of
from flead_common.texts.calls import ProgressReport
from flead_common.texts.tally import most_blanks
from flead_server.membership.administration import find_annotator
from flead_server.membership.roster import cached_roster
from flead_server.storage import stored, summaries
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import Identity
from flead_server.storage.stored import cached
from flead_server.texts.allocation import allocate
from flead_server.texts.files import (
    TextFiles,
    all_items,
    batch_numbers,
    batches,
    item_count,
    lasting_key,
    read_guidelines,
    read_reports,
    removed_numbers,
    write_reports,
)

LARGE_STUDY = 30_000
"""The texts' copies in all. With more, dealing takes too long for a command that only reports."""


@dataclass(frozen=True)
class _Edition:
    edition: int = 0
    """That of the plan in which the assignment last gained items."""
    labelled_before: int = 0
    """How many items the annotator had labelled then."""

    def is_done(self, report: ProgressReport) -> bool:
        return report.done_with == self.edition


@dataclass(frozen=True)
class AssignmentRecord(_Edition):
    items: list[int] = field(default_factory=list)
    fixed: int = 0
    """How many leading items cannot be reassigned: they are in a spreadsheet, or the annotator had reached them."""

    def reached(self, report: ProgressReport) -> int:
        return len(self.items) if self.is_done(report) else max(self.fixed, report.labelled)

    def without(self, removed: Collection[int]) -> "AssignmentRecord":
        fixed = sum(item not in removed for item in self.items[: self.fixed])
        return replace(self, items=[item for item in self.items if item not in removed], fixed=fixed)


@dataclass(frozen=True)
class Departed:
    """A revoked annotator's assignment and progress. If invited again, as after a lost kit, they resume from it."""

    assignment: Annotated[AssignmentRecord, Field(alias="hand")]
    report: ProgressReport

    @property
    def labelled(self) -> list[int]:
        return self.assignment.items[: self.report.labelled]


@dataclass(frozen=True)
class _Deal:
    """What the texts were last dealt for."""

    edition: int = 0
    """Rises with every deal."""
    batches: int = 0
    overlap: int = 0
    open_sample: int = 0
    open_items: list[int] = field(default_factory=list)
    """The items of all batches' open samples, removed ones included."""
    removed: list[int] = field(default_factory=list)
    """The items whose texts were removed. They are in no assignment, and keep their places in a `history`."""


@dataclass(frozen=True)
class AssignmentPlan(_Deal):
    assignments: Annotated[Mapping[str, AssignmentRecord], Field(alias="hands")] = field(default_factory=dict)
    left_behind: list[int] = field(default_factory=list)
    """An item once for each annotator who labelled it and then left."""
    history: Mapping[str, list[int]] = field(default_factory=dict)
    """By annotator, all items outside the open sample that they may have been sent, in the order of assignment."""
    departed: Mapping[str, Departed] = field(default_factory=dict)
    sheets: Mapping[str, list[list[int]]] = field(default_factory=dict)
    """By annotator, the items that each of their spreadsheets was the first to have."""

    def offered(self, name: str) -> list[int]:
        """The `history` of `name`, of which a one-visit upload covers a prefix. It only grows once they connect."""
        return self.history.get(name, [])


@dataclass(frozen=True)
class AssignmentSize(_Edition):
    """An `AssignmentRecord`, with counts in place of items."""

    items: int = 0
    offered: int = 0
    to_train_on: int = 0


@dataclass(frozen=True, kw_only=True)
class PlanSummary(_Deal):
    """An `AssignmentPlan`, without what grows with the number of texts."""

    assignments: dict[str, AssignmentSize]
    is_dealt: bool
    """False if the texts are due to be dealt again. Those who are waiting for that have the next edition."""

    @classmethod
    def of(cls, plan: AssignmentPlan) -> "PlanSummary":
        opened = set(plan.open_items)
        sizes = {
            name: AssignmentSize(
                own.edition,
                own.labelled_before,
                items=len(own.items),
                offered=len(plan.offered(name)),
                to_train_on=len(own.items) - len(opened.intersection(own.items)),
            )
            for name, own in plan.assignments.items()
        }
        deal = {each.name: getattr(plan, each.name) for each in fields(_Deal)}
        return cls(**deal, assignments=sizes, is_dealt=plan.history.keys() >= plan.assignments.keys())


def require_texts(folder: StudyFolder, settings: Settings) -> None:
    if not settings.has_texts:
        raise UserError(
            f"{folder.path} hands out no texts: its annotators bring their own. For a study that does, run "
            "'flead init' with --texts."
        )


def _read(path: Path) -> AssignmentPlan:
    return stored.read(path, AssignmentPlan) if path.exists() else AssignmentPlan()


def last_dealt(files: TextFiles) -> AssignmentPlan:
    """The stored plan, which may be out of date."""
    return cached(files.assignments, _read)


def write_plan(files: TextFiles, plan: AssignmentPlan) -> None:
    """The caller holds `files.locked()`."""
    stored.store(files.assignments, TypeAdapter(AssignmentPlan).dump_python(plan, by_alias=True), indent=None)
    summaries.keep(files.assignments, PlanSummary.of(plan))


def _invited(folder: StudyFolder) -> frozenset[str]:
    return frozenset(cached_roster(folder).invited())


def _summarise(path: Path) -> PlanSummary:
    return PlanSummary.of(cached(path, _read))


def _is_current(files: TextFiles, settings: Settings) -> bool:
    known = summaries.summary_of(files.assignments, PlanSummary, _summarise)
    basis = (known.batches, known.overlap, known.open_sample, frozenset(known.assignments), known.removed)
    return known.is_dealt and basis == (
        files.batch_count,
        settings.copies,
        settings.open_sample,
        _invited(files.study),
        removed_numbers(files),
    )


def _draw_open_items(files: TextFiles, settings: Settings, study: str) -> list[int]:
    drawn: list[int] = []
    for batch, (name, numbers) in zip(batches(files), batch_numbers(files).items(), strict=True):
        seed = derive_seed("open sample", study, *[name] * (name > 1))
        if size := settings.open_sample if name == 1 else min(batch.open_sample, settings.open_sample):
            drawn += random.Random(seed).sample(numbers, len(numbers))[:size]
    return drawn


def open_samples(files: TextFiles, plan: AssignmentPlan) -> dict[int, dict[str, int]]:
    """For each batch that has an open sample, the number of each of its items by key, in the ballot's order."""
    items = all_items(files) if plan.open_items else []
    samples = {
        batch: dict(sorted((lasting_key(items[each]), each) for each in plan.open_items if each in numbers))
        for batch, numbers in batch_numbers(files).items()
    }
    return {batch: sample for batch, sample in samples.items() if sample}


def current_plan(files: TextFiles, settings: Settings) -> AssignmentPlan:
    """Who has which items. The texts are dealt first if the annotators, the batches or the settings have changed."""
    if _is_current(files, settings):
        return last_dealt(files)
    with files.locked():
        return _brought_up_to_date(files, settings)


def is_large(files: TextFiles, settings: Settings) -> bool:
    """Whether dealing takes too long for a command that only reports."""
    return item_count(files) * min(settings.copies, len(_invited(files.study)) or 1) > LARGE_STUDY


def plan_summary(files: TextFiles, settings: Settings, *, must_deal: bool = False) -> PlanSummary:
    """The summary of `current_plan`, but a large study is left as it was last dealt, unless one `must_deal`."""
    if not (is_current := _is_current(files, settings)) and (must_deal or not is_large(files, settings)):
        is_current = bool(current_plan(files, settings))
    known = summaries.summary_of(files.assignments, PlanSummary, _summarise)
    if is_current:
        return known
    sizes = {name: known.assignments.get(name, AssignmentSize(known.edition + 1)) for name in _invited(files.study)}
    if known.batches != files.batch_count:
        sizes = {name: replace(own, edition=known.edition + 1) for name, own in sizes.items()}
    return replace(known, assignments=sizes, is_dealt=False)


def _brought_up_to_date(files: TextFiles, settings: Settings) -> AssignmentPlan:
    """Deal the texts again, unless nothing has changed since they last were. The caller holds the lock."""
    known = last_dealt(files)
    if _is_current(files, settings):
        return known
    names, reports, study = _invited(files.study), dict(read_reports(files)), Identity.read(files.study).id
    assignments = {name: known.assignments.get(name, AssignmentRecord()) for name in names}
    departed, left_behind = dict(known.departed), Counter(known.left_behind)
    for name in known.assignments.keys() - names:
        departed[name] = Departed(known.assignments[name], reports.get(name, ProgressReport()))
        left_behind.update(departed[name].labelled)
    for name in (returning := (names - known.assignments.keys()) & known.history.keys()):
        before = departed.pop(name, Departed(AssignmentRecord(), ProgressReport()))
        assignments[name], reports[name] = before.assignment, before.report
        left_behind.subtract(before.labelled)
    removed = set(removed_numbers(files))
    assignments = {name: assigned.without(removed) for name, assigned in assignments.items()}
    reached = {name: assigned.reached(reports.get(name, ProgressReport())) for name, assigned in assignments.items()}
    # A browser reports no progress before it sends, so any item of a link that is in use may have a label.
    everyone = cached_roster(files.study).everyone()
    reached |= {name: len(assignments[name].items) for name in names & reports.keys() if everyone[name].is_link}
    open_items, edition = _draw_open_items(files, settings, study), known.edition + 1
    allocated = allocate(
        {name: assigned.items for name, assigned in assignments.items()},
        items=item_count(files),
        overlap=settings.copies,
        common=frozenset(open_items) - removed,
        fixed=reached,
        left_behind=list(left_behind.elements()),
        returning=returning,
        groups=cached_roster(files.study).groups(),
        removed=removed,
        rng=random.Random(derive_seed("deal", study, edition)),
    )
    history, opened = dict(known.history), set(open_items)
    for name, old in assignments.items():
        has_gained = not set(old.items).issuperset(allocated[name])
        labelled = reports.get(name, ProgressReport()).labelled if has_gained else old.labelled_before
        assignments[name] = AssignmentRecord(
            edition if has_gained else old.edition, labelled, allocated[name], reached[name]
        )
        seen = known.offered(name) if name in reports else []
        history[name] = [item for item in dict.fromkeys([*seen, *allocated[name]]) if item not in opened]
    new = AssignmentPlan(
        edition,
        files.batch_count,
        settings.copies,
        settings.open_sample,
        open_items,
        sorted(removed),
        assignments,
        sorted(left_behind.elements()),
        history,
        departed,
        known.sheets,
    )
    write_plan(files, new)
    write_reports(files, {name: report for name, report in reports.items() if name in names})
    return new


def forget_progress(files: TextFiles, settings: Settings, name: str) -> None:
    """Delete the progress of an annotator who is being withdrawn. The record of their assigned items stays."""
    with files.locked():
        plan = _brought_up_to_date(files, settings)
        departed = {other: each for other, each in plan.departed.items() if other != name}
        write_plan(files, replace(plan, departed=departed))


def assignment_of(files: TextFiles, plan: AssignmentPlan, name: str) -> Assignment:
    """What the server sends the annotator `name`: their items, the guidelines, and the open samples."""
    items, opened, assigned = all_items(files), set(plan.open_items), plan.assignments[name]
    former = sorted(set(plan.offered(name)).difference(assigned.items, plan.removed))

    def listed(numbers: list[int], *, is_former: bool) -> tuple[AssignedItem, ...]:
        return tuple(
            AssignedItem(key_of(item.texts), item.texts, number in opened, item.id, item.extras, is_former)
            for number in numbers
            for item in [items[number]]
        )

    own, samples = listed(assigned.items, is_former=False), tuple(map(tuple, open_samples(files, plan).values()))
    blanks = most_blanks(len(samples[-1]) if samples else 0, len(plan.assignments))
    return Assignment(assigned.edition, read_guidelines(files), own, listed(former, is_former=True), blanks, samples)


@dataclass(frozen=True)
class Sheet:
    items: list[Item]
    open_rows: set[int]
    """The places in `items` of those that are in an open sample."""
    left_out: int
    """How many of the annotator's items it lacks, since earlier sheets had them."""
    guidelines: str


def assignment_for_sheet(
    folder: StudyFolder, name: str, write: Callable[[Sheet], None] = lambda _: None, *, whole: bool = False
) -> Sheet:
    """Pass an annotator's next spreadsheet to `write`, and then fix its items, since a spreadsheet cannot be recalled.

    It has the items that no earlier one had, or else those of the last one again. With `whole`, it has all of them.
    Once `write` has succeeded, no item is moved to a newcomer.
    """
    settings, files = folder.settings(), TextFiles(folder)
    require_texts(folder, settings)
    name = find_annotator(folder, name).name
    with files.locked():
        # The items come first, so that the plan fits in the memory that their parsing has left.
        items, plan = all_items(files), _brought_up_to_date(files, settings)
        if (assigned := plan.assignments.get(name)) is None:
            raise UserError(f"{name} is no longer in the study, and has no share. Invite them again first.")
        sheets, opened = plan.sheets.get(name, []), set(plan.open_items)
        if new := sorted(set(assigned.items).difference(*sheets)):
            sheets = [*sheets, new]
        earlier = set() if whole else set().union(*sheets[:-1])
        rows = [each for each in assigned.items if each not in earlier] or assigned.items
        open_rows = {place for place, each in enumerate(rows) if each in opened}
        sheet = Sheet(
            [items[each] for each in rows], open_rows, len(assigned.items) - len(rows), read_guidelines(files)
        )
        write(sheet)
        fixed = {**plan.assignments, name: replace(assigned, fixed=len(assigned.items))}
        write_plan(files, replace(plan, assignments=fixed, sheets={**plan.sheets, name: sheets}))
    return sheet
