"""Stand-ins for containers, where there is no engine.

A command runs with its image's entry point and environment, its own mounts at their real paths, and a read-only root,
in a network in which the services' names resolve. The programs are this machine's, and the user is the test's.
"""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from tests.server.monitoring.network import own_network
from tests.server.monitoring.watching import run, tool
from tests.support.processes import Process, wait_until

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"


@dataclass(frozen=True)
class Spec:
    entrypoint: list = field(default_factory=list)
    command: list = field(default_factory=list)
    env: dict = field(default_factory=dict)
    workdir: str = "/"
    health: list = field(default_factory=list)
    mounts: list = field(default_factory=list)
    """Of a source, a target, and whether it is read-only."""


def image(target):
    """What the Dockerfile sets for one of its targets."""
    stages, name = {}, None
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        word, _, rest = line.partition(" ")
        if word == "FROM":
            parent, _, name = rest.split()
            stages[name] = stages.get(parent, Spec())
        elif word == "ENV":
            env = dict(pair.split("=", 1) for pair in shlex.split(rest))
            stages[name] = replace(stages[name], env=stages[name].env | env)
        elif word == "WORKDIR":
            stages[name] = replace(stages[name], workdir=rest)
        elif key := {"ENTRYPOINT": "entrypoint", "CMD": "command", "HEALTHCHECK": "health"}.get(word):
            stages[name] = replace(stages[name], **{key: json.loads(rest[rest.index("[") :])})
    return stages[target]


class Container(Process):
    def __init__(self, log, prefix, spec):
        self.log, self._prefix, self._spec = log, prefix, spec
        with log.open("wb") as output:
            command = [*prefix, *spec.entrypoint, *spec.command]
            self.popen = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)

    def exec(self, *command, status=0):
        return run(*self._prefix, *command, status=status)

    def is_healthy(self):
        return subprocess.run([*self._prefix, *self._spec.health], capture_output=True).returncode == 0

    def stop(self):
        """It must end cleanly."""
        psutil.Process(self.popen.pid).children()[0].send_signal(signal.SIGTERM)
        return self.finish()


class Machine:
    def __init__(self, path, inside, hosts, visible, closing):
        self._path, self._inside, self._visible, self._closing = path, inside, visible, closing
        # Not 127.0.0.1, so that a service which listens only there is out of the others' reach, as in a container.
        names = "".join(f"127.0.1.{number} {name}\n" for number, name in enumerate(hosts, 1))
        (path / "hosts").write_text("127.0.0.1 localhost\n" + names)

    def volume(self, name):
        (folder := self._path / "volumes" / name).mkdir(parents=True, exist_ok=True)
        return folder

    def start(self, spec):
        targets = {Path("/tmp"), Path("/dev"), *(Path(target) for _, target, _ in spec.mounts)}
        hidden = {target.parts[1] for target in targets}
        system = [path for path in Path("/").iterdir() if path.name not in hidden and path.is_dir()]
        options = ["--die-with-parent", "--clearenv", "--dev", "/dev", "--tmpfs", "/tmp", "--chdir", spec.workdir]
        mounts = [*((path, path, True) for path in system), (self._path / "hosts", "/etc/hosts", True), *spec.mounts]
        for source, target, is_read_only in [*mounts, *((path, path, True) for path in self._visible)]:
            options += ["--ro-bind" if is_read_only else "--bind", source, target]
        for name, value in (spec.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}).items():
            options += ["--setenv", name, value]
        prefix = [*self._inside, tool("bwrap"), *map(str, options), "--remount-ro", "/"]
        container = Container(self._path / f"{len(list(self._path.glob('*.log')))}.log", prefix, spec)
        self._closing.callback(container.kill)
        return container

    def get(self, url, *flags):
        """The body of a successful reply, or else None."""
        start = [*self._inside, tool("bwrap"), "--dev-bind", "/", "/", "--ro-bind", self._path / "hosts", "/etc/hosts"]
        with suppress(subprocess.CalledProcessError):
            return subprocess.check_output([*start, tool("curl"), "-sf", "--noproxy", "*", *flags, url], text=True)

    def query(self, prometheus, expression):
        """The values, once there are any."""

        def values():
            body = self.get(f"{prometheus}/api/v1/query", "--data-urlencode", f"query={expression}")
            return body and [float(each["value"][1]) for each in json.loads(body)["data"]["result"]]

        return wait_until(values, lambda: expression)


@contextmanager
def machine(path, hosts, *visible):
    """`visible` are folders that every container may read, such as a model's."""
    with own_network() as inside, ExitStack() as closing:
        yield Machine(path, inside, hosts, [ROOT, Path(sys.prefix), Path(sys.base_prefix), *visible], closing)
