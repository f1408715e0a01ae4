"""The README of an exported model. It names no annotator, and no path on the operator's machine."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from flead_common.averaging.optimizer import MODEL
from flead_common.scoring.quality import Quality
from flead_common.study.presets import licence_note
from flead_common.study.tasks import TIMM, variant
from flead_server.storage.history import CurvePoint, Record

BYLINE = "trained with FLEAD"
_MOST_ROWS = 50
_BAR = r"\|"
_OF_ONE_VISIT = (
    *("task", "tuning", "privacy", "label_epsilon", "question", "encoder_layers", "max_length", "dimensions"),
    *("ordered", "decision", "seed"),
)


def _code(text: str) -> str:
    """Markdown that shows `text` as it is."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (f"| {' | '.join(str(cell).replace('|', _BAR) for cell in row)} |" for row in rows)
    return "\n".join([f"| {' | '.join(head)} |", "|" + "---|" * len(head), *lines])


def _verdict(quality: Quality) -> Iterator[str]:
    yield from (f"**Warning:** {warning}" for warning in quality.warnings)
    guess = quality.baseline_cross_entropy
    against = "" if guess is None else f", against {guess:.3f} for always guessing the label frequencies"
    f1 = "" if quality.macro_f1 is None else f" Its macro-F1 is {quality.macro_f1:.3f}."
    if quality.micro_f1 is not None:
        f1 += f" Its micro-F1 is {quality.micro_f1:.3f}."
    if (chosen := quality.mean_rating_chosen) is not None:
        f1 += f" The ratings that it chose average {chosen:.2f}, and the annotators' {quality.mean_rating_given:.2f}."
    score = f"On {quality.basis}, {quality.subject} has a cross-entropy of"
    yield " ".join([f"{score} {quality.cross_entropy:.3f}{against}.{f1}", *quality.notes])
    if recall := quality.recall:
        rows = ([_code(label), quality.labels_by_class[label], _figure(recall[label])] for label in recall)
        yield _table(["Label", "Times given", "Recall"], rows)


def _scores(record: Record, curve: Sequence[CurvePoint]) -> Iterator[str]:
    if quality := replace(record, curve=tuple(curve)).quality(record.round):
        yield from _verdict(quality)
        if not quality.is_estimate:
            yield (
                "Each annotator scored the model against their own labels on held-out items, and the scores were added "
                "up.\nWhere they disagree, no model is right for all. If these scores chose the round, they flatter it."
            )
    else:
        yield "No held-out scores were recorded."
    if record.frozen["tuning"] == "linear":
        return
    scores, sizes = {point.round: point.sums for point in curve}, record.sizes
    numbers = sorted({*scores, *map(int, sizes)})
    rows = []
    for number in sorted({*numbers[:: len(numbers) // _MOST_ROWS + 1], record.round}):
        sums = scores.get(number)
        scored = [f"{sums.cross_entropy:.3f}", f"{sums.accuracy:.3f}", sums.labels] if sums else [""] * 3
        rows.append([f"{number}{' (this model)' * (number == record.round)}", *scored, sizes.get(str(number), "")])
    yield _table(["Round", "Cross-entropy", "Accuracy", "Labels", "Annotators who shaped it"], rows)


def _settings(record: Record) -> dict[str, object]:
    """Those that shaped the model. `dimensions` is what the fit came to."""
    settings = {**record.training, **record.frozen}
    if settings["tuning"] != "linear":
        return settings | {"epsilon": None, "delta": None}
    settings["dimensions"] = record.training["dimensions"]
    return {key: settings.get(key) for key in (*_OF_ONE_VISIT, *["epsilon", "delta"] * _has_bound(record))}


def _has_bound(record: Record) -> bool:
    """An earlier version's one-visit model has none, and no count of answers."""
    return bool(record.answers) and record.frozen["privacy"] == "secure"


def _origin(record: Record, base: str, reason: str, *, is_pretrained: bool) -> str:
    if record.frozen["tuning"] != "linear":
        return (
            f"It is {base}, {'fine-tuned' if is_pretrained else 'trained'} by {len(record.first_rounds)} annotators. "
            "Each trained on their own labels, on their own machine, and a server averaged\ntheir updates. This is the "
            f"model of round {record.round} ({reason})."
        )
    group = f", those of the group {_code(name)}" if (name := record.training.get("group")) else ""
    answers = f'{sum(record.answers.values()):,} answers ("unsure" included)' if record.answers else "the labels"
    return (
        f"It is {f'{base}, unchanged, under ' * is_pretrained}a small head that was fitted to {answers} of "
        f"{len(record.members)} annotators{group}. Each sent only sums of their answers, and a server fitted the head "
        "to the totals."
    )


def _limits(record: Record, *, is_pretrained: bool) -> Iterator[str]:
    yield "The probabilities reflect these annotators' views on items like theirs, biases included."
    if _has_bound(record):
        yield (
            f"The totals were noised for differential privacy, with epsilon {record.frozen['epsilon']:g} and delta "
            f"{record.frozen['delta']:g}. That bounds what they and this model reveal of any one answer, if a key "
            "holder was honest. It does not hide how the annotators lean over many items."
        )
    else:
        kind = "With no proven bound, this" if record.frozen["tuning"] == "linear" else "A fine-tuned"
        yield f"{kind} model can reveal something of the labels that it was trained on."
    if is_pretrained:
        yield licence_note(record.model.name) or "The base model's licence applies."


def model_card(
    record: Record, curve: Sequence[CurvePoint], reason: str, *, is_timm: bool = False, temperature: float = 1.0
) -> str:
    """The model card, in Markdown.

    Args:
        record: That of the exported checkpoint.
        curve: The held-out scores of all rounds.
        reason: Why this round was chosen.
        is_timm: Whether the model opens with timm.
        temperature: What its logits are divided by.
    """
    model, labels, settings = record.model, record.frozen["labels"], _settings(record)
    is_linear = "linear" in (record.frozen["tuning"], record.frozen["start"])
    rows = [
        f"| {key} | {value} |" for key, value in settings.items() if key != "labels" and value not in (None, "none")
    ]
    base = f"base_model: {json.dumps(model.name)}\n" if model.revision else ""
    usage = TIMM if is_timm else variant(record.frozen["task"], is_linear=is_linear).usage
    library = f"library_name: {usage.library}\n" if usage.library else ""
    revision = f" (revision {_code(model.revision)})" if model.revision else ""
    origin = _origin(record, f"{_code(model.title)}{revision}", reason, is_pretrained=bool(usage.library))
    scaled = f" To calibrate it, its logits are divided by {temperature:g}; the scores below are from before that."
    newline = "\n"
    return f"""---
{library}pipeline_tag: {usage.pipeline}
{base}tags: [flead, federated-learning, annotator-disagreement]
---

# {usage.kind} {BYLINE}

{usage.gives}: {", ".join(map(_code, labels))}.

{origin}{scaled * (temperature != 1)}

## Use

```python
{usage.code.strip()}
```

## Scores

{(2 * newline).join(_scores(record, curve))}

## Training

| Setting | Value |
|---|---|
{newline.join(rows)}

The SHA-256 of the round's checkpoint is `{record.hashes[MODEL]}`.

## Limits

{newline.join(_limits(record, is_pretrained=bool(usage.library)))}

## Method

Rodríguez-Barroso, Martínez Cámara, Camacho Collados, Luzón and Herrera, "Federated Learning for Exploiting Annotators'
Disagreements in Natural Language Processing", TACL 12, 2024.
"""
