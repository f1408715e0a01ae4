"""Real client sessions, several to a process, with the training left out.

python -m benchmarks.speed.clients LABEL_FILE KIT...
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from flead_client.annotator import Annotator, Machine
from flead_client.connection import Connection
from flead_client.label_source import LabelSource
from flead_client.session import Session
from flead_client.state import StateFolder
from flead_common.kit import Kit
from flead_common.messages import Answer, Instruction
from flead_common.protocol import Outcome
from flead_common.reading import ReadOptions
from flead_common.scores import Sums
from flead_common.weights import Weights


class Quiet:
    def say(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        print(text, file=sys.stderr)

    def progress(self, stage: str, done: int, total: int) -> None:
        pass


def untrained(annotator: Annotator, asked: Instruction) -> Answer:
    """The weights are read into memory and copied out again, as they are around training."""
    sums = Sums(labels=4, correct=2, loss=3.0)
    if asked.is_final:
        return Answer(Outcome.SCORES, sums)
    return Answer(Outcome.UPDATE, sums, len(annotator.examples()), Weights.of(asked.weights))


def take_part(path: Path, label_file: Path) -> None:
    kit, reporter = Kit.read(path), Quiet()
    labels = LabelSource(label_file, kit.terms.rules, ReadOptions(), reporter.warn)
    state = StateFolder(kit, path.parent / "state")
    with state.held(), Connection(kit, kit.address, reporter, lambda: 600.0) as connection:
        Session(kit, labels, Machine(Path(kit.terms.model.name)), state, connection, reporter).run(once=False)


if __name__ == "__main__":
    assert callable(Annotator.answer)
    Annotator.answer = untrained
    # Real clients share no interpreter. Here, each thread that waits for it would wake 200 times a second.
    sys.setswitchinterval(0.1)
    label_file, *kits = map(Path, sys.argv[1:])
    with ThreadPoolExecutor(len(kits)) as pool:
        list(pool.map(lambda kit: take_part(kit, label_file), kits))
