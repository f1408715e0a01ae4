"""Whether the shares are large enough for rounds, in which an annotator with too few labels sends nothing."""

from flead_common.study.settings import Settings
from flead_server.storage.folder import StudyFolder
from flead_server.texts.files import TextFiles
from flead_server.texts.shares import current_deal


def share_warnings(folder: StudyFolder, settings: Settings) -> list[str]:
    if not settings.has_texts or settings.one_visit:
        return []
    dealt, needed = current_deal(TextFiles(folder), settings), settings.min_labels
    smallest = min((len(hand.items) - len(dealt.open_items) for hand in dealt.hands.values()), default=needed)
    if not dealt.batches or smallest >= needed:
        return []
    remedies = ["add texts", *["raise overlap"] * (settings.copies < len(dealt.hands))]
    return [
        f"The smallest share has {smallest:,} items to train on, and an annotator with fewer than {needed:,} labels "
        f"sends nothing. To mend that, {', or '.join(remedies)}."
    ]
