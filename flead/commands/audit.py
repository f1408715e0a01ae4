import argparse
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from flead import flags, lab_flags
from flead.terminal import say, say_json, wrapped
from flead_common.schema import number, texts

if TYPE_CHECKING:
    from flead_lab.auditing.attacks import Recovered
    from flead_lab.auditing.audit import Audit, Finding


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
    lab_flags.add_lab_flags(parser)


def _setting(finding: "Finding") -> str:
    noise = f", label_epsilon {finding.label_epsilon:g}" if finding.label_epsilon else ""
    return f"{finding.privacy}{noise}{', a repeated round' * finding.repeated_round}"


def _shares(found: "Recovered") -> str:
    return f"{found.labels:>7.1%} {'-' if found.dissenting is None else format(found.dissenting, '.1%'):>8}"


def _lines(done: "Audit") -> Iterator[str]:
    yield wrapped(
        f"A server that knows the texts guessed at {done.labels:,} labels of {done.annotators} annotators, of which "
        f"{done.dissenting:,} dissent from the gold label or the majority. F1 and cross-entropy are on "
        f"{done.test_items:,} other items."
    )
    width = max(len(_setting(finding)) for finding in done.findings)
    yield f"\n{'':<{width}}  {'Server recovers':>16}  {'Final model':>16}  {'Macro':>5}  {'Cross-':>7}"
    yield f"{'Setting':<{width}}  {'all':>7} {'dissent':>8}  {'all':>7} {'dissent':>8}  {'F1':>5}  entropy"
    for each in done.findings:
        figures = (
            f"{_shares(each.recovered)}  {_shares(each.final_model)}  {each.macro_f1:.3f}  {each.cross_entropy:>7.3f}"
        )
        yield f"{_setting(each):<{width}}  {figures}"
    bar = "within 5 points of the guess from the final model, for at most 2 points of F1"
    advice = f"Recommended: {_setting(done.recommended)}. It is {bar}." if done.recommended else f"No setting is {bar}."
    yield "\n" + wrapped(f"{advice} A cleverer server, or one that cheats, may recover more.")


def run(args: argparse.Namespace) -> None:
    pooled, test = lab_flags.read(args.file, args), args.test and lab_flags.read(args.test, args)

    from flead_lab.auditing.audit import audit

    with lab_flags.working(args) as console:
        values, hardware = lab_flags.setting_values(args), lab_flags.hardware(args)
        done = audit(pooled, values, test=test, epsilons=args.epsilons, hardware=hardware, progress=console.progress)
    return say_json(asdict(done)) if args.json else say("\n".join(_lines(done)))
