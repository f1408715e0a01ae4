"""A whole study in one script: three annotators, a helper, a server, an export and predictions.

    python examples/study.py [MODEL]

In a real study each annotator calls `take_part` on a machine of their own. So does the helper with `helper`: someone
other than the operator, who holds the key to the secure sums. The labels here are those of 'flead demo', which are
model-written and model-labelled.
"""

import csv
import sys
import tempfile
from pathlib import Path

import flead
from flead.demo import ANNOTATORS, SAMPLE

model = sys.argv[1] if len(sys.argv) > 1 else "distilbert/distilroberta-base"
with SAMPLE.open(encoding="utf-8", newline="") as file:
    rows = list(csv.DictReader(file))

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    study = flead.Study.create(
        folder / "study", labels=["praise", "question", "complaint"], model=model, tuning="head", rounds=3, holdout=0.2
    )
    partner = study.invite("partner", folder / "partner.kit", helper=True)
    kits = {name: study.invite(name, folder / f"{name}.kit") for name in ANNOTATORS}

    with study.serve():
        while study.status().state != "finished":
            flead.helper(partner, once=True, state_dir=folder / "state")
            for name, kit in kits.items():
                labels = [{"text": row["text"], "label": row[name]} for row in rows]
                flead.take_part(kit, labels, once=True, state_dir=folder / "state")
    print(study.status())

    study.export(folder / "model")
    for record in flead.predict(folder / "model", ["Do you open on Sundays?", "The handle snapped off after a week."]):
        print(record)
