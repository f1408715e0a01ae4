"""The study of `training`, with each peer run to its end: every annotator trains an epoch, and the weights are
averaged, ten times. That takes hours even with `bf16=True`, which the peers get here if the CPU has it, so this part
resumes. Full fine-tuning has the Trainer's rate of 5e-5, which is the paper's too, and peft has 5e-4; neither was tuned
here. Their round and temperature are chosen as FLEAD's are, on the same held-out items.
"""

import tempfile
from pathlib import Path

from benchmarks.speed.peer_study import IS_BFLOAT16, peer_study, saved
from benchmarks.speed.peers import TITLES
from benchmarks.speed.row import Row
from benchmarks.speed.sentimp import first_fold, flead_study
from flead_lab.evaluation.scoring import Score


def _shown(quality: Score) -> str:
    return f"macro-F1 {quality.macro_f1:.3f}, cross-entropy {quality.cross_entropy:.3f}"


def _figures(seconds: float, quality: Score) -> dict[str, object]:
    return {"seconds": seconds, **{name: quality.intervals[name] for name in ("macro_f1", "cross_entropy")}}


def rows() -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        seconds, _, ours = flead_study(Path(name), *first_fold())
    works = [f"That study, with the peer run to its end in {'bfloat16' if IS_BFLOAT16 else 'float32'}", "The same"]
    found = []
    for work, (kind, title) in zip(works, TITLES.items(), strict=True):
        taken, theirs = peer_study(kind)
        found.append(
            Row(
                work,
                f"{seconds:,.0f} s, {taken / seconds:.1f}x faster; {_shown(ours)}",
                f"{title}: {taken:,.0f} s; {_shown(theirs)}",
                {"flead": _figures(seconds, ours), "peer": _figures(taken, theirs)},
            )
        )
    for kind in TITLES:
        saved(kind).unlink()
    return found
