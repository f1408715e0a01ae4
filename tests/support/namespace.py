"""Running other people's servers so that they reach nothing outside, and leave nothing behind."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_TOOLS = ("unshare", "nsenter", "ip")
_QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray then takes loopback for its address, and does not look for a route to the internet.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "HF_HUB_OFFLINE": "1",
    # At their usual low priority, its workers would starve on a busy machine.
    "RAY_worker_niceness": "0",
}


class NoNamespace(Exception):
    pass


@contextmanager
def sealed():
    """Yields what to put before a command to run it where there is only loopback. What runs there ends with it.

    Ray needs this: it listens on every interface, and may ask a cloud's metadata service about the machine.
    """
    unshare, nsenter, ip = (shutil.which(name) or shutil.which(name, path="/usr/sbin") for name in _TOOLS)
    if not (unshare and nsenter and ip):
        raise NoNamespace(f"this needs {', '.join(_TOOLS)}")
    kinds = ["--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
    command = [unshare, *kinds, "sh", "-c", f"{ip} link set lo up && echo up && cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        if keeper.stdout.readline() != b"up\n":
            raise NoNamespace("this user cannot make namespaces")
        (first,) = psutil.Process(keeper.pid).children()
        yield [nsenter, f"--target={first.pid}", "--user", "--net", "--pid", "--mount", "--preserve-credentials"]


class Programs:
    """Programs of this environment, with homes and logs of their own in `folder`."""

    def __init__(self, folder, prefix=()):
        self.folder, self._prefix, self.started = folder, prefix, {}
        # Ray's sockets lie in here, and a socket's path may have about 100 bytes.
        self._ray = tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)

    def start(self, name, *command, env=None):
        inherited = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        inherited.pop("RAY_ADDRESS", None)
        own = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "FLWR_HOME": str(self.folder / name),
            "FLEAD_STATE_DIR": str(self.folder / name / "state"),
            "RAY_TMPDIR": self._ray.name,
        }
        with (self.folder / f"{name}.log").open("wb") as log:
            self.started[name] = subprocess.Popen(
                [*self._prefix, *map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=inherited | own | _QUIET | (env or {}),
            )
        return self.started[name]

    def output(self, name):
        return (self.folder / f"{name}.log").read_text(encoding="utf-8", errors="replace")

    def kill(self, name):
        popen = self.started.pop(name)
        if popen.poll() is None:
            process = psutil.Process(popen.pid)
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        popen.wait()

    def close(self):
        for name in list(self.started):
            self.kill(name)
        self._ray.cleanup()
