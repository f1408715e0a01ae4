"""The README of an exported model, from `model_card.md`. It names no annotator, and no path of the operator's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from flead_common.averaging.optimizer import MODEL
from flead_common.scoring.intervals import Score
from flead_common.study.presets import licence_note
from flead_common.study.tasks import TIMM, variant
from flead_server.documents import render
from flead_server.export.evaluation import evaluations
from flead_server.storage.history import Record
from flead_server.texts.open_sample import OpenSampleReport

BYLINE = "trained with FLEAD"
_MOST_ROWS = 50
_OF_ONE_VISIT = (
    *("task", "tuning", "privacy", "label_epsilon", "question", "encoder_layers", "max_length", "dimensions"),
    *("ordered", "decision", "seed"),
)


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
            "quality": record.quality(record.round),
            "evaluations": evaluations(record, record.round, self.samples, self.overlap),
            "rounds": sorted({*rounds[:: len(rounds) // _MOST_ROWS + 1], record.round}),
            "settings": shaping_settings(record),
            "checkpoint": record.hashes[MODEL],
        }
        return render("export/model_card.md", {**vars(self), **facts, "code": _code, "Score": Score})
