"""`flead score`: any predictions against any annotations."""

import argparse
from pathlib import Path

from flead.cli.lab_flags import add_pooled_file, pooled_file, show_reading, show_warnings
from flead.terminal.text import say, say_json, wrapped
from flead_common.tables.phrases import counted
from flead_lab.evaluation.inference import LEVEL
from flead_lab.evaluation.metrics import METRICS
from flead_lab.evaluation.scoring import Score, score
from flead_lab.evaluation.wording import aligned, figure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("predictions", type=Path, metavar="PREDICTIONS", help="id or text, and label or p_LABEL, as 'predict' writes")
    add_pooled_file(parser)
    add("--join", choices=["id", "text"], help="default: id if both files have one, and otherwise text")
    add("--prediction-column", metavar="COLUMN", help="the predicted labels; other column flags describe FILE")
    add("--soft-target", choices=["votes", "softmax"], default="votes", help="default: the normalised votes")


def _lines(found: Score) -> list[str]:
    left = f" {counted(found.unmatched, 'prediction')} matched no item." if found.unmatched else ""
    metrics = [["", "Score", f"{LEVEL:.0%} interval"]] + [
        [METRICS[name].title, figure(getattr(found, name)), "" if low is None else f"{figure(low)} to {figure(high)}"]
        for name, (low, high) in found.intervals.items()
    ]
    labels = [["Label", "Items", "Precision", "Recall", "F1", "Cross-entropy"]] + [
        [label, f"{own.items:,}", *map(figure, (own.precision, own.recall, own.f1, own.cross_entropy))]
        for label, own in found.by_label.items()
    ]
    labels = (
        labels
        if any(own.cross_entropy is not None for own in found.by_label.values())
        else [row[:-1] for row in labels]
    )
    target = "the normalised votes" if found.soft_target == "votes" else "the softmax of the votes"
    return [
        f"Scored {counted(found.items, 'item')}, joined on {found.joined_on}.{left}",
        *("", *aligned(metrics), "", *aligned(labels), ""),
        wrapped(f"Cross-entropy is against {target}, in natural logarithms, clipped at {found.clip:g}."),
    ]


def run(args: argparse.Namespace) -> None:
    show_reading(pooled := pooled_file(args), args)
    found = score(
        args.predictions,
        pooled,
        ordered=args.ordered,
        soft_target=args.soft_target,
        seed=args.seed,
        join_on=args.join,
        prediction_column=args.prediction_column,
        task=args.task,
    )
    if args.json:
        say_json(found)
    else:
        say("\n".join(_lines(found)))
    show_warnings(found.warnings)
