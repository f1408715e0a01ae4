"""A withdrawal in words: the operator's forecast of what it deletes, and the annotator's receipt.

The receipt is for the annotator, so it names nobody else.
"""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from flead_common.study.settings import FEWEST_IN_A_SUM, Settings
from flead_common.tables.phrases import counted
from flead_server.events import timestamp
from flead_server.membership.ledger import Deletion, Withdrawal
from flead_server.membership.roster import Roster
from flead_server.monitoring.cautions import few_of
from flead_server.storage.folder import StudyFolder
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.demand import leavers
from flead_server.withdrawal.loss import Influence

VERSION = 1
_NO_RECALL = "Models already exported or sent to clients cannot be recalled."


def receipt_path(folder: StudyFolder, withdrawal: Withdrawal) -> Path:
    return folder.receipts / f"withdrawal-{withdrawal.number:04d}.txt"


def lost_rounds(loss: Deletion) -> str:
    first = loss.back_to + 1
    return f"round {first}" if first == loss.completed else f"rounds {first} to {loss.completed}"


def _deletions(loss: Deletion) -> Iterator[str]:
    if loss.completed > loss.back_to and loss.sums is not None:
        yield "every model that rests on their answers"
    elif loss.completed > loss.back_to:
        yield f"the models and held-out scores of {lost_rounds(loss)}, with the server optimiser's state"
    if damaged := sum(name.startswith("damaged-") for name in loss.checkpoints):
        yield f"{counted(damaged, 'damaged checkpoint')} that had been set aside"
    for number in loss.final_scores:
        yield f"the final score of round {number}, a sum that may include theirs"
    if answers := sum(not name.endswith(".json") for name in loss.answers):
        yield f"{counted(answers, 'stored answer')} to the open {'round' if loss.sums is None else 'sum'}"


def _about_texts(settings: Settings) -> Iterator[str]:
    if settings.has_texts:
        yield (
            "Their count of labels is deleted, and the texts that they had not labelled go to others. The study keeps "
            "which texts were dealt to them."
        )
    if settings.open_sample:
        yield (
            "If their votes are in the open sample's totals, those totals stay. They name nobody, and summing again "
            "without this annotator would reveal their votes."
        )


def _what_is_left(settings: Settings, loss: Deletion, lost_sums: int) -> str:
    if not loss.sums:
        start = f"the model of round {loss.back_to}" if loss.back_to else "its starting model"
        return (
            "The study's folder holds none of their updates or held-out scores, and no model that they influenced."
            + f" Training goes on from {start}, which owes nothing to them." * (loss.sums is None)
        )
    found = (
        "The study's folder holds no model that they influenced. When this was written, their answers were still in "
        f"{counted(loss.sums, 'stored sum')}."
    )
    if lost_sums >= loss.sums:
        return (
            f"{found} The server deletes every such sum whole as soon as it runs, and their upload is never opened "
            "alone. The operator can tell when it has been done."
        )
    how = (
        "as soon as the key holders have connected. For that they open this annotator's upload alone, under twice the "
        f"noise, which stays within the study's bound (epsilon {settings.epsilon:g}). A sum that cannot be mended is "
        "deleted whole"
        if settings.privacy == "secure"
        else "as soon as it runs"
    )
    return (
        f"{found} The server takes them out and deletes their upload {how}. No model is made of such a sum before "
        "that. The operator can tell when it has been done."
    )


def receipt(
    study: str, settings: Settings, withdrawal: Withdrawal, loss: Deletion, done_at: float, lost_sums: int
) -> str:
    """The text of an annotator's receipt.

    Args:
        study: The study's id.
        settings: The study's settings.
        withdrawal: Its entry in the ledger.
        loss: What was deleted.
        done_at: When, in seconds since 1970.
        lost_sums: How many of the sums with their answers must be deleted whole.
    """
    paragraphs = [
        f"Every kit of theirs is revoked. {_what_is_left(settings, loss, lost_sums)}",
        f"{_NO_RECALL} They may hold this annotator's work. Neither does a withdrawal reach backups of the study's "
        "folder, or the scores of the whole study that logs and monitoring have recorded.",
        *_about_texts(settings),
        "The study keeps their name, the fingerprints of their kits, the time of any request to leave, and the audit "
        "log, which says when and from which address they connected, and in which rounds they took part.",
    ]
    deleted = [f"- {line}" for line in _deletions(loss)] or ["- nothing, since nothing stored depended on them"]
    folders = [textwrap.fill(f"Checkpoints deleted: {', '.join(loss.checkpoints)}", 100, break_on_hyphens=False)]
    facts = (
        f"Study:     {study}\nAnnotator: {withdrawal.name}\n"
        f"Begun:     {timestamp(withdrawal.begun_at)}\nDone:      {timestamp(done_at)}"
    )
    parts = [f"FLEAD receipt of withdrawal {withdrawal.number} (format version {VERSION})", facts]
    parts += ["\n".join(["Deleted:", *deleted]), *(folders if loss.checkpoints else [])]
    return "\n\n".join([*parts, *(textwrap.fill(paragraph, 100) for paragraph in paragraphs)]) + "\n"


@dataclass(frozen=True)
class AffectedSum:
    """What a withdrawal does to one opened sum that holds the withdrawn annotator's answers."""

    others: dict[str, int]
    """How many answers each other annotator has in the sum."""
    holders: list[str]
    why_lost: str
    """Why the whole sum must be deleted. Empty if the one upload can be subtracted, and the others kept."""


def affected_sums(folder: StudyFolder, settings: Settings, name: str) -> list[AffectedSum]:
    """What a withdrawal does to the opened sums of a one-visit study. Nothing here changes a file."""
    sums = read_sums(folder)
    leaving = {name, *(each for _, each in leavers(folder, sums))}
    nodes = {other: each.node for other, each in Roster(folder.roster).with_kits().items() if other != name}
    return [
        AffectedSum(
            {other: own.answers for other, own in each.senders.items() if other not in leaving},
            [holder.name for holder in each.holders],
            each.why_lost(leaving, nodes, settings.fewest_in_a_sum),
        )
        for each in sums
        if name in each.senders
    ]


def forecast(folder: StudyFolder, settings: Settings, name: str) -> Iterator[str]:
    """What withdrawing `name` would delete and cost, line by line. Nothing is changed."""
    influence = Influence(folder, settings, name)
    loss, sums = influence.loss(), affected_sums(folder, settings, name)
    if lost := [f"  - {line}" for line in _deletions(loss)]:
        yield from (f"Withdrawing {name} revokes their kits, and deletes for good:", *lost)
    elif loss.sums:
        yield f"Withdrawing {name} revokes their kits."
    else:
        spared = "no round" if loss.sums is None else "nothing"
        yield f"Withdrawing {name} revokes their kits. Nothing stored depends on them, so {spared} is lost."
    if loss.sums is not None:
        yield from _about_sums(sums)
    elif loss.completed > loss.back_to:
        yield f"The other annotators must connect again, with their label files, to train {lost_rounds(loss)} anew."
        yield from _caveats(influence, settings, loss)
    elif loss.completed in loss.final_scores:
        yield "The other annotators must connect again if the final model is to have a score."
    if not Roster(folder.roster).with_signups()[name].is_helper:
        # A one-visit study that keeps a model waits for nobody.
        keeps_model = loss.sums is not None and (loss.back_to or any(not each.why_lost for each in sums))
        yield from (*(() if keeps_model else _shortfall(folder, settings, name)), *_about_texts(settings), _NO_RECALL)


def _about_sums(sums: list[AffectedSum]) -> Iterator[str]:
    for each in (each for each in sums if each.why_lost and each.others):
        yield (
            f"A whole sum is deleted, because {each.why_lost}. The model then loses "
            f"{counted(sum(each.others.values()), 'answer')} of {few_of(sorted(each.others), 8)} too. They can send "
            "those again only if the study gets other key holders, and that raises their epsilon."
        )
    if mended := [each for each in sums if not each.why_lost]:
        holders = sorted({name for each in mended for name in each.holders})
        once = f", once {few_of(holders)} {'have' if holders[1:] else 'has'} connected with the key" * bool(holders)
        noise = " Their noise stays behind, so the model gets somewhat worse." * bool(holders)
        yield (
            f"The server takes their answers out of {counted(len(mended), 'sum')} and fits the model anew{once}. "
            f"Nobody else needs to return.{noise}"
        )


def _caveats(influence: Influence, settings: Settings, loss: Deletion) -> Iterator[str]:
    """Why the retrained study may differ from one that the annotator never joined."""
    if gone := influence.revoked_contributors(loss.back_to):
        yield f"The work of {few_of(gone, 8)} in those rounds is lost too, unless you invite them again."
    now = settings.recorded()
    earlier = (record.training for number, record in influence.records.items() if number > loss.back_to)
    if changed := sorted({key for then in earlier for key, value in then.items() if now.get(key) != value}):
        yield f"They run with today's study.yaml, in which {few_of(changed, 8)} changed since."
    if unlogged := [number for number in influence.unlogged if number > loss.back_to]:
        yield f"The audit log lacks {counted(len(unlogged), 'round')} of those, so who was asked is only inferred."


def _shortfall(folder: StudyFolder, settings: Settings, name: str) -> Iterator[str]:
    left = len(Roster(folder.roster).invited().keys() - {name})
    needed, remedy = max(settings.min_annotators, settings.needed_updates), "Invite someone"
    if left >= (FEWEST_IN_A_SUM if settings.privacy == "secure" else 1):
        remedy += ", or lower min_annotators and quorum in study.yaml and restart the server"
    if left < needed:
        need = "a sum needs" if settings.one_visit else "a round needs"
        yield f"That leaves {counted(left, 'annotator')}, and {need} {needed}, so the study will wait. {remedy}."
