"""The figures of docs/training.md and docs/tasks.md. A name that starts with `dev-` is a trial behind a default, and
scores no item that any other result tests on. Finished runs are kept, so it resumes.

python -m benchmarks.choosing NAME... [KEY=VALUE...]
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.public_sets import ONE_THREAD, RUNS, as_panel, data_folder, read, some
from flead.demo import ANNOTATORS, SAMPLE
from flead_common.tables import Pooled, ReadOptions, read_pooled
from flead_lab.compare.comparison import compare
from flead_lab.compare.plan import Plan
from flead_lab.evaluation.metrics import Reference, cross_entropy
from flead_lab.evaluation.results import Results
from flead_lab.evaluation.summary import summary
from flead_server.storage.study_file import parse_assignments

SHOWN = ("micro_f1", "macro_f1", "cross_entropy", "wasserstein")
CONVABUSE = "convabuse/ConvAbuseEMNLPfull.csv"
TYPES = {"task": "multi_label", "label_columns": ("type",)}
TESTED_CONVERSATIONS = 2100
"""Results test on ConvAbuse's items with the lowest hashes, so trials take the others."""
Files = tuple[Pooled, Pooled | None]


def _file(name: str, count: int | None = None, **options) -> Pooled:
    pooled = read(data_folder(), name, **options)
    return some(pooled, count) if count else pooled


def _lewidi(stem: str, part: str, count: int | None = None) -> Callable[[], Files]:
    return lambda: (_file(f"{stem}_train.json", count), _file(f"{stem}_{part}.json"))


def _untested_conversations(count: int, **options) -> Files:
    pooled = _file(CONVABUSE, TESTED_CONVERSATIONS + count, **options)
    tested = {item.texts for item in some(pooled, TESTED_CONVERSATIONS).items}
    votes = {
        name: [vote for vote in given if pooled.items[vote.item].texts not in tested]
        for name, given in pooled.annotations.items()
    }
    return replace(pooled, annotations=votes), None


def _panel() -> Files:
    stem = "lewidi2023/MD-Agreement"
    return as_panel(_file(f"{stem}_train.json", 400), 3), _file(f"{stem}_dev.json", 500)


class Data(NamedTuple):
    files: Callable[[], Files]
    question: str | None = None
    """It is used with the presets that have an entailment model."""
    settings: str = ""


SENTIMENT, HATE = "The sentiment of this tweet is positive.", "This tweet is hateful towards immigrants or Muslims."
OFFENCE = "This tweet is offensive."
SETS = {
    "english": Data(lambda: (_file("sentimp/uk_extended_without_discarded.csv"), None), SENTIMENT),
    "spanish": Data(lambda: (_file("sentimp/sp_extended_without_discarded.csv"), None), SENTIMENT),
    "brexit": Data(_lewidi("lewidi2023/HS-Brexit", "test"), HATE),
    "small": Data(lambda: (_file(CONVABUSE, 450), None), settings="model=sentence-transformers/all-MiniLM-L6-v2"),
    "convabuse": Data(lambda: (_file(CONVABUSE, 900), None), settings="folds=3 fold=0"),
    "types": Data(lambda: (_file(CONVABUSE, 2100, **TYPES), None), settings="task=multi_label folds=3 fold=0"),
    "paraphrase": Data(_lewidi("lewidi2025/Paraphrase", "test"), settings="ordered=true"),
    "csc": Data(_lewidi("lewidi2025/CSC", "test"), "The reply is sarcastic.", "ordered=true"),
    "crowd": Data(_lewidi("lewidi2023/MD-Agreement", "test"), OFFENCE),
    "dev-crowd": Data(_lewidi("lewidi2023/MD-Agreement", "dev"), OFFENCE),
    "dev-brexit": Data(_lewidi("lewidi2023/HS-Brexit", "dev"), HATE),
    "dev-panel": Data(_panel, OFFENCE),
    "dev-small": Data(lambda: _untested_conversations(450), settings="model=sentence-transformers/all-MiniLM-L6-v2"),
    "dev-paraphrase": Data(lambda: (_file("lewidi2025/Paraphrase_train.json"), None), settings="ordered=true"),
    "dev-csc": Data(_lewidi("lewidi2025/CSC", "dev"), "The reply is sarcastic.", "ordered=true"),
    "dev-demo": Data(
        lambda: (read_pooled(SAMPLE, None, ReadOptions(label_columns=ANNOTATORS)), None),
        settings="model=distilbert/distilroberta-base rounds=4 holdout=0.2",
    ),
}


def run(name: str, assignments: list[str]) -> Results:
    """Besides settings, `methods`, `seeds`, `folds` and `fold` may be assigned."""
    data = SETS[name]
    values = parse_assignments([*data.settings.split(), *assignments])
    if data.question and ("one-visit" in str(values.get("preset")) or "zeroshot" in str(values.get("model"))):
        values.setdefault("question", data.question)
    plan = Plan(
        methods=str(values.pop("methods", "flead,majority,soft")).split(","),
        seeds=int(values.pop("seeds", 3)),
        folds=int(values.pop("folds", 5)),
        only_folds=[int(values.pop("fold"))] if "fold" in values else [],
        settings=values,
    )
    pooled, test = data.files()
    return compare(pooled, plan, test=test, name=name, runs=RUNS, hardware=ONE_THREAD)


def _guessing(results: Results) -> float:
    """The cross-entropy of the other items' label frequencies."""
    counts, targets, losses = results.corpus.counts(), Reference.of(results.corpus).targets, []
    for items in {run.fold: run.items for run in results.runs}.values():
        others = np.delete(counts, items, 0).sum(0) + 0.5
        losses += cross_entropy(others / others.sum(), targets[items]).tolist()
    return float(np.mean(losses))


def lines(results: Results) -> Iterator[str]:
    found = summary(results)
    for method, scores in found["methods"].items():
        cells = (
            "{} {mean:.3f} ({low:.3f} to {high:.3f})".format(name, **scores[name]) for name in SHOWN if name in scores
        )
        training = found["training"][method]
        yield f"  {method}: {', '.join(cells)}; rounds {training['chosen_rounds']}; {training['seconds']:.0f} s"
    curve = " ".join(f"{point.cross_entropy:.3f}" for point in results.runs[0].curve)
    yield f"  {found['test_items']} items, {found['seeds']} seeds. The first run's held-out loss: {curve}"
    if results.settings["task"] != "multi_label":
        yield f"  the label frequencies: cross_entropy {_guessing(results):.3f}"


if __name__ == "__main__":
    given = [each for each in sys.argv[1:] if "=" in each]
    for wanted in (each for each in sys.argv[1:] if each not in given):
        print(wanted, *given, flush=True)
        print(*lines(run(wanted, given)), sep="\n", flush=True)
