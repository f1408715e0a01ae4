"""Whether the shares are large enough to train on. An annotator with too few labels sends nothing."""

import math
from dataclasses import replace

from flead_common.algorithms.closed_form import items_needed
from flead_common.study.settings import Settings
from flead_server.storage.folder import StudyFolder
from flead_server.texts.files import TextFiles
from flead_server.texts.shares import current_deal

_USABLE = 0.9
"""The part of a share that is expected to get a label, and not "unsure"."""


def labels_needed(settings: Settings) -> int:
    """From each annotator, outside the open sample."""
    for_sums = items_needed(settings.task, settings.labels, settings) if settings.has_linear_head else 0
    return max(settings.min_labels, math.ceil(for_sums / (1 - settings.holdout)))


def dimensions_for(share: float, settings: Settings) -> int | None:
    """The most, up to the study's own, that a share of this size allows."""
    fewer = range(settings.dimensions, 0, -1)
    return next((each for each in fewer if labels_needed(replace(settings, dimensions=each)) <= _USABLE * share), None)


def fitted_to(items: int, settings: Settings) -> Settings:
    """Nobody is invited yet, so this allows for one annotator more than `overlap`."""
    share = (items - settings.open_sample) * settings.overlap / (settings.overlap + 1)
    dimensions = dimensions_for(share, settings) if settings.has_linear_head else None
    return replace(settings, dimensions=dimensions) if dimensions else settings


def share_warnings(folder: StudyFolder, settings: Settings) -> list[str]:
    if not settings.has_texts:
        return []
    dealt, needed = current_deal(TextFiles(folder), settings), labels_needed(settings)
    smallest = min((len(hand.items) - len(dealt.open_items) for hand in dealt.hands.values()), default=needed)
    if not dealt.batches or smallest >= needed:
        return []
    dimensions = dimensions_for(smallest, settings)
    remedies = ["add texts", *["raise overlap"] * (settings.overlap < len(dealt.hands))]
    remedies += [f"set dimensions to {dimensions} before training begins"] * bool(dimensions)
    return [
        f"The smallest share has {smallest:,} items to train on, and an annotator with fewer than {needed:,} labels "
        f"sends nothing. To mend that, {', or '.join(remedies)}."
    ]
