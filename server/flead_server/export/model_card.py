"""The README of an exported model, from `model_card.md`. It names no annotator, and no path on this machine.

The study's report gives the same scores and intervals.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from flead_common.averaging.optimizer import MODEL
from flead_common.scoring.calibration import LABELS_AN_ITEM
from flead_common.scoring.intervals import Score, macro_f1_interval, wilson
from flead_common.study.presets import licence_note
from flead_common.study.tasks import TIMM, variant
from flead_server.documents import render
from flead_server.storage.history import Record
from flead_server.texts.open_sample import OpenSampleReport

BYLINE = "trained with FLEAD"
_MOST_ROWS = 50
_OF_ONE_VISIT = (
    *("task", "tuning", "privacy", "label_epsilon", "question", "encoder_layers", "max_length", "dimensions"),
    *("ordered", "decision", "seed"),
)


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


def _code(text: str) -> str:
    """Markdown that shows `text` as it is."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def shaping_settings(record: Record) -> dict[str, object]:
    """The settings that shaped the model of `record`. They have `epsilon` and `delta` only if that bound holds."""
    settings = {**record.training, **record.frozen}
    if settings["tuning"] == "linear":
        # It is for annotators' own items, and is what the fit came to.
        settings["dimensions"] = None if settings["has_texts"] else record.training["dimensions"]
        # An earlier version's one-visit model has no bound, and no count of answers.
        has_bound = settings["privacy"] == "secure" and bool(record.answers or not record.round)
        keys = [*_OF_ONE_VISIT, *["epsilon", "delta"] * has_bound]
    else:
        unused = {"labels", "epsilon", "delta", *["lora_rank", "lora_layers"] * (settings["tuning"] != "lora")}
        unused |= set() if settings.get("ordered") else {"order_weight"}
        keys = [key for key in settings if key not in unused]
    return {key: settings[key] for key in keys if settings.get(key) not in (None, "none")}


@dataclass(frozen=True)
class ModelCard:
    record: Record
    """That of the exported checkpoint, with the held-out scores of later rounds too."""
    reason: str
    """Why this round was chosen."""
    overlap: int | None = 0
    """As in the settings, or 0 if those cannot be read."""
    samples: Sequence[OpenSampleReport] = ()
    removed: int = 0
    """How many items were removed after they had been handed out."""

    def markdown(self, temperature: float = 1.0, *, is_timm: bool = False) -> str:
        """The card of a model whose logits are divided by `temperature`. `is_timm` says that it opens with timm."""
        record, frozen = self.record, self.record.frozen
        is_linear = "linear" in (frozen["tuning"], frozen["start"])
        rounds = sorted({*record.scores, *map(int, record.sizes)})
        facts = {
            "byline": BYLINE,
            "model": record.model,
            "licence": licence_note(record.model.name),
            "usage": TIMM if is_timm else variant(frozen["task"], is_linear=is_linear).usage,
            "group": record.training.get("group"),
            "temperature": temperature,
            # The scores of round 0 are those of a model that has learnt nothing.
            "quality": quality if (quality := record.quality(record.round)) and quality.round else None,
            "evaluations": evaluations(record, record.round, self.samples, self.overlap),
            "rounds": sorted({*rounds[:: len(rounds) // _MOST_ROWS + 1], record.round}),
            "settings": shaping_settings(record),
            "checkpoint": record.hashes[MODEL],
        }
        return render("export/model_card.md", {**vars(self), **facts, "code": _code, "Score": Score})
