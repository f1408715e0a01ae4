"""A long study of real processes on a tiny model, to show that nothing grows with the rounds.

python -m benchmarks.soak [--rounds 500]
"""

import argparse
import json
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.processes import wait_until
from tests.support.study import Study
from tests.support.tiny import save_encoder

NAMES = ("ana", "bo", "cy")


def kilobytes(paths):
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return round(total / 1000)


def usage(process):
    own = psutil.Process(process.popen.pid)
    return {"mb": round(own.memory_info().rss / 1e6), "threads": own.num_threads(), "files": own.num_fds()}


def soak(study, rounds):
    """It is paused for each reading, so that all are taken at the same point of a round."""
    server, clients = study.server(), [study.client(name) for name in NAMES]
    for goal in (rounds // 10, rounds // 2, rounds):
        wait_until(lambda goal=goal: max(study.store.rounds(), default=0) >= goal, patience=3600)
        study.folder.pause_mark.touch()
        wait_until(lambda: (now := study.status()).state == "paused" and not any(a.is_awaited for a in now.annotators))
        files = [*study.folder.path.rglob("*"), *(study.path / "state").rglob("*")]
        logs = [path for path in files if path.name in ("audit.jsonl", "sent.log", "record.json")]
        disk = {"history_kb": kilobytes(logs), "other_kb": kilobytes(set(files) - set(logs))}
        reading = {"round": study.status().round, "server": usage(server), "client": usage(clients[0]), **disk}
        print(json.dumps(reading), flush=True)
        study.folder.pause_mark.unlink()
    for process in (server, *clients):
        process.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    rounds = parser.parse_args().rounds
    with (
        tempfile.TemporaryDirectory() as name,
        Study(Path(name), save_encoder(Path(name) / "m"), rounds=rounds + 10, privacy="plain") as study,
    ):
        soak(study.invite(*NAMES), rounds)
