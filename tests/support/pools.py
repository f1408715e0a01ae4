"""Small pooled files, in which annotators dissent now and then."""

import csv

from tests.support.tiny import labelled

NAMES = ("ana", "bo", "cy")
QUICK = {"tuning": "head", "learning_rate": 0.01, "local_epochs": 2, "rounds": 3, "batch_size": 16, "holdout": 0.2}
LINEAR = {"tuning": "linear", "dimensions": 6, "rounds": 1, "holdout": 0}


def write_pool(path, count=90, names=NAMES, dissent=0.15, rows=slice(None)):
    with path.open("w", newline="", encoding="utf-8") as file:
        votes = [(text, name, label) for name in names for text, label in labelled(count, name, dissent)[rows]]
        csv.writer(file).writerows([("text", "annotator", "label"), *votes])
    return path


def flags(model, **settings):
    return ["--threads=1", *(f"--set={key}={value}" for key, value in {**QUICK, "model": model, **settings}.items())]
