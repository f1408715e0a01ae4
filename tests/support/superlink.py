"""Flower's stock runtime on loopback: a SuperLink, SuperNodes, and `flwr run`."""

import json
from contextlib import closing, contextmanager

from tests.support.namespace import Programs
from tests.support.processes import free_port, wait_until

_PATIENCE = 900


def _pairs(values):
    return " ".join(f"{key}={json.dumps(v if isinstance(v, int | float) else str(v))}" for key, v in values.items())


class Federation:
    def __init__(self, programs, simulation):
        self.programs, port = programs, free_port()
        self._address, self._nodes = f"127.0.0.1:{port}", 0
        flags = ["--host=127.0.0.1", f"--port={port}", "--disable-runtime-dependency-installation"]
        programs.start("link", "flower-superlink", "--insecure", *flags, *["--simulation"] * simulation)
        self._wait_for("link", "Uvicorn running")
        (programs.folder / "run").mkdir(exist_ok=True)
        connection = f'[superlink]\ndefault = "own"\n[superlink.own]\naddress = "{self._address}"\ninsecure = true\n'
        (programs.folder / "run" / "config.toml").write_text(connection)

    @property
    def pids(self):
        return {name: process.pid for name, process in self.programs.started.items() if name != "run"}

    def _wait_for(self, name, words):
        def has_said():
            assert self.programs.started[name].poll() is None, self.programs.output(name)
            return words in self.programs.output(name)

        wait_until(has_said, lambda: self.programs.output(name))

    def add_node(self, **config):
        """Returns the name of its log."""
        name, self._nodes = f"node-{self._nodes}", self._nodes + 1
        flags = [f"--superlink={self._address}", "--host=127.0.0.1", f"--port={free_port()}"]
        flags += [f"--node-config={_pairs(config)}"] if config else []
        self.programs.start(name, "flower-supernode", "--insecure", *flags)
        return name

    def start_run(self, app, config=None, simulated=None):
        flags = [f"--run-config={_pairs(config)}"] if config else []
        flags += [f"--federation-config={_pairs(simulated)}"] if simulated else []
        return self.programs.start("run", "flwr", "run", app, "--stream", *flags)

    def run(self, app, config=None, simulated=None):
        """Returns the run's log once it has ended. `flwr run` exits with 0 even if the app has failed."""
        process = self.start_run(app, config, simulated)
        wait_until(lambda: process.poll() is not None, lambda: self.programs.output("run"), _PATIENCE)
        assert process.returncode == 0, self.programs.output("run")
        return self.programs.output("run")


@contextmanager
def federation(folder, nodes=0, *, simulation=False, prefix=()):
    """Without TLS. A simulation starts Ray, so it needs the `prefix` of a sealed namespace."""
    assert prefix or not simulation
    with closing(Programs(folder, prefix)) as programs:
        running = Federation(programs, simulation)
        for _ in range(nodes):
            running.add_node()
        yield running
