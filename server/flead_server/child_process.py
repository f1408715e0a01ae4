"""Runs a function in a child process, so that the server itself never loads torch.

`multiprocessing` would import the main module of the program that calls FLEAD again, and so run a user's script twice.
"""

import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from flead_common.errors import FleadError, UserError


class Crashed(FleadError):
    """The child failed in a way that FLEAD has no message for. The text is the cause."""


class ChildProcess:
    def __init__(self, job: Callable[[], object]) -> None:
        """`job` is pickled, so it is a function of a module, or a `partial` of one."""
        command = [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        assert self._process.stdin and self._process.stdout
        self._report = self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(pickle.dumps(job))
            self._process.stdin.flush()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def wait(self) -> None:
        """Raises the job's own `UserError` or `FleadError`, or else `Crashed`."""
        try:
            report = self._report.read()
            if self._process.wait():
                kind, text = json.loads(report) if report else ("crashed", "it was killed")
                raise {"user": UserError, "known": FleadError, "crashed": Crashed}[kind](text)
        finally:
            self.kill()

    def kill(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


def _end_with_the_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main() -> None:
    # Libraries may print, so the report keeps the pipe to itself.
    report = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        job = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_the_parent, daemon=True).start()
        job()
    except FleadError as error:
        json.dump(["user" if isinstance(error, UserError) else "known", str(error)], report)
    except Exception as error:
        json.dump(["crashed", f"{type(error).__name__}: {error}".splitlines()[0][:500]], report)
    else:
        return
    report.close()
    sys.exit(1)


if __name__ == "__main__":
    _main()
