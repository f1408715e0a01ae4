"""`flead demo`: a small study on this machine, run with the commands that its people would type."""

import argparse
import csv
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from flead.api.arguments import local_folder
from flead.api.study import Study
from flead.demo import ANNOTATORS, GUIDELINES, HELPER, SAMPLE, SETTINGS
from flead.terminal.signals import stopping_on_sigterm
from flead.terminal.text import program, quoted, say
from flead_common.errors import FleadError, UserError
from flead_common.protocol.codes import State
from flead_common.tables.sheets import write_csv
from flead_server.monitoring.status import Status

_YOU = "you"
_IN_ROUNDS = {"tuning": "lora", "rounds": "4", "holdout": "0.2", "rate_decay": "1"}
_WITH_YOU = {"open_sample": "5", "min_annotators": "4"}
_FROM_A_LINK = {"tuning": "linear", "items_each": "12", "completion_code": "DEMO-DONE"}
"""Links need a one-visit study."""
_NEW_TEXTS = (
    "The lamp is gorgeous and it came so quickly.",
    "Do you open on Sundays?",
    "The handle snapped off after a week.",
    "Why is my refund taking so long?",
    "Tasty pizza, shame about the wait.",
)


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


class _Shell:
    """Shows `flead` commands and runs them in `folder`. Each has a name, which is also that of its log."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    def start(self, name: str, *arguments: str) -> None:
        say(f"  $ flead {' '.join(map(quoted, arguments))}")
        env = {**os.environ, "FLEAD_STATE_DIR": str(self.folder / "state"), "PYTHONUTF8": "1"}
        if arguments[0] in ("client", "join", "helper"):
            # The model is on disk by now, and the server is on this machine.
            env |= {"HF_HUB_OFFLINE": "1", "no_proxy": "*", "NO_PROXY": "*"}
        command = [sys.executable, "-P", "-m", "flead", *arguments]
        with self.log(name).open("wb") as log:
            out = None if name == _YOU else log
            self.running[name] = subprocess.Popen(command, cwd=self.folder, env=env, stdout=out, stderr=log)

    def run(self, name: str, *arguments: str) -> None:
        self.start(name, *arguments)
        self.running[name].wait()
        self.reap()

    def reap(self) -> None:
        """Take the commands that have ended out of `running`, and raise if one has failed."""
        for name in [name for name, process in self.running.items() if process.poll() is not None]:
            if status := self.running.pop(name).returncode:
                last_lines = self.log(name).read_text(encoding="utf-8", errors="replace").splitlines()[-3:]
                kind = UserError if status == UserError.exit_status else FleadError
                raise kind("\n".join([f"The demo's step '{name}' failed. {self.log(name)} ends:", *last_lines]))

    def close(self) -> None:
        """Stop the commands that still run, the last started first."""
        for process in reversed(self.running.values()):
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            process.wait()


def _spare_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return f"127.0.0.1:{spare.getsockname()[1]}"


def _prepare(shell: _Shell, args: argparse.Namespace) -> None:
    settings = {**SETTINGS, "model": str(local_folder(args.model) or args.model), "address": _spare_address()}
    settings |= {**_FROM_A_LINK, "web_bind": _spare_address()} if args.link else _IN_ROUNDS
    settings |= _WITH_YOU if args.join else {}
    flags = [f"--labels={settings.pop('labels')}"]
    shutil.copyfile(SAMPLE, shell.folder / "sample.csv")
    if args.join or args.link:
        shutil.copyfile(GUIDELINES, shell.folder / "guidelines.md")
        flags += ["--texts=sample.csv", "--guidelines=guidelines.md"]
    say("\n1. Give each annotator a file of their own")
    shell.run("split", "split", "sample.csv", "labels", *(f"--label-column={name}" for name in ANNOTATORS))
    say("\n2. Create the study, and invite a helper and the annotators. The first kit may download the model")
    shell.run("init", "init", "study", *flags, *(f"--set={key}={each}" for key, each in settings.items()))
    shell.run("invite-helper", "invite", "study", HELPER, "--helper", "--out", f"{HELPER}.kit")
    shell.run("invite", "invite", "study", *ANNOTATORS, *[_YOU] * args.join, "--out", ".")
    if args.link:
        shell.run("signup", "signup", "study", "--cap=1")


def _federate(shell: _Shell) -> Iterator[Status]:
    """Start the server, the helper and the clients, and give the study's status until it is finished.

    Your page stays open afterwards, and so does a server with sign-ups, which answers their pages.
    """
    study, needed = Study(shell.folder / "study"), {"server", *shell.running}
    shell.start("server", "server", "study")
    shell.start(HELPER, "helper", f"{HELPER}.kit")
    for name in ANNOTATORS:
        shell.start(name, "client", f"{name}.kit", f"labels/{name}.csv")
    while True:
        shell.reap()
        yield (status := study.status())
        if status.state != State.FINISHED and (stopped := needed - shell.running.keys()):
            what = "Your page" if _YOU in stopped else "The server"
            raise FleadError(f"{what} was stopped before the study finished. Run the demo again.")
        if status.state == State.FINISHED and (status.signups or shell.running.keys() <= {_YOU}):
            return
        time.sleep(0.5)


def _show_curve(statuses: Iterator[Status]) -> None:
    shown = 0
    for status in statuses:
        for point in status.curve[shown:]:
            if not shown:
                say(f"\n  On {point.labels} held-out labels:\n  round  cross-entropy  accuracy")
            bar = "#" * round(30 * point.accuracy)
            say(f"  {point.round:>5}  {point.cross_entropy:>13.3f}  {point.accuracy:>8.0%} {bar}")
            shown += 1


def _wait_for_signup(shell: _Shell, statuses: Iterator[Status], *, opens_browser: bool) -> None:
    # Nobody can sign up until the server has read the texts and has the helper's key. Any upload shows that it has.
    next(status for status in statuses if status.open_round and status.open_round.updates)
    printed = shell.log("signup").read_text(encoding="utf-8").split()
    address = f"{[word for word in printed if word.startswith('http')][-1]}&worker={_YOU}"
    say(f"\nSign up as a crowd worker would: agree, label {_FROM_A_LINK['items_each']} messages, and send.")
    say(f"Your page is at {address}")
    if opens_browser:
        webbrowser.open(address)
    (last,) = deque(statuses, maxlen=1)
    answers = ", ".join(f"{each.name} {each.in_model}" for each in last.annotators)
    say(f"\n  The helper has opened the sum. Answers in the model: {answers}")


def _train(shell: _Shell, args: argparse.Namespace) -> None:
    say("\n3. Train: a server, the helper and three clients, each a process of its own, under mutual TLS")
    say("Every update is masked. The helper holds the key, and opens only the sum of each round.")
    if args.join:
        say("You are the fourth annotator. Label 20 messages or more in the page, and then say that you are done.")
        shell.start(_YOU, "join", f"{_YOU}.kit", *["--no-browser"] * args.no_browser)
    if args.link:
        _wait_for_signup(shell, _federate(shell), opens_browser=not args.no_browser)
    else:
        _show_curve(_federate(shell))


def _predict(shell: _Shell) -> None:
    say("\n4. Export the model, and label texts that it has never seen")
    write_csv(shell.folder / "new.csv", ["text"], [[text] for text in _NEW_TEXTS])
    shell.run("export", "export", "study", "model")
    shell.run("predict", "predict", "model", "new.csv", "--out", "predictions.csv")
    labels = SETTINGS["labels"].split(",")
    say("\n  " + "".join(f"{label:>9}  " for label in labels))
    with (shell.folder / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            say("  " + "".join(f"{float(row[f'p_{label}']):>9.0%}  " for label in labels) + row["text"])


def run(args: argparse.Namespace) -> None:
    folder = args.out.resolve() if args.out else Path(tempfile.mkdtemp(prefix="flead-demo-"))
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"--out: {args.out} is not empty. Name a new folder.")
    (folder / "logs").mkdir(parents=True)
    say("Three annotators label customers' messages, and disagree on sarcasm and on loaded questions.")
    say("The sample is model-written and model-labelled. This takes a minute or two, besides the download.")
    say(f"Working in {folder}")
    with stopping_on_sigterm(), closing(_Shell(folder)) as shell:
        _prepare(shell, args)
        _train(shell, args)
        _predict(shell)
        say("\nWhere annotators would disagree, the model tends to spread its probability. What to try next:")
        say(f"  {program()} status {quoted(folder / 'study')}")
        say(f"  {program()} predict {quoted(folder / 'model')} YOUR_TEXTS.csv --out predictions.csv")
        say(f"  {program()} init my-study --labels=yes,no     (a study of your own)")
        say(f"When you are done, you can delete {folder}.")
        if _YOU in shell.running:
            say("Your page now shows where you and the model differ. It stays open until you press Ctrl-C.")
        if args.link:
            say("Reload your page to see how your answers stand. Its server runs until you press Ctrl-C.")
        for process in shell.running.values():
            process.wait()
