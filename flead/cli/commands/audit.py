"""`flead audit`: how many labels a curious server recovers under each privacy setting."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from flead.cli import flags, lab_flags
from flead.terminal.text import say, say_json, wrapped
from flead_common.study.schema import number, texts, whole
from flead_common.study.settings import MOST_ANNOTATORS
from flead_lab.auditing.findings import Audit, Finding, Recovered, Search, TwoSums
from flead_lab.evaluation.wording import aligned

_SOUGHT = {
    "unsure": 'Items answered "unsure"',
    "rare label": "Items given the rarest label",
    "label counts": "Annotators' label counts, to within 10%",
}


def _epsilons(value: object) -> list[float]:
    return [] if value == "none" else list(map(number(0.1, 20), texts(value)))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--test", type=Path, metavar="FILE", help="measure the cost on this file, not on a fifth")
    parser.add_argument(
        "--epsilons",
        type=flags.checked(_epsilons),
        default="4,2",
        metavar="A,B",
        help="values of label_epsilon, each of which takes a study of its own, or none (default: 4,2)",
    )
    parser.add_argument(
        "--overlap",
        type=flags.checked(whole(1, MOST_ANNOTATORS)),
        metavar="N",
        help="keep only N labels of each item, as a study with that overlap would have",
    )
    lab_flags.add_lab_flags(parser)


def _noise(found: Finding | TwoSums | Search) -> str:
    return f", label_epsilon {found.label_epsilon:g}" if found.label_epsilon else ""


def _setting(found: Finding | TwoSums) -> str:
    if isinstance(found, TwoSums):
        return f"secure{_noise(found)}, a {found.event}"
    return f"{found.privacy}{_noise(found)}{', a repeated round' * found.repeated_round}"


def _shares(found: Recovered) -> str:
    return f"{found.labels:.1%}, {'-' if found.dissenting is None else format(found.dissenting, '.1%')}"


def _row(found: Finding | TwoSums) -> list[str]:
    quality = ("" if value is None else f"{value:.3f}" for value in (found.macro_f1, found.cross_entropy))
    return [_setting(found), _shares(found.recovered), _shares(found.final_model), *quality]


def _difference_rows(found: TwoSums) -> Iterator[list[str]]:
    yield _row(found)
    if found.control:
        yield ["The same attack on pure noise", _shares(found.control), _shares(found.final_model), "", ""]


def _search_row(found: Search) -> list[str]:
    shares = ("-" if each is None else f"{each:.0%}" for each in (found.plain, found.secure, found.final_model))
    return [_SOUGHT[found.sought] + _noise(found), *shares]


def _lines(done: Audit) -> Iterator[str]:
    yield wrapped(
        f"A server that knows the texts guessed at {done.labels:,} labels of {done.annotators} annotators, of which "
        f"{done.dissenting:,} dissent from the gold label or the majority. F1 and cross-entropy are on "
        f"{done.test_items:,} other items.\n"
    )
    yield from aligned(
        [
            ["Setting", "Server recovers", "Final model", "Macro-F1", "Cross-entropy"],
            ["", "all, dissent", "all, dissent", "", ""],
            *map(_row, done.findings),
            *(row for each in done.differences for row in _difference_rows(each)),
        ]
    )
    if done.searches:
        yield ""
        yield from aligned([["The server finds", "plain", "secure", "Final model"], *map(_search_row, done.searches)])
        yield "\n" + wrapped('For the first row, one label in a hundred was replaced by "unsure" at random.')
    bar = "within 5 points of the guess from the final model, for at most 2 points of F1"
    advice = f"Recommended: {_setting(done.recommended)}. It is {bar}." if done.recommended else f"No setting is {bar}."
    yield "\n" + wrapped(f"{advice} A cleverer server, or one that cheats, may recover more.")
    if telling := [_setting(each) for each in done.differences if each.is_telling]:
        yield wrapped(f"The sums before and after give over 10 points more than that guess in: {'; '.join(telling)}.")


def run(args: argparse.Namespace) -> None:
    pooled, test = lab_flags.read(args.file, args), args.test and lab_flags.read(args.test, args)

    from flead_lab.auditing.audit import audit

    with lab_flags.working(args) as console:
        values, hardware = lab_flags.setting_values(args), lab_flags.hardware(args)
        choices = {"test": test, "epsilons": args.epsilons, "overlap": args.overlap}
        done = audit(pooled, values, **choices, hardware=hardware, progress=console.progress)
    return say_json(done) if args.json else say("\n".join(_lines(done)))
