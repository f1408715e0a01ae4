"""Running `flead` as its users do."""

import multiprocessing
import os
import random
import socket
import subprocess
import sys
import time
from contextlib import suppress
from unittest import mock

PATIENCE = 120
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN_PORTS = range(20_000 + _WORKER, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_PRELOADED = [
    "pytest",
    "flead.cli.commands.server",
    "flead.cli.provision",
    "flead_server.serve",
    "flead_server.texts.service",
    __name__,
]
SHORT_WAITS = {
    "flead_server.monitoring.live._EVERY": 0.05,
    "flead_server.monitoring.monitor._FRESH_FOR": 0.1,
    "flead_server.rounds.coordinator._QUIET_BEFORE_TELLING": 0.5,
    "flead_server.rounds.network.POLL_INTERVAL": 0.05,
    "flead_server.transport.listener._CHECK_ROSTER_EVERY": 0.1,
}
"""Seconds between a server's polls, which a test would only sit out."""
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
        time.sleep(0.02)
    return value


def _run_forked(log, arguments, env):
    from flead.cli import main

    with log.open("ab") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(env)
    for name, seconds in SHORT_WAITS.items():
        mock.patch(name, seconds).start()
    sys.exit(main(arguments))


class _Forked:
    """A `flead` process, forked from one that has imported the server already. It has the methods of a `Popen`."""

    def __init__(self, log, arguments, env):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        log.write_bytes(b"")
        self._process = context.Process(target=_run_forked, args=(log, arguments, env))
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


class Process:
    """`flead ARGUMENTS`, with both of its streams in `log`."""

    forks_servers = False
    """Spares a server its imports and gives it `SHORT_WAITS`. One with `env`, `prefix` or options starts afresh."""

    def __init__(self, log, *arguments, env=None, prefix=(), **options):
        self.log = log
        direct = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        if self.forks_servers and arguments[0] == "server" and not (env or prefix or options):
            self.popen = _Forked(log, list(map(str, arguments)), direct)
            return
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
