"""Studies for empty rounds: random weights of a given size, and a model that nothing opens."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from benchmarks.speed.timing import TENSORS, Timing, time_rounds
from flead_common.study.certificates import fingerprint
from flead_server.membership import administration
from flead_server.membership.authority import Authority, pem
from flead_server.membership.roster import Roster
from flead_server.storage import stored
from tests.support.study import Study
from tests.support.tiny import labelled, write_labels


def _invite_all(study: Study, clients: int) -> None:
    """At one go, since `invite` reads and writes the whole roster for each."""
    model = administration.invite(study.folder, "annotator-0", study.path / "0.kit")
    authority, (first,) = Authority.of(study.folder.certs), Roster(study.folder.roster).everyone().values()
    roster = [first]
    for index in range(1, clients):
        issued = authority.issue(name := f"annotator-{index}", model.terms.study, administration.KIT_DAYS)
        replace(model, certificate=pem(issued.chain), key=issued.key_pem).write(study.path / f"{index}.kit")
        certificates = {fingerprint(issued.certificate): first.expires}
        roster.append(replace(first, name=name, node=first.node + index, certificates=certificates))
    stored.store(study.folder.roster, {"annotators": list(map(asdict, roster))})


@contextmanager
def empty_study(clients: int, size: int, **settings: object) -> Iterator[Study]:
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)
        (folder / "model").mkdir()
        (folder / "model/config.json").write_text("{}")
        (folder / "model/model.safetensors").touch()
        write_labels(folder / "labels.csv", labelled(40))
        with Study(folder, folder / "model", **{"rounds": 10_000, "privacy": "plain", **settings}) as study:
            values = size // 4 // TENSORS
            study.start_from({f"layer.{index}": random.standard_normal(values, np.float32) for index in range(TENSORS)})
            _invite_all(study, clients)
            yield study


def client_commands(study: Study, processes: int) -> list[tuple[object, ...]]:
    kits, labels = sorted(study.path.glob("*.kit")), study.path / "labels.csv"
    return [("benchmarks.speed.clients", labels, *kits[start::processes]) for start in range(processes)]


def flead_rounds(clients: int, size: int, processes: int, skipped: int, rounds: int) -> Timing:
    with empty_study(clients, size) as study:
        return time_rounds(("flead", "server", study.folder.path), client_commands(study, processes), skipped, rounds)


def echo_rounds(clients: int, size: int, skipped: int, rounds: int, mode: str = "bare") -> Timing:
    with empty_study(clients, size) as study:
        server = ("benchmarks.speed.echo", "server", study.folder.path, study.settings.address, clients, size, mode)
        echoes = [("benchmarks.speed.echo", "client", kit, size, mode) for kit in study.path.glob("*.kit")]
        return time_rounds(server, echoes, skipped, rounds)
