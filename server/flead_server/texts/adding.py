"""Adding a batch of texts, which reopens a study that has finished."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from flead_common.errors import UserError
from flead_common.files import write_file
from flead_common.items.annotations import group_key, shown
from flead_common.study.settings import Settings
from flead_common.tables import Item
from flead_common.tables.phrases import listed, quoted
from flead_common.texts.assignment import key_of
from flead_server.membership.administration import editing
from flead_server.membership.rollback import require_none_pending
from flead_server.storage import stored
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.checks import read_checks
from flead_server.texts.files import RemovedItem, TextFiles, all_items, batches, kept_items, write_batch
from flead_server.texts.open_sample import wanted_ballot
from flead_server.texts.progress import read_progress

MOST_ITEMS = 1_000_000
_ROUNDS = re.compile(rb"""^(["']?rounds["']?[ \t]*:\s*)["']?\+?[0-9]+["']?""", re.MULTILINE)


@dataclass(frozen=True)
class AddedBatch:
    added: int
    left_out: int
    """How many of the given items were in the study already, and were not added again."""
    total: int
    more_rounds: int
    """By how much `rounds` was raised, so that the new labels are trained on."""
    shown_otherwise: int = 0
    """How many left-out items came with different extra columns to show. The study keeps the earlier values."""
    removed_before: int = 0
    """How many of the given items had been taken out by `flead remove`, and stay out."""


@dataclass(frozen=True)
class _Reopening:
    per_batch: int
    """The study's `rounds`, before a batch first raised it."""
    until: int


def check_first_batch(items: Sequence[Item], settings: Settings) -> None:
    if settings.task == "features":
        raise UserError("task: people cannot label vectors, so such a study hands out none. Leave the texts out.")
    if settings.open_sample >= len(items):
        raise UserError(
            f"open_sample: it would take all {len(items):,} items of the first batch, and leave none to train on. "
            "Lower it, or give more texts."
        )


def _check_open_sample(files: TextFiles, settings: Settings, size: int, new: int) -> None:
    """Refuse an open sample for a later batch of `new` items, unless the terms allow it and it can be summed."""
    if not 0 <= size <= settings.open_sample:
        raise UserError(
            f"--open-sample: {size} is not allowed. Annotators agreed to open_sample: {settings.open_sample}, the most "
            "for each batch. Use a number from 0 to that."
        )
    if size >= new:
        raise UserError(
            f"--open-sample: {size:,} would leave none of the {new:,} new items to train on, and votes travel with "
            "answers to those. Lower it, or give more texts that the study lacks."
        )
    if wanted_ballot(files, settings) and not _is_labelled(files.study, settings, must_be_closed=True):
        raise UserError(
            "--open-sample: the votes on the last open sample have not been summed, and a study collects one at a "
            "time. Wait for them, or use 'flead close', and then add this batch."
        )


def _is_labelled(folder: StudyFolder, settings: Settings, *, must_be_closed: bool = False) -> bool:
    """Whether the work on the newest batch is over: the study has finished since, or all who had begun are done."""
    files, newest = TextFiles(folder), Checkpoints(folder.checkpoints).newest_record()
    if newest and newest.finished and newest.time > batches(files)[-1].time:
        return True
    begun = [each.is_done for each in read_progress(folder, settings).values() if each.labelled]
    return not must_be_closed and bool(begun) and all(begun)


def next_to_be_labelled(folder: StudyFolder, settings: Settings) -> int:
    """The first batch that guidelines which come now apply to."""
    count = TextFiles(folder).batch_count
    return count + (not count or _is_labelled(folder, settings))


def _require_new_ids(new: Sequence[Item], known: Sequence[Item]) -> None:
    """Refuse an id that the study has only for other texts. A text's spans may share an id."""
    ids = {item.id for item in new if item.id}
    namesakes = [item for item in known if item.id in ids]
    by_id, texts = {item.id: item for item in namesakes}, {(item.id, group_key(item.texts)) for item in namesakes}
    if taken := {
        item.id: by_id[item.id]
        for item in new
        if item.id and item.id in by_id and (item.id, group_key(item.texts)) not in texts
    }:
        name, item = next(iter(taken.items()))
        others = f" So {'are' if len(taken) > 2 else 'is'} {listed(list(taken)[1:])}." if len(taken) > 1 else ""
        raise UserError(
            f"The id {quoted(name)} is in the study already, with another text: {quoted(shown(item.texts)[0])}."
            f"{others} Nothing was added, since a text that was handed out cannot change. Give new texts new ids, or "
            "remove the column of ids."
        )


def rounds_for_batches(folder: StudyFolder) -> int:
    """The `rounds` that the last batch called for, or 0."""
    path = TextFiles(folder).reopening
    return stored.read(path, _Reopening).until if path.exists() else 0


def _plan_rounds(files: TextFiles, settings: Settings) -> None:
    """Plan as many rounds for a new batch as the first had, not counting a round that someone may have answered."""
    newest = Checkpoints(files.study.checkpoints).newest_record()
    spent = newest.round if newest else 0
    if spent < settings.rounds and any(each.is_done for each in read_progress(files.study, settings).values()):
        spent += 1
    per_batch = stored.read(files.reopening, _Reopening).per_batch if files.reopening.exists() else settings.rounds
    if spent + per_batch > settings.rounds:
        stored.store(files.reopening, asdict(_Reopening(per_batch, spent + per_batch)))


def _has_model_without_sums(folder: StudyFolder) -> bool:
    """Whether an earlier version fitted the one-visit model, so that it has no stored sums.

    Such a model stands until `rounds` is raised, which a model that is fitted to sums never needs.
    """
    return any(Checkpoints(folder.checkpoints).rounds()) and not read_sums(folder)


def _set_rounds(folder: StudyFolder, rounds: int) -> None:
    """Rewrite only the `rounds` line of study.yaml, so that the operator's comments stay."""
    before = folder.study_yaml.read_bytes()
    after, found = _ROUNDS.subn(rb"\g<1>%d" % rounds, before)
    write_file(folder.study_yaml, after if found else before + b"\nrounds: %d\n" % rounds)


def plan_after_withdrawal(folder: StudyFolder) -> None:
    """Drop the rounds that were added for later batches, since retrained rounds take every batch at once."""
    files = TextFiles(folder)
    if not files.reopening.exists():
        return
    with editing(folder):
        plan, newest = stored.read(files.reopening, _Reopening), Checkpoints(folder.checkpoints).newest_record()
        if (until := (newest.round if newest else 0) + plan.per_batch) < plan.until:
            if folder.settings().rounds == plan.until:
                _set_rounds(folder, until)
            stored.store(files.reopening, asdict(_Reopening(plan.per_batch, until)))


def add_batch(
    folder: StudyFolder, items: Sequence[Item], open_sample: int = 0, *, is_chosen: bool = False
) -> AddedBatch:
    """Add those `items`, which must be distinct, that the study lacks. If interrupted, a rerun completes it."""
    files = TextFiles(folder)
    with editing(folder):
        require_none_pending(folder)
        settings, known = folder.settings(), list(kept_items(files).values())
        removed, given = {item.key for item in all_items(files) if isinstance(item, RemovedItem)}, len(items)
        items = [item for item in items if key_of(item.texts) not in removed]
        beside = {key_of(item.texts): item.extras for item in known}
        beside |= {key_of(item.texts): item.extras for item, _ in read_checks(files)}
        new = [item for item in items if key_of(item.texts) not in beside]
        otherwise = sum(beside.get(key_of(item.texts), item.extras) != item.extras for item in items if item.extras)
        _require_new_ids(new, known)
        if new and not known:
            check_first_batch(new, settings)
        if open_sample and not known and open_sample != settings.open_sample:
            raise UserError("--open-sample: the first batch's sample is open_sample in study.yaml. Set it there.")
        if open_sample and known:
            _check_open_sample(files, settings, open_sample, len(new))
        if len(known) + len(new) > MOST_ITEMS:
            raise UserError(
                f"A study hands out {MOST_ITEMS:,} items at most, not {len(known) + len(new):,}. Add fewer."
            )
        if known and new and len(known[0].texts) != len(new[0].texts):
            raise UserError(
                f"The study's items have {len(known[0].texts)} text(s) each, and these have {len(new[0].texts)}. "
                "Name their columns with --text-column."
            )
        if new:
            if not settings.one_visit or _has_model_without_sums(folder):
                _plan_rounds(files, settings)
            with files.locked():
                write_batch(files, settings.task, new, open_sample, is_chosen=is_chosen)
        # Raise `rounds` only after the batch is written, or a new round would take the old labels for the new.
        if (rounds := max(settings.rounds, rounds_for_batches(folder))) > settings.rounds:
            _set_rounds(folder, rounds)
    total, more_rounds = len(known) + len(new), rounds - settings.rounds
    return AddedBatch(len(new), len(items) - len(new), total, more_rounds, otherwise, given - len(items))
