"""Running `flead` as its users do."""

import os
import random
import socket
import subprocess
import sys
import time
from contextlib import suppress

PATIENCE = 120
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN_PORTS = range(20_000 + _WORKER, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_unused_ports = iter(random.sample(_OWN_PORTS, len(_OWN_PORTS)))


def free_port():
    """One that nothing takes while its server is down.

    It is below the range that the system deals out to outgoing connections, and no two tests are given the same.
    """
    for port in _unused_ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("this worker has used all its ports")


def wait_until(condition, what=lambda: "", patience=PATIENCE):
    """Returns the condition's first true value. The limit only ends a test that hangs; it measures nothing."""
    end = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting: {what()}"
        time.sleep(0.03)
    return value


class Process:
    """`flead ARGUMENTS`, with both of its streams in `log`."""

    def __init__(self, log, *arguments, env=None, prefix=(), **options):
        self.log = log
        direct = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        command = [*prefix, sys.executable, "-m", "flead", *map(str, arguments)]
        with log.open("wb") as output:
            self.popen = subprocess.Popen(
                command, stdout=output, stderr=subprocess.STDOUT, env=direct | (env or {}), **options
            )

    @property
    def output(self):
        return self.log.read_text(encoding="utf-8", errors="replace")

    @property
    def is_running(self):
        return self.popen.poll() is None

    def wait_for(self, words, times=1):
        def has_said():
            was_running = self.is_running
            found = self.output.count(words) >= times
            assert found or was_running, f"it ended without saying {words!r}:\n{self.output}"
            return found

        wait_until(has_said, lambda: f"{words!r} in\n{self.output}")

    def finish(self, status=0, patience=PATIENCE):
        """Wait for the end, check the exit status, and return the output."""
        wait_until(lambda: not self.is_running, lambda: self.output, patience)
        assert self.popen.returncode == status, f"status {self.popen.returncode}:\n{self.output}"
        assert "Traceback" not in self.output, self.output
        return self.output

    def kill(self):
        self.popen.kill()
        self.popen.wait()
