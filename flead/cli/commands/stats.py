"""`flead stats`: what a pooled file holds, and how far its annotators agree."""

import argparse
from dataclasses import astuple

from flead.cli.lab_flags import add_pooled_file, pooled_file, show_warnings
from flead.terminal.text import say, say_json
from flead_common.tables.phrases import counted
from flead_lab.evaluation.stats import PairStats, Stats, stats
from flead_lab.evaluation.wording import aligned, figure

_SHOWN = 20
_FEW = 6
_WIDEST = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pooled_file(parser)
    parser.add_argument("--pairs", action="store_true", help="list every pair of annotators, however many there are")


def _totals(found: Stats) -> list[list[str]]:
    def of_shared(count: int) -> str:
        return f"{count:,} ({count / found.shared_items:.1%} of the items with two labels or more)"

    rows = {
        "Items": f"{found.items:,}" + (f", of which {found.unlabelled:,} unlabelled" if found.unlabelled else ""),
        "Annotators": f"{found.annotators:,}" if found.annotators else "not named",
        "Labels": f"{found.labelled:,}, or {found.labelled / (found.items - found.unlabelled):.1f} an item",
        "Repeats": f"{found.repeats:,}, where the annotator's last label counts" if found.repeats else "",
        "Gold labels": f"{found.gold:,}" if found.gold else "",
    }
    if found.shared_items:
        rows |= {
            "Unanimous": of_shared(found.unanimous),
            "Ties": of_shared(found.ties),
            "Agreement": figure(found.agreement),
            "Cohen's kappa": f"{figure(found.cohen_kappa)} (the mean of {counted(found.kappa_pairs, 'pair')})"
            if found.annotators
            else "",
            "Fleiss's kappa": figure(found.fleiss_kappa),
            "Krippendorff's alpha": figure(found.krippendorff_alpha),
        }
    if found.ordinal_alpha is not None:
        scaled = f" nominal, {figure(found.ordinal_alpha)} ordinal, {figure(found.interval_alpha)} interval"
        rows["Krippendorff's alpha"] += scaled
    if found.masi_alpha is not None:
        rows["Krippendorff's alpha"] += f" for equal sets, {figure(found.masi_alpha)} by their overlap (MASI)"
    return [[name, value] for name, value in rows.items() if value]


def _labels(found: Stats) -> list[list[str]]:
    parts = [(label, found.counts[label], own.items, own.mean_words, own.mtld) for label, own in found.by_label.items()]
    rows = [["Label", "Given", "Items won", "Words an item", "MTLD"]]
    for label, given, items, *text in [*parts, ("(all)", found.labelled, found.items, found.mean_words, found.mtld)]:
        rows.append([label, f"{given:,}", f"{items:,}", *("n/a" if x is None else f"{x:.1f}" for x in text)])
    return rows if found.mean_words else [row[:3] for row in rows]


def _label_agreement(found: Stats) -> list[list[str]]:
    rows = [[label, *map(figure, astuple(own))] for label, own in found.label_agreement.items()]
    return [["Label", "Agreement", "Cohen's kappa", "Fleiss's kappa", "Krippendorff's alpha"], *rows]


def _annotators(found: Stats) -> list[list[str]]:
    people = list(found.by_annotator.items())
    if len(people) > _SHOWN:
        people = sorted(people, key=lambda person: -person[1].labelled)[:_SHOWN]
    labels = list(found.counts) if len(found.counts) <= _WIDEST else []
    return [["Annotator", "Labels", "Mean kappa", *labels]] + [
        [name, f"{own.labelled:,}", figure(own.cohen_kappa), *(f"{own.counts[label]:,}" for label in labels)]
        for name, own in people
    ]


def _pairs(pairs: tuple[PairStats, ...]) -> list[list[str]]:
    return [["Pair", "", "Shared", "Agreement", "Kappa"]] + [
        [pair.first, pair.second, f"{pair.shared:,}", figure(pair.agreement), figure(pair.cohen_kappa)]
        for pair in pairs
    ]


def run(args: argparse.Namespace) -> None:
    pooled = pooled_file(args)
    found = stats(pooled, ordered=args.ordered, pairs=args.pairs or len(pooled.annotations) <= _FEW, seed=args.seed)
    if args.json:
        say_json(found)
    else:
        lines = [str(pooled.account), "", *aligned(_totals(found), 2), "", *aligned(_labels(found))]
        if found.label_agreement and found.shared_items:
            lines += ["", *aligned(_label_agreement(found))]
        if found.annotators:
            lines += ["", *aligned(_annotators(found))]
        if found.annotators > _SHOWN:
            lines.append(f"These are the {_SHOWN} who labelled most. --json has all {found.annotators:,}.")
        say("\n".join([*lines, "", *aligned(_pairs(found.pairs), 2)] if found.pairs else lines))
    show_warnings(found.warnings)
