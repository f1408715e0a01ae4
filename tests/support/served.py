"""A one-visit study whose server, helper and clients run in this process."""

import numpy as np

import flead
from flead_common.protocol.codes import State
from flead_server.storage.opened_sums import read_sums
from flead_server.texts import vectors
from flead_server.texts.files import TextFiles
from tests.support.processes import wait_until
from tests.support.tiny import labelled

FOUR = ("ana", "bo", "cy", "di")


def texts(count):
    return [{"text": text, "label": label} for text, label in labelled(count)]


def unlabelled(rows):
    return [{key: value for key, value in row.items() if key != "label"} for row in rows]


class Served:
    """The helper is invited, and comes whenever `settle` is called."""

    def __init__(self, study, servers):
        self.study, self.operator, self._servers = study, flead.Study(study.folder.path), servers
        self.files, self._options = TextFiles(study.folder), {"state_dir": study.path / "state", "on_event": bool}

    def add(self, rows, *, is_read=True):
        """Reading in this process spares a child the seconds that it takes to import torch."""
        self.operator.add(unlabelled(rows))
        if is_read:
            vectors.TextVectors(self.files, self.study.settings).read_texts()

    def serve(self):
        self.server = self._servers.enter_context(self.operator.serve())
        self.help()

    def help(self):
        flead.helper(self.study.kit("hal"), once=True, **self._options)

    def send(self, rows, *names, done=True):
        return [flead.take_part(self.study.kit(name), rows, once=True, done=done, **self._options) for name in names]

    def settle(self, sums):
        """Each annotator's `in_model`, once the model rests on so many sums."""
        wait_until(lambda: self.help() or len(read_sums(self.study.folder)) == sums, self.study.status)
        self.study.wait_for_round(sums)
        wait_until(lambda: self.study.status().state == State.FINISHED, self.study.status)
        return {each.name: each.in_model for each in self.study.status().annotators}

    def right_share(self, rows):
        self.operator.export(model := self.study.path / "model")
        given = flead.predict(model, unlabelled(rows))
        return np.mean([each["label"] == row["label"] for each, row in zip(given, rows, strict=True)])
