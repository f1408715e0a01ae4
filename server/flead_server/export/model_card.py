"""The README of an exported model. It names no annotator, and no path on the operator's machine."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from flead_common.averaging.optimizer import MODEL
from flead_common.scoring.quality import Quality
from flead_common.study.tasks import TIMM, variant
from flead_server.storage.history import CurvePoint, Record

BYLINE = "trained with FLEAD"
_MOST_ROWS = 50
_BAR = r"\|"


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
    score = f"On {quality.basis}, the model of round {quality.round} has a cross-entropy of"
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
    scores, sizes = {point.round: point.sums for point in curve}, record.sizes
    numbers = sorted({*scores, *map(int, sizes)})
    rows = []
    for number in sorted({*numbers[:: len(numbers) // _MOST_ROWS + 1], record.round}):
        sums = scores.get(number)
        scored = [f"{sums.cross_entropy:.3f}", f"{sums.accuracy:.3f}", sums.labels] if sums else [""] * 3
        rows.append([f"{number}{' (this model)' * (number == record.round)}", *scored, sizes.get(str(number), "")])
    yield _table(["Round", "Cross-entropy", "Accuracy", "Labels", "Annotators who shaped it"], rows)


def model_card(
    record: Record, curve: Sequence[CurvePoint], reason: str, *, is_timm: bool = False, temperature: float = 1.0
) -> str:
    model, labels = record.model, record.frozen["labels"]
    is_linear = "linear" in (record.frozen["tuning"], record.frozen["start"])
    settings = {**record.training, **record.frozen, **({} if is_linear else {"sum_noise": None})}
    rows = [
        f"| {key} | {value} |" for key, value in settings.items() if key != "labels" and value not in (None, "none")
    ]
    base = f"base_model: {json.dumps(model.name)}\n" if model.revision else ""
    usage = TIMM if is_timm else variant(record.frozen["task"], is_linear=is_linear).usage
    library = f"library_name: {usage.library}\n" if usage.library else ""
    revision = f" (revision {_code(model.revision)})" if model.revision else ""
    origin = f"{_code(model.title)}{revision}, {'fine-tuned' if usage.library else 'trained'}"
    licence = " The base model's licence applies." if usage.library else ""
    scaled = f" To calibrate it, its logits are divided by {temperature:g}; the scores below are from before that."
    newline = "\n"
    return f"""---
{library}pipeline_tag: {usage.pipeline}
{base}tags: [flead, federated-learning, annotator-disagreement]
---

# {usage.kind} {BYLINE}

{usage.gives}: {", ".join(map(_code, labels))}.

It is {origin} by \
{len(record.first_rounds)} annotators. Each trained on their own labels, on their own machine, and a server averaged
their updates. This is the model of round {record.round} ({reason}).{scaled * (temperature != 1)}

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

The probabilities reflect these annotators' views on items like theirs, biases included. A fine-tuned model can reveal
something of the labels that it was trained on.{licence}

## Method

Rodríguez-Barroso, Martínez Cámara, Camacho Collados, Luzón and Herrera, "Federated Learning for Exploiting Annotators'
Disagreements in Natural Language Processing", TACL 12, 2024.
"""
