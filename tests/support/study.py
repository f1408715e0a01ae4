"""A study in a temporary folder, with the processes that take part in it."""

import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

from flead_common.study.kit import Kit
from flead_common.study.presets import for_new_study, settings_from
from flead_common.weights import Weights
from flead_server.membership import administration
from flead_server.monitoring.live import Live
from flead_server.monitoring.status import read_status
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.identity import frozen_settings, settle_terms
from flead_server.storage.study_file import render
from tests.support.processes import Process, free_port, wait_until
from tests.support.scripted import Scripted
from tests.support.tiny import LABELS, labelled, write_labels


class Study:
    """Settings are given as they would be typed, `deadline="2s"`, and the rest are what `flead init` would choose."""

    def __init__(self, path, model, **settings):
        self.path, self.folder = path, StudyFolder(path / "study")
        self.store = Checkpoints(self.folder.checkpoints)
        self._values = {"labels": LABELS, "model": str(model), "address": f"127.0.0.1:{free_port()}", **settings}
        self._processes, self._scripted, self._kits = [], [], {}
        self._values = for_new_study(self._values)
        administration.create_study(self.folder, settings_from(self._values))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for annotator in self._scripted:
            annotator.close()
        for process in self._processes:
            process.kill()

    @property
    def settings(self):
        return self.folder.settings()

    def set(self, **settings):
        self._values |= settings
        self.folder.study_yaml.write_text(render(settings_from(self._values)), encoding="utf-8")

    def start_from(self, tensors=None):
        """Commit a round 0 without loading a model, which suits scripted annotators and saves seconds."""
        weights = Weights.of(tensors or {"bias": np.zeros(3, np.float32), "dense": np.zeros((2, 4), np.float32)})
        settings = self.settings
        pin = settle_terms(self.folder, settings).model
        record = Record(0, time.time(), pin, frozen_settings(settings), settings.resolved())
        self.store.commit_weights(record, weights)
        return self

    def start_from_model(self):
        from flead_common.learning.network import Base, Network

        settings = self.settings
        return self.start_from(
            Network(Base(settings.task, Path(settings.model), "", settings.labels), settings).starting_weights()
        )

    def invite(self, *names, **options):
        for name in names:
            self._kits[name] = self.path / f"{len(list(self.path.glob('*.kit')))}.kit"
            administration.invite(self.folder, name, self._kits[name], **options)
        return self

    def kit(self, name):
        return self._kits[name]

    def labels(self, name, count=60):
        """The file of `name`, who dissents now and then. It is written on first use."""
        path = self.kit(name).with_suffix(".csv")
        return path if path.exists() else write_labels(path, labelled(count, seed=name, dissent=0.1))

    def run(self, *arguments, **options):
        self._processes.append(Process(self.path / f"{arguments[0]}-{len(self._processes)}.log", *arguments, **options))
        return self._processes[-1]

    def server(self, *flags, **options):
        """Returns once it listens."""
        server = self.run("server", self.folder.path, *flags, **options)
        server.wait_for("Listening on")
        return server

    def client_command(self, name, *flags):
        return ("client", self.kit(name), self.labels(name), "--state-dir", self.path / "state", "--threads=1", *flags)

    def client(self, name, *flags, **options):
        return self.run(*self.client_command(name, *flags), **options)

    def scripted(self, name, kit=None, **hello):
        self._scripted.append(Scripted(kit or Kit.read(self.kit(name)), self.path, **hello))
        return self._scripted[-1]

    def status(self):
        return read_status(self.folder, self.settings, Live.read(self.folder))

    def wait_for_round(self, number):
        """Until it is completed."""
        wait_until(lambda: max(self.store.rounds(), default=-1) >= number, lambda: asdict(self.status()))
        return self.store.open(number)

    def audit(self, event):
        return [entry for entry in AuditLog(self.folder.audit).entries() if entry["event"] == event]
