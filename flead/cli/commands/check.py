import argparse
from dataclasses import asdict

from flead.cli import file_flags, flags
from flead.terminal import file_report
from flead.terminal.text import say, say_json, warn, wrapped
from flead_common.errors import UserError
from flead_common.study.kit import Kit
from flead_common.study.recipe import Recipe
from flead_common.tables import read_labels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_kit_and_file(parser)
    parser.add_argument(
        "--connect", action="store_true", help="also test the connection, the clock, the model download and the memory"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    file_flags.add_file_flags(parser)


def run(args: argparse.Namespace) -> int:
    kit = Kit.read(args.kit)
    reading = read_labels(args.file, kit.terms.rules, file_flags.read_options(args, kit.terms))
    if not args.json:
        say(f"This is the kit of {kit.name}, for the study at {kit.address}.")
        say("\n".join(file_report.describe(reading)))
    if warning := kit.expiry_warning:
        warn(f"Warning: {warning}")
    if len(reading.examples) < Recipe().min_labels and not args.json:
        say(f"That is too few labels to train on yet: most studies ask for {Recipe().min_labels} or more.")
    findings = []
    if args.connect:
        from flead_client.checkup import checkup

        for finding in checkup(kit, args.address or kit.address, args.model_dir):
            findings.append(finding)
            if not args.json:
                say(wrapped(f"{'ok' if finding.ok else 'FAILED':<6}  {finding.step:<6}  {finding.text}", 16))
    if args.json:
        say_json({**file_report.as_json(reading), "annotator": kit.name, "checks": list(map(asdict, findings))})
    else:
        say("Nothing from your file was sent." if args.connect else "Nothing was sent. --connect tests the connection.")
    return 0 if all(finding.ok for finding in findings) else UserError.exit_status
