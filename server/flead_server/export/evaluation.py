"""A model's scores with their intervals, and what each rests on. The model card and the report both give them."""

from collections.abc import Sequence
from dataclasses import dataclass

from flead_common.scoring.calibration import LABELS_AN_ITEM
from flead_common.scoring.intervals import Score, macro_f1_interval, wilson
from flead_server.storage.history import Record
from flead_server.texts.open_sample import OpenSampleReport


@dataclass(frozen=True)
class Evaluation:
    basis: str
    is_held_out: bool
    cross_entropy: float
    baseline_cross_entropy: float | None
    accuracy: Score
    macro_f1: Score | None
    notes: list[str]
    micro_f1: float | None = None


def _of_sums(record: Record, number: int, overlap: int | None) -> list[Evaluation]:
    if not (quality := record.quality(number)) or not quality.round:
        return []
    point = next(each for each in record.curve if each.round == quality.round)
    accuracy, f1, notes = Score(quality.accuracy), quality.macro_f1, quality.notes
    f1_limits = None
    if not quality.is_estimate:
        voters = min(point.annotators, (overlap or point.annotators) if record.frozen["has_texts"] else LABELS_AN_ITEM)
        accuracy = Score(quality.accuracy, wilson(quality.accuracy, quality.labels / voters))
        f1_limits = None if f1 is None else macro_f1_interval(point.sums, voters)
        notes += [
            f"Each annotator scored the model of round {quality.round} against their own labels, before calibration, "
            "and the scores were added up. If these scores chose the round, they flatter it.",
            f"The intervals are Wilson's, and count {voters} labels as one item, since labels of one item are alike. "
            "They allow for the choice of items alone. Totals give no interval for the cross-entropy.",
        ]
    losses = quality.cross_entropy, quality.baseline_cross_entropy
    macro_f1 = None if f1 is None else Score(f1, f1_limits)
    earlier = f" (at round {quality.round}, the last that was scored)" * (quality.round != number)
    return [
        Evaluation(
            quality.basis + earlier, not quality.is_estimate, *losses, accuracy, macro_f1, notes, quality.micro_f1
        )
    ]


def evaluations(
    record: Record, number: int, samples: Sequence[OpenSampleReport], overlap: int | None
) -> list[Evaluation]:
    """The scores of the model of round `number`: on each open sample that it was scored on, and from the sums.

    Args:
        record: A record whose curve has that round's scores.
        number: The round.
        samples: The study's open samples.
        overlap: How many annotators each of the study's texts goes to. None for all.
    """
    note = (
        "The model was not trained on these items. Accuracy and F1 are against each item's majority, and the "
        "cross-entropy against its shares of the votes. The interval is Wilson's."
    )
    on_samples = [
        Evaluation(
            f"the {each.items} open-sample items of batch {each.batch}",
            True,
            scores.cross_entropy,
            scores.baseline_cross_entropy,
            Score(scores.accuracy, wilson(scores.accuracy, each.items)),
            Score(scores.macro_f1),
            [note],
        )
        for each in samples
        if (scores := each.model) and scores.round == number
    ]
    return [*on_samples, *_of_sums(record, number, overlap)]
