"""The README of an exported model. It names no annotator, and no path on the operator's machine."""

import json
import re
from collections.abc import Sequence

from flead_common.averaging.optimizer import MODEL
from flead_server.history import Point, Record
from flead_server.model_usage import TIMM, USAGE

BYLINE = "trained with FLEAD"
_MOST_ROWS = 50


def _code(text: str) -> str:
    """Markdown that shows `text` as it is."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _scores(curve: Sequence[Point], exported: int) -> str:
    if not curve:
        return "No held-out scores were recorded."
    step = -(-len(curve) // _MOST_ROWS)
    rows = [
        f"| {point.round}{' (this model)' * (point.round == exported)} | {point.sums.cross_entropy:.3f} "
        f"| {point.sums.accuracy:.3f} | {point.sums.labels} |"
        for index, point in enumerate(curve)
        if index % step == 0 or point.round == exported
    ]
    return "\n".join(
        [
            "Each annotator scored the model against their own labels on held-out items, and the scores were added up.",
            "Where they disagree, no model is right for all. If these scores chose the round, they flatter it.",
            "",
            "| Round | Cross-entropy | Accuracy | Labels |",
            "|---|---|---|---|",
            *rows,
        ]
    )


def model_card(
    record: Record, curve: Sequence[Point], reason: str, *, is_timm: bool = False, temperature: float = 1.0
) -> str:
    model, labels = record.model, record.frozen["labels"]
    settings = {**record.training, **record.frozen}
    rows = [
        f"| {key} | {value} |" for key, value in settings.items() if key != "labels" and value not in (None, "none")
    ]
    base = f"base_model: {json.dumps(model.name)}\n" if model.revision else ""
    usage = TIMM if is_timm else USAGE[record.frozen["task"]]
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

## Held-out scores

{_scores(curve, record.round)}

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
