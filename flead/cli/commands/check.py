"""`flead check`: show what FLEAD reads in a label file and, with --connect, test the connection."""

import argparse
from dataclasses import asdict
from pathlib import Path

from flead.cli import file_flags, flags
from flead.terminal import file_report
from flead.terminal.text import quoted, say, say_json, warn, wrapped
from flead_common.errors import UserError
from flead_common.study.kit import Kit
from flead_common.study.long_texts import CutTexts, count_cut
from flead_common.study.model_pin import tokenizer_folder
from flead_common.study.training_config import TrainingConfig
from flead_common.tables import Reading, read_labels
from flead_common.texts.assignment import sheet_rules


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_kit(parser)
    parser.add_argument("file", type=Path, nargs="*", metavar="FILE", help="your labels. A helper has none")
    flags.add_model_dir(parser)
    parser.add_argument(
        "--connect", action="store_true", help="also test the connection, the clock, the model download and the memory"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    file_flags.add_file_flags(parser)


def _cut_texts(kit: Kit, reading: Reading, args: argparse.Namespace) -> CutTexts | None:
    """Only --connect may download a tokenizer, and only for an annotator who needs the model."""

    def tokenizer(is_needed: bool) -> Path | None:
        pin, may_download = kit.terms.model, is_needed and args.connect and kit.needs_model
        return args.model_dir or tokenizer_folder(pin.name, pin.revision, Path(), may_download=may_download)

    items = (example.texts for example in reading.examples)
    return count_cut(items, kit.terms.task, tokenizer, kit.max_length, kit.question)


def _check_file(kit: Kit, args: argparse.Namespace) -> dict[str, object]:
    """Prints what was read, unless JSON is wanted. Returns that JSON."""
    if not args.file:
        raise UserError(f"Name your label file after the kit, as in: flead check {quoted(args.kit)} labels.xlsx")
    rules = sheet_rules(kit.terms) if kit.terms.one_visit else kit.terms.rules
    reading = read_labels(args.file, rules, file_flags.read_options(args, kit.terms))
    if cut := _cut_texts(kit, reading, args):
        reading.report.warn(cut.with_remedy("the operator"))
    if not args.json:
        say(f"This is the kit of {kit.name}, for the study at {kit.address}.")
        say("\n".join(file_report.describe(reading)))
        if not kit.terms.one_visit and len(reading.examples) < TrainingConfig().min_labels:
            say(f"That is too few labels to train on yet: most studies ask for {TrainingConfig().min_labels} or more.")
    return {**file_report.as_json(reading), "annotator": kit.name, "cut_texts": cut.count if cut else 0}


def _check_helper(kit: Kit, args: argparse.Namespace) -> dict[str, object]:
    if args.file:
        raise UserError(f"This kit is for the helper {kit.name}, who labels nothing. Check it without a file.")
    if not args.json:
        say(f"This is the kit of the helper {kit.name}, for the study at {kit.address}.")
        say(f"To hold its key, type: flead helper {quoted(args.kit)}")
    return {"helper": kit.name}


def run(args: argparse.Namespace) -> int:
    kit = Kit.read(args.kit)
    facts = _check_helper(kit, args) if kit.is_helper else _check_file(kit, args)
    if warning := kit.expiry_warning:
        warn(f"Warning: {warning}")
    findings = []
    if args.connect:
        from flead_client.checkup import checkup
        from flead_client.participation import require_install

        require_install(kit)
        for finding in checkup(kit, args.address or kit.address, args.model_dir):
            findings.append(finding)
            if not args.json:
                say(wrapped(f"{'ok' if finding.ok else 'FAILED':<6}  {finding.step:<6}  {finding.text}", 16))
    if args.json:
        say_json({**facts, "checks": list(map(asdict, findings))})
    elif not args.connect:
        say("Nothing was sent. --connect tests the connection.")
    elif args.file:
        say("Nothing from your file was sent.")
    return 0 if all(finding.ok for finding in findings) else UserError.exit_status
