"""The paper's recipe over the network: every weight of roberta-base, 499 MB an update, and the server's memory.

    python -m benchmarks.full_tuning --clients 3
    python -m benchmarks.full_tuning --clients 18 --skip-training

Clients that skip training are threads that download the model and upload it again, all at the same time.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.usage import PeakMemory, machine
from flead_common.protocol.codes import Outcome
from flead_common.protocol.messages import Answer, Instruction
from tests.support.study import Study


def echo(annotator, rounds):
    for number in range(1, rounds + 1):
        message = annotator.fetch(number, patience=3600)
        weights = Instruction.read(message).weights
        assert annotator.send(Answer(Outcome.UPDATE, examples=1, weights=weights).reply_to(message)) == Outcome.UPDATE
        next(iter(weights.sources.values())).path.unlink()
    annotator.close()


def measure(study, names, skip_training):
    start, rounds, processes = time.monotonic(), study.settings.rounds, {"server": study.server()}
    if not skip_training:
        for name in names:
            study.labels(name, count=24)
            processes[name] = study.client(name)
    with PeakMemory({name: process.popen.pid for name, process in processes.items()}) as memory:
        if skip_training:
            with ThreadPoolExecutor(len(names)) as pool:
                list(pool.map(lambda name: echo(study.scripted(name), rounds), names))
        for process in processes.values():
            process.finish(patience=3600)
    last = study.store.open(rounds)
    return {
        "members": len(last.record.members),
        "rounds": rounds,
        "update_mb": round(last.weights.size / 1e6),
        "last_round_seconds": round(last.record.seconds),
        "seconds": round(time.monotonic() - start),
        "peak_gb": memory.peaks,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clients", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--skip-training", action="store_true")
    args = parser.parse_args()
    names = [f"annotator-{number}" for number in range(args.clients)]
    settings = {"privacy": "plain", "tuning": "full", "rounds": args.rounds, "final_wait": "0s"}
    with tempfile.TemporaryDirectory() as name, Study(Path(name), "FacebookAI/roberta-base", **settings) as study:
        print(machine(), json.dumps(measure(study.invite(*names), names, args.skip_training)), sep="\n")
