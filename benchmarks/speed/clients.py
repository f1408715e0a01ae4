"""Real client sessions, several to a process, with the training left out.

python -m benchmarks.speed.clients LABEL_FILE KIT...
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from flead_client import participation
from flead_client.events import Problem, Said
from flead_client.labels.source import LabelSource
from flead_client.training.annotator import Annotator
from flead_common.protocol.codes import Outcome
from flead_common.protocol.messages import Answer, Instruction
from flead_common.scoring.sums import Sums
from flead_common.study.kit import Kit
from flead_common.tables import ReadOptions
from flead_common.weights import Weights


def warn(event: Said) -> None:
    if isinstance(event, Problem):
        print(event.text, file=sys.stderr)


def untrained(annotator: Annotator, asked: Instruction, private_rng: object = None) -> Answer:
    """The weights are read into memory and copied out again, as they are around training."""
    sums = Sums(labels=4, correct=2, loss=3.0)
    if asked.is_final:
        return Answer(Outcome.SCORES, sums)
    return Answer(Outcome.UPDATE, sums, len(annotator.examples()), Weights.of(asked.weights))


def take_part(path: Path, label_file: Path) -> None:
    kit = Kit.read(path)
    labels = LabelSource(label_file, kit.terms.rules, ReadOptions(), print)
    participation.take_part(
        kit, labels, participation.Options(give_up_after=600, state_dir=path.parent / "state"), warn
    )


if __name__ == "__main__":
    assert callable(Annotator.answer)
    Annotator.answer = untrained
    # Real clients share no interpreter. Here, each thread that waits for it would wake 200 times a second.
    sys.setswitchinterval(0.1)
    label_file, *kits = map(Path, sys.argv[1:])
    with ThreadPoolExecutor(len(kits)) as pool:
        list(pool.map(lambda kit: take_part(kit, label_file), kits))
