"""What the operator is told before a withdrawal, and after it."""

from collections.abc import Iterator

from flead_common.study.settings import FEWEST_IN_A_SUM, Settings
from flead_common.tables.phrases import counted
from flead_server.membership.ledger import Deletion
from flead_server.membership.roster import Roster
from flead_server.monitoring.cautions import few_of
from flead_server.storage.folder import StudyFolder
from flead_server.withdrawal.loss import Influence
from flead_server.withdrawal.receipt import NO_RECALL, about_texts, deletions, lost_rounds


def forecast(folder: StudyFolder, settings: Settings, name: str) -> Iterator[str]:
    influence = Influence(folder, settings, name)
    loss = influence.loss()
    if lost := [f"  - {line}" for line in deletions(loss)]:
        yield from (f"Withdrawing {name} revokes their kits, and deletes for good:", *lost)
    else:
        yield f"Withdrawing {name} revokes their kits. Nothing stored depends on them, so no round is lost."
    if loss.completed > loss.back_to:
        yield f"The other annotators must connect again, with their label files, to train {lost_rounds(loss)} anew."
        yield from _caveats(influence, settings, loss)
    elif loss.completed in loss.final_scores:
        yield "The other annotators must connect again if the final model is to have a score."
    if not Roster(folder.roster).everyone()[name].is_helper:
        yield from (*shortfall(folder, settings, name), *about_texts(settings), NO_RECALL)


def _caveats(influence: Influence, settings: Settings, loss: Deletion) -> Iterator[str]:
    """Why the result may differ from a study that they never joined."""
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
        yield f"That leaves {counted(left, 'annotator')}, and a round needs {needed}, so the study will wait. {remedy}."
