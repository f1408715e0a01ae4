"""The labels of `training`, with the preset `one-visit` and no bfloat16 on either side. The time is the CPU time of a
real server and three clients, from empty caches. The peer is that of `training`, scaled to its ten rounds.
"""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.choosing import SENTIMENT
from benchmarks.speed.row import Row
from benchmarks.speed.sentimp import ROUNDS, first_fold, run_clients
from benchmarks.speed.training import peer
from flead_common.study.presets import with_defaults
from tests.support.study import Study


def rows() -> list[Row]:
    pooled, trial = first_fold()
    values = with_defaults({"preset": "one-visit", "question": SENTIMENT, "labels": pooled.labels, "privacy": "plain"})
    with tempfile.TemporaryDirectory() as name, patch.dict(os.environ, FLEAD_FLOAT32="1"):
        with Study(Path(name), **values) as study:
            seconds, peak = run_clients(study, trial.clients)
        full = peer("full", study.kit(next(iter(trial.clients))).with_suffix(".csv"))
    theirs = full["seconds_an_item"] * ROUNDS * len(trial.training.votes)
    return [
        Row(
            "CPU time of those labels with `one-visit`, in float32",
            f"{seconds:,.0f} s, {theirs / seconds:.0f}x faster; a client peaks at {peak:.2f} GB",
            f"Full fine-tuning: {theirs:,.0f} s, scaled",
            {"seconds": seconds, "peak_gb": peak, "peer": full},
        )
    ]
