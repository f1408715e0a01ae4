"""Training and test splits. Items of one group, such as a sentence's words, are never on both sides."""

from typing import NamedTuple

import numpy as np

from flead_common.errors import UserError
from flead_common.items.annotations import group_key
from flead_lab.evaluation.label_types import Ints
from flead_lab.evaluation.results import Corpus


class Split(NamedTuple):
    training: Ints
    """Includes the items that are held out to choose the round."""
    test: Ints


def labelled(corpus: Corpus, training: Ints, test: Ints) -> Split:
    """The split of those `training` items that have votes in `corpus`, and those `test` items that have any label."""
    split = Split(training[corpus.voters[training] > 0], test[corpus.labelled[test]])
    if not (len(split.training) and len(split.test)):
        lacking = "test on" if len(split.training) else "train on that is not also a test item"
        raise UserError(f"There is no labelled item to {lacking}. Check the files, or use fewer folds.")
    return split


def folds(corpus: Corpus, count: int) -> list[Split]:
    """`count` cross-validation folds. Groups go to folds by their hashes, so no row order or seed moves an item."""
    keys = [group_key(texts) for texts in corpus.texts]
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    fold = np.array([places[key] % count for key in keys])
    return [labelled(corpus, np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in range(count)]


def given(corpus: Corpus, first_test: int) -> tuple[Split, int]:
    """The split for a test file, whose items in `corpus` start at `first_test`.

    Returns:
        The split, and how many training items were left out because the test file has them too.
    """
    tested = {group_key(texts) for texts in corpus.texts[first_test:]}
    training = np.flatnonzero([group_key(texts) not in tested for texts in corpus.texts[:first_test]])
    return labelled(corpus, training, np.arange(first_test, len(corpus.texts))), first_test - len(training)
