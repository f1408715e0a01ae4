import argparse
import csv
import shutil
import socket
import tempfile
import time
import webbrowser
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from subprocess import Popen

from flead.api.arguments import local_folder
from flead.demo import (
    ANNOTATORS,
    FROM_A_LINK,
    GUIDELINES,
    HELPER,
    IN_ROUNDS,
    NEW_TEXTS,
    SAMPLE,
    SETTINGS,
    SETTINGS_WITH_YOU,
    YOU,
)
from flead.demo.federation import Shell, federate
from flead.terminal.signals import stopping_on_sigterm
from flead.terminal.text import program, quoted, say
from flead_common.errors import FleadError, UserError
from flead_common.protocol.codes import State
from flead_common.tables.sheets import write_csv
from flead_server.monitoring.status import Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder to work in (default: a temporary one)")
    parser.add_argument(
        "--model", default=SETTINGS["model"], help=f"a Hugging Face encoder, or a folder (default: {SETTINGS['model']})"
    )
    you = parser.add_mutually_exclusive_group()
    you.add_argument("--join", action="store_true", help="be a fourth annotator, and label in your browser")
    you.add_argument("--link", action="store_true", help="sign up from a link, as a crowd worker does")
    parser.add_argument(
        "--no-browser", action="store_true", help="with --join or --link, only print the page's address"
    )


def _folder(out: Path | None) -> Path:
    if out is None:
        return Path(tempfile.mkdtemp(prefix="flead-demo-"))
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()):
        raise UserError(f"--out: {out} is not empty. Name a new folder.")
    return out.resolve()


def _spare_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return f"127.0.0.1:{spare.getsockname()[1]}"


def _prepare(shell: Shell, args: argparse.Namespace) -> None:
    settings = {**SETTINGS, "model": str(local_folder(args.model) or args.model), "address": _spare_address()}
    settings |= {**FROM_A_LINK, "web_bind": _spare_address()} if args.link else IN_ROUNDS
    settings |= SETTINGS_WITH_YOU if args.join else {}
    labels = settings.pop("labels")
    shutil.copyfile(SAMPLE, shell.folder / "sample.csv")
    say("\n1. Give each annotator a file of their own")
    shell.run("split", "split", "sample.csv", "labels", *(f"--label-column={name}" for name in ANNOTATORS))
    say("\n2. Create the study, and invite a helper and the annotators. The first kit may download the model")
    texts = []
    if args.join or args.link:
        shutil.copyfile(GUIDELINES, shell.folder / "guidelines.md")
        texts = ["--texts=sample.csv", "--guidelines=guidelines.md"]
    assignments = (f"--set={key}={each}" for key, each in settings.items())
    shell.run("init", "init", "study", f"--labels={labels}", *texts, *assignments)
    shell.run(f"invite-{HELPER}", "invite", "study", HELPER, "--helper", "--out", f"{HELPER}.kit")
    for name in [*ANNOTATORS, *[YOU] * args.join]:
        shell.run(f"invite-{name}", "invite", "study", name, "--out", f"{name}.kit")
    if args.link:
        shell.run("signup", "signup", "study", "--cap=1")


def _show_curve(shell: Shell, statuses: Iterator[Status], page: Popen[bytes] | None) -> None:
    shown = 0
    for status in statuses:
        if page and page.poll() is not None and status.state != State.FINISHED:
            shell.check(YOU, page.returncode)
            raise FleadError("Your page was stopped before the study finished. Run the demo again.")
        for point in status.curve[shown:]:
            if not shown:
                say(f"\n  On {point.labels} held-out labels:\n  round  cross-entropy  accuracy")
            bar = "#" * round(30 * point.accuracy)
            say(f"  {point.round:>5}  {point.cross_entropy:>13.3f}  {point.accuracy:>8.0%} {bar}")
            shown += 1


def _wait_for_signup(shell: Shell, statuses: Iterator[Status], opens_browser: bool) -> None:
    # Nobody can sign up until the server has read the texts and has the helper's key. Any upload shows that it has.
    next(status for status in statuses if status.open_round and status.open_round.updates)
    address = f"{shell.address_from('signup')}&worker={YOU}"
    say(f"\nSign up as a crowd worker would: agree, label {FROM_A_LINK['items_each']} messages, and send.")
    say(f"Your page is at {address}")
    if opens_browser:
        webbrowser.open(address)
    (last,) = deque(statuses, maxlen=1)
    answers = ", ".join(f"{each.name} {each.in_model}" for each in last.annotators)
    say(f"\n  The helper has opened the sum. Answers in the model: {answers}")


def _predict(shell: Shell) -> None:
    say("\n4. Export the model, and label texts that it has never seen")
    write_csv(shell.folder / "new.csv", ["text"], [[text] for text in NEW_TEXTS])
    shell.run("export", "export", "study", "model")
    shell.run("predict", "predict", "model", "new.csv", "--out", "predictions.csv")
    labels = SETTINGS["labels"].split(",")
    say("\n  " + "".join(f"{label:>9}  " for label in labels))
    with (shell.folder / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            say("  " + "".join(f"{float(row[f'p_{label}']):>9.0%}  " for label in labels) + row["text"])


def run(args: argparse.Namespace) -> None:
    shell = Shell(_folder(args.out))
    say("Three annotators label customers' messages, and disagree on sarcasm and on loaded questions.")
    say("The sample is model-written and model-labelled. This takes a minute or two, besides the download.")
    say(f"Working in {shell.folder}")
    with stopping_on_sigterm(), ExitStack() as parts:
        _prepare(shell, args)
        say("\n3. Train: a server, the helper and three clients, each a process of its own, under mutual TLS")
        say("Every update is masked. The helper holds the key, and opens only the sum of each round.")
        page = None
        if args.join:
            say("You are the fourth annotator. Label 20 messages or more in the page, and then say that you are done.")
            command = ["join", f"{YOU}.kit", *["--no-browser"] * args.no_browser]
            page = parts.enter_context(shell.started(YOU, *command, is_shown=True))
        if args.link:
            _wait_for_signup(shell, federate(shell, parts), not args.no_browser)
        else:
            _show_curve(shell, federate(shell, parts), page)
        _predict(shell)
        say("\nWhere annotators would disagree, the model tends to spread its probability. What to try next:")
        say(f"  {program()} status {quoted(shell.folder / 'study')}")
        say(f"  {program()} predict {quoted(shell.folder / 'model')} YOUR_TEXTS.csv --out predictions.csv")
        say(f"  {program()} init my-study --labels=yes,no     (a study of your own)")
        say(f"When you are done, you can delete {shell.folder}.")
        if page:
            say("Your page now shows where you and the model differ. It stays open until you press Ctrl-C.")
            page.wait()
        if args.link:
            say("Reload your page to see how your answers stand. Its server runs until you press Ctrl-C.")
            while True:
                time.sleep(1)
