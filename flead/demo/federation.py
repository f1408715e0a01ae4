"""The demo's processes: the same commands that an operator, a helper and three annotators would type."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from flead.api.study import Study
from flead.demo import ANNOTATORS, HELPER
from flead.terminal.text import quoted, say
from flead_common.errors import FleadError, UserError
from flead_common.protocol.codes import State
from flead_server.monitoring.status import Status

_STOPS_WITHIN = 10.0


class Shell:
    """Runs `flead` commands in the demo's folder, and shows each one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "logs").mkdir()

    def _log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    @contextmanager
    def started(self, name: str, *arguments: str, is_shown: bool = False) -> Iterator[subprocess.Popen[bytes]]:
        say(f"  $ flead {' '.join(map(quoted, arguments))}")
        env = {**os.environ, "FLEAD_STATE_DIR": str(self.folder / "state"), "PYTHONUTF8": "1"}
        if arguments[0] in ("client", "join", "helper"):
            # The model is on disk by now, and the server is on this machine.
            env |= {"HF_HUB_OFFLINE": "1", "no_proxy": "*", "NO_PROXY": "*"}
        command = [sys.executable, "-P", "-m", "flead", *arguments]
        with self._log(name).open("wb") as log:
            process = subprocess.Popen(command, cwd=self.folder, env=env, stdout=None if is_shown else log, stderr=log)
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOPS_WITHIN)
            process.kill()
            process.wait()

    def check(self, name: str, status: int | None) -> None:
        if status:
            last_lines = self._log(name).read_text(encoding="utf-8", errors="replace").splitlines()[-3:]
            kind = UserError if status == UserError.exit_status else FleadError
            raise kind("\n".join([f"The demo's step '{name}' failed. {self._log(name)} ends:", *last_lines]))

    def run(self, name: str, *arguments: str) -> None:
        with self.started(name, *arguments) as process:
            self.check(name, process.wait())

    def address_from(self, name: str) -> str:
        """The last web address that a step has printed."""
        return [word for word in self._log(name).read_text(encoding="utf-8").split() if word.startswith("http")][-1]


def federate(shell: Shell, running: ExitStack) -> Iterator[Status]:
    """Run the server, the helper and the clients, giving the study's status until it is finished.

    A server with sign-ups goes on answering their pages, until `running` is closed.
    """
    study = Study(shell.folder / "study")
    processes = {"server": running.enter_context(shell.started("server", "server", "study"))}
    processes[HELPER] = running.enter_context(shell.started(HELPER, "helper", f"{HELPER}.kit"))
    for name in ANNOTATORS:
        processes[name] = running.enter_context(shell.started(name, "client", f"{name}.kit", f"labels/{name}.csv"))
    while True:
        statuses = {name: process.poll() for name, process in processes.items()}
        for name, status in statuses.items():
            shell.check(name, status)
        yield (now := study.status())
        if statuses["server"] is not None and now.state != State.FINISHED:
            raise FleadError(f"The demo's server was stopped early. See {shell.folder / 'logs'}.")
        if now.state == State.FINISHED and (now.signups or None not in statuses.values()):
            return
        time.sleep(0.5)
