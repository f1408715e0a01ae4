"""The README of an exported model. It names no annotator, and no path on the operator's machine."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from flead_common.averaging.optimizer import MODEL
from flead_common.scoring.intervals import Score
from flead_common.scoring.quality import Quality
from flead_common.study.presets import licence_note
from flead_common.study.tasks import TIMM, variant
from flead_server.export.evaluation import Evaluation, evaluations
from flead_server.storage.history import CurvePoint, Record
from flead_server.texts.open_sample import OpenSampleReport

BYLINE = "trained with FLEAD"
_MOST_ROWS = 50
_BAR = r"\|"
_OF_ONE_VISIT = (
    *("task", "tuning", "privacy", "label_epsilon", "question", "encoder_layers", "max_length", "dimensions"),
    *("ordered", "decision", "seed"),
)


@dataclass(frozen=True)
class Labelling:
    """What a card tells of the annotation, which no checkpoint records."""

    overlap: int | None = 0
    """As in the settings, or 0 if those cannot be read."""
    samples: Sequence[OpenSampleReport] = ()
    removed: int = 0
    """How many items were removed after they had been handed out."""

    def unscored(self) -> "Labelling":
        """For any model but the study's default export, which is the one that the open samples score."""
        return replace(self, samples=[replace(each, model=None) for each in self.samples])


def _code(text: str) -> str:
    """Markdown that shows `text` as it is."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (f"| {' | '.join(str(cell).replace('|', _BAR) for cell in row)} |" for row in rows)
    return "\n".join([f"| {' | '.join(head)} |", "|" + "---|" * len(head), *lines])


def _verdict(each: Evaluation) -> str:
    guess = each.baseline_cross_entropy
    against = "" if guess is None else f", against {guess:.3f} for always guessing the label frequencies"
    f1 = f" Its macro-F1 is {each.macro_f1}." if each.macro_f1 else ""
    f1 += "" if each.micro_f1 is None else f" Its micro-F1 is {each.micro_f1:.3f}."
    loss = f"On {each.basis}, the model has a cross-entropy of {each.cross_entropy:.3f}{against}."
    return " ".join([f"{loss} Its accuracy is {each.accuracy}.{f1}", *each.notes])


def _by_label(quality: Quality) -> Iterator[str]:
    if (chosen := quality.mean_rating_chosen) is not None:
        yield f"The ratings that it chose average {chosen:.2f}, and the annotators' {quality.mean_rating_given:.2f}."
    if recall := quality.recall:
        rows = ([_code(label), quality.labels_by_class[label], _figure(recall[label])] for label in recall)
        estimated = " (estimated)" * quality.is_estimate
        yield _table(["Label", f"Times given{estimated}", f"Recall{estimated}"], rows)


def _annotation(record: Record, labelling: Labelling) -> Iterator[str]:
    if not record.frozen["has_texts"]:
        yield "The annotators brought their own items, so the study does not know their overlap."
    elif labelling.overlap != 0:
        who = f"up to {labelling.overlap} of the annotators" if labelling.overlap else "all annotators"
        yield f"The study dealt each of its items to {who}, apart from any open sample."
    if labelling.removed:
        yield f"The study later removed {labelling.removed:,} of its items, which the figures below leave out."
    for each in labelling.samples:
        if (alpha := each.krippendorff_alpha) is not None:
            yield (
                f"On the {each.items} open-sample items of batch {each.batch}, Krippendorff's alpha among "
                f"{each.annotators} of the study's annotators is {Score(alpha, each.alpha_interval)}."
            )
    if not labelling.samples:
        yield "Their agreement is not known, since that needs the votes on an open sample."


def _scores(record: Record, labelling: Labelling) -> Iterator[str]:
    quality = record.quality(record.round)
    yield from (f"**Warning:** {warning}" for warning in (quality.warnings if quality else ()))
    yield from map(_verdict, evaluations(record, record.round, labelling.samples, labelling.overlap))
    yield from _by_label(quality) if quality else ["No held-out scores were recorded."]
    if record.frozen["tuning"] == "linear":
        return
    scores, sizes = record.scores, record.sizes
    numbers = sorted({*scores, *map(int, sizes)})
    rows = []
    for number in sorted({*numbers[:: len(numbers) // _MOST_ROWS + 1], record.round}):
        sums = scores.get(number)
        scored = [f"{sums.cross_entropy:.3f}", f"{sums.accuracy:.3f}", sums.labels] if sums else [""] * 3
        rows.append([f"{number}{' (this model)' * (number == record.round)}", *scored, sizes.get(str(number), "")])
    yield _table(["Round", "Cross-entropy", "Accuracy", "Labels", "Annotators who shaped it"], rows)


def shaping_settings(record: Record) -> dict[str, object]:
    """The settings that shaped the model. `dimensions` is for annotators' own items, and is what the fit came to."""
    settings = {**record.training, **record.frozen}
    if settings["tuning"] == "linear":
        settings["dimensions"] = record.training["dimensions"]
        has_bound = _has_bound(record) if record.round else settings["privacy"] == "secure"
        keys = [*_OF_ONE_VISIT, *["epsilon", "delta"] * has_bound]
        keys = [key for key in keys if not (key == "dimensions" and settings["has_texts"])]
    else:
        unused = {"labels", "epsilon", "delta", *["lora_rank", "lora_layers"] * (settings["tuning"] != "lora")}
        unused |= set() if settings.get("ordered") else {"order_weight"}
        keys = [key for key in settings if key not in unused]
    return {key: settings[key] for key in keys if settings.get(key) not in (None, "none")}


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
        f"It is {f'the lower layers of {base}, unchanged, under ' * is_pretrained}a small head that was fitted to "
        f"{answers} of {len(record.members)} annotators{group}. Each sent only sums of their answers, and a server "
        "fitted the head to the totals."
    )


def _limits(record: Record, *, is_pretrained: bool) -> Iterator[str]:
    yield "The probabilities reflect these annotators' views on items like theirs, biases included."
    if _has_bound(record):
        yield (
            f"The totals were noised for differential privacy, with epsilon {record.frozen['epsilon']:g} and delta "
            f"{record.frozen['delta']:g}. That bounds what they and this model reveal of any one answer, if a key "
            "holder was honest. It does not hide how the annotators lean over many items."
            f"{' The votes on the open sample were added up without noise.' * bool(record.frozen['open_sample'])}"
        )
    else:
        kind = "With no proven bound, this" if record.frozen["tuning"] == "linear" else "A fine-tuned"
        yield f"{kind} model can reveal something of the labels that it was trained on."
    if is_pretrained:
        yield licence_note(record.model.name) or "The base model's licence applies."


def model_card(
    record: Record,
    curve: Sequence[CurvePoint],
    reason: str,
    labelling: Labelling | None = None,
    *,
    is_timm: bool = False,
    temperature: float = 1.0,
) -> str:
    """The model card, in Markdown.

    Args:
        record: That of the exported checkpoint.
        curve: The held-out scores of all rounds.
        reason: Why this round was chosen.
        labelling: The study's overlap and open samples.
        is_timm: Whether the model opens with timm.
        temperature: What its logits are divided by.
    """
    record, labelling = replace(record, curve=tuple(curve)), labelling or Labelling()
    model, labels = record.model, record.frozen["labels"]
    is_linear = "linear" in (record.frozen["tuning"], record.frozen["start"])
    base = f"base_model: {json.dumps(model.name)}\n" if model.revision else ""
    usage = TIMM if is_timm else variant(record.frozen["task"], is_linear=is_linear).usage
    library = f"library_name: {usage.library}\n" if usage.library else ""
    revision = f" (revision {_code(model.revision)})" if model.revision else ""
    origin = _origin(record, f"{_code(model.title)}{revision}", reason, is_pretrained=bool(usage.library))
    scaled = f" To calibrate it, its logits are divided by {temperature:g}."
    checkpoint = f"\n\nThe SHA-256 of the study's checkpoint is `{record.hashes[MODEL]}`."
    newline = "\n"
    return f"""---
{library}pipeline_tag: {usage.pipeline}
{base}tags: [flead, federated-learning, annotator-disagreement]
---

# {usage.kind} {BYLINE}

{usage.gives}: {", ".join(map(_code, labels))}.

{origin}{scaled * (temperature != 1)}

## Use

```console
$ pip install {usage.packages}
```

```python
{usage.code.strip()}
```

## Annotation

{newline.join(_annotation(record, labelling))}

## Scores

{(2 * newline).join(_scores(record, labelling))}

## Training

{_table(["Setting", "Value"], shaping_settings(record).items())}{checkpoint * ("group" not in record.training)}

## Limits

{newline.join(_limits(record, is_pretrained=bool(usage.library)))}

## Method

Rodríguez-Barroso, Martínez Cámara, Camacho Collados, Luzón and Herrera, "Federated Learning for Exploiting Annotators'
Disagreements in Natural Language Processing", TACL 12, 2024.
"""
