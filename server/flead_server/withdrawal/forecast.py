"""What the operator is told before a withdrawal, and after it."""

from collections.abc import Iterator
from dataclasses import dataclass

from flead_common.study.settings import FEWEST_IN_A_SUM, Settings
from flead_common.tables.phrases import counted
from flead_server.membership.ledger import Deletion
from flead_server.membership.roster import Roster
from flead_server.monitoring.cautions import few_of
from flead_server.storage.folder import StudyFolder
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.demand import leavers
from flead_server.withdrawal.loss import Influence
from flead_server.withdrawal.receipt import NO_RECALL, about_texts, deletions, lost_rounds


@dataclass(frozen=True)
class SumFate:
    """What a withdrawal does to one opened sum that holds the withdrawn annotator's answers."""

    others: dict[str, int]
    """How many answers each other annotator has in the sum."""
    holders: list[str]
    why_lost: str
    """Why the whole sum must be deleted. Empty if the one upload can be subtracted, and the others kept."""


def fates(folder: StudyFolder, settings: Settings, name: str) -> list[SumFate]:
    """What a withdrawal does to the opened sums of a one-visit study. Nothing here changes a file."""
    sums = read_sums(folder)
    leaving = {name, *(each for _, each in leavers(folder, sums))}
    nodes = {other: each.node for other, each in Roster(folder.roster).with_kits().items() if other != name}
    return [
        SumFate(
            {other: own.answers for other, own in each.senders.items() if other not in leaving},
            [holder.name for holder in each.holders],
            each.why_lost(leaving, nodes, settings.fewest_in_a_sum),
        )
        for each in sums
        if name in each.senders
    ]


def forecast(folder: StudyFolder, settings: Settings, name: str) -> Iterator[str]:
    influence = Influence(folder, settings, name)
    loss, sums = influence.loss(), fates(folder, settings, name)
    if lost := [f"  - {line}" for line in deletions(loss)]:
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
    if not Roster(folder.roster).everyone()[name].is_helper:
        # A one-visit study that keeps a model waits for nobody.
        keeps_model = loss.sums is not None and (loss.back_to or any(not each.why_lost for each in sums))
        yield from (*(() if keeps_model else shortfall(folder, settings, name)), *about_texts(settings), NO_RECALL)


def _about_sums(sums: list[SumFate]) -> Iterator[str]:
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
    if gone := influence.gone_for_good(loss.back_to):
        yield f"The work of {few_of(gone, 8)} in those rounds is lost too, unless you invite them again."
    now = settings.recorded()
    earlier = (record.training for number, record in influence.records.items() if number > loss.back_to)
    if changed := sorted({key for then in earlier for key, value in then.items() if now.get(key) != value}):
        yield f"They run with today's study.yaml, in which {few_of(changed, 8)} changed since."
    if unlogged := [number for number in influence.unlogged if number > loss.back_to]:
        yield f"The audit log lacks {counted(len(unlogged), 'round')} of those, so who was asked is only inferred."


def shortfall(folder: StudyFolder, settings: Settings, name: str) -> Iterator[str]:
    left = len(Roster(folder.roster).invited().keys() - {name})
    needed, remedy = max(settings.min_annotators, settings.needed_updates), "Invite someone"
    if left >= (FEWEST_IN_A_SUM if settings.privacy == "secure" else 1):
        remedy += ", or lower min_annotators and quorum in study.yaml and restart the server"
    if left < needed:
        need = "a sum needs" if settings.one_visit else "a round needs"
        yield f"That leaves {counted(left, 'annotator')}, and {need} {needed}, so the study will wait. {remedy}."
