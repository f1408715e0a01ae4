"""Chooses the texts of a larger file that a one-visit study's model expects to learn most from."""

from collections.abc import Sequence

import numpy as np

from flead_common.errors import UserError
from flead_common.one_visit.fit import LabelModel
from flead_common.one_visit.selection import select
from flead_common.one_visit.solver import head_logits
from flead_common.tables import Item
from flead_common.texts.assignment import key_of
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.checks import read_checks
from flead_server.texts.demand import leavers
from flead_server.texts.files import TextFiles, all_items, kept_items, lasting_key
from flead_server.texts.vectors import TextVectors


def most_informative(folder: StudyFolder, items: Sequence[Item], count: int) -> list[Item]:
    """The `count` best of those `items` that the study lacks, in their given order. If it lacks fewer, all of them.

    Texts that were handed out count as labelled, even if their answers are yet to come.
    """
    files, settings, store = TextFiles(folder), folder.settings(), Checkpoints(folder.checkpoints)
    if count < 1:
        raise UserError(f"--choose: {count} is not allowed. Use a whole number, 1 or more.")
    if not settings.one_visit:
        raise UserError("--choose: it needs a one-visit study, and this one trains in rounds. Leave the flag out.")
    if not (newest := store.newest_record()) or not newest.round:
        raise UserError(
            "--choose: the study has no model to choose with yet. Add a first batch without the flag, and wait until "
            "'flead status' shows its answers in the model."
        )
    if leaving := next(leavers(folder, read_sums(folder)), None):
        raise UserError(f"The model still holds the answers of {leaving[1]}, who is withdrawn. See 'flead status'.")
    taken = {lasting_key(item) for item in [*all_items(files), *(item for item, _ in read_checks(files))]}
    candidates = [item for item in items if key_of(item.texts) not in taken]
    if len(candidates) <= count:
        return candidates
    encoded = TextVectors(files, settings)
    read, known = encoded.vectors(), kept_items(files)
    unread = [item for number, item in known.items() if number >= len(read)]
    stored = read[[number for number in known if number < len(read)]]
    vectors = np.concatenate([stored, encoded.encoder()(unread + candidates)])
    logits = head_logits(store.open(newest.round).weights, vectors)
    return [candidates[at] for at in sorted(select(LabelModel.of(settings), vectors, logits, len(known), count))]
