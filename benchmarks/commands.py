"""CPU seconds and peak memory of each command that needs no model and no server, and of its Python call.

    python -m benchmarks.commands [--million] [--rounds]

The steps run in order on one study, each as a new process, so imports count. The Python calls get a study of their own.
Texts are random words, each with an id. Five annotators share them, three to a text. Linux only.
"""

import argparse
import csv
import os
import random
import shlex
import string
import subprocess
import sys
import tempfile
from pathlib import Path

LABELS = ["good", "bad", "so-so"]
STUDY = "flead.Study('study')"
STEPS = [
    (
        "init study --labels good,bad,so-so --texts texts.csv --set model={model} "
        "--set overlap=3 --set tuning={tuning}",
        f"flead.Study.create('study', {LABELS}, texts='texts.csv', model='{{model}}', overlap=3, tuning='{{tuning}}')",
    ),
    ("invite study hal --helper --out hal.kit", f"{STUDY}.invite('hal', 'hal.kit', helper=True)"),
    ("invite study a b c d --out .", f"[{STUDY}.invite(name, name + '.kit') for name in 'abcd']"),
    ("add study more.csv", f"{STUDY}.add('more.csv')"),
    ("status study", f"{STUDY}.status()"),
    ("invite study e --out e.kit", f"{STUDY}.invite('e', 'e.kit')"),
    ("status study --json", f"{STUDY}.status()"),
    ("sheet study --annotator a --out a.xlsx", ""),
    ("sheet study texts.csv --out all.xlsx", ""),
    ("check a.kit labels.csv", ""),
    ("remove study t7", f"{STUDY}.remove('t7')"),
    ("pause study", f"{STUDY}.pause()"),
    ("resume study", f"{STUDY}.resume()"),
    ("renew study", f"{STUDY}.renew()"),
    ("revoke study b", f"{STUDY}.revoke('b')"),
    ("withdraw study c --yes", f"{STUDY}.withdraw('c')"),
]
LINK_STEPS = [
    ("invite study f --link", f"{STUDY}.invite_by_link('f')"),
    ("signup study", f"{STUDY}.signup()"),
    ("status study", f"{STUDY}.status()"),
]


def write_inputs(folder: Path, size: int) -> None:
    """Of the `size` texts, the last hundredth are a second batch. One annotator has labelled a tenth."""
    draw = random.Random(size)
    words = ["".join(draw.choices(string.ascii_lowercase + "éß", k=draw.randint(2, 9))) for _ in range(5000)]
    first = size - size // 100
    for name, numbers in {"texts": range(first), "more": range(first, size), "labels": range(size // 10)}.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            table, is_labelled = csv.writer(file), name == "labels"
            table.writerow(["id", "text", *["label"] * is_labelled])
            for number in numbers:
                text = " ".join(draw.choices(words, k=draw.randint(5, 25)))
                table.writerow([f"t{number}", text, *[draw.choice(LABELS)] * is_labelled])


def measured(folder: Path, *arguments: str) -> str:
    """Run Python with these arguments in `folder`, and spell what it used."""
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=said, stderr=said)
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            said.seek(0)
            raise SystemExit(f"{shlex.join(arguments)} failed:\n{said.read()}")
    return f"{used.ru_utime + used.ru_stime:.2f} s, {used.ru_maxrss * 1024 / 1e6:,.0f} MB"


def print_table(scratch: Path, size: int, model: Path, *, in_rounds: bool) -> None:
    for_commands, for_calls = scratch / f"commands-{size}", scratch / f"calls-{size}"
    for_commands.mkdir()
    for_calls.mkdir()
    write_inputs(for_commands, size)
    for path in for_commands.iterdir():
        (for_calls / path.name).hardlink_to(path)
    print(f"\n| {size:,} texts | Command | Python call |\n|---|---|---|")
    for step in STEPS if in_rounds else STEPS + LINK_STEPS:
        command, call = (each.format(model=model, tuning="lora" if in_rounds else "linear") for each in step)
        of_command = measured(for_commands, "-m", "flead", *shlex.split(command))
        of_call = call and measured(for_calls, "-c", f"import flead; {call}")
        print(f"| `{command.partition(' --labels')[0]}` | {of_command} | {of_call} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--million", action="store_true", help="a million texts too")
    parser.add_argument("--rounds", action="store_true", help="a study of rounds, in place of one visit")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="flead-") as scratch:
        # A child's peak memory starts from its parent's, so torch stays out of this process.
        model = Path(scratch) / "model"
        measured(Path.cwd(), "-c", f"from tests.support.tiny import save_encoder; save_encoder({str(model)!r})")
        for size in [2000, 20_000, *[1_000_000] * args.million]:
            print_table(Path(scratch), size, model, in_rounds=args.rounds)


if __name__ == "__main__":
    main()
