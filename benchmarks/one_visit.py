"""The one-visit figures of docs/benchmarks.md. Vectors and figures are kept, so it resumes.

A name that starts with `dev-` scores no test item, and is printed but not stored.

python -m benchmarks.one_visit [NAME...]
"""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.special import softmax

from benchmarks import page
from benchmarks.choosing import SETS
from benchmarks.public_sets import ONE_THREAD, RUNS, store
from flead_common.files import replacing
from flead_common.items.annotations import Texts, item_key
from flead_common.learning.fitting import vectors_of
from flead_common.one_visit.solver import NoisedSum
from flead_common.seeds import digest
from flead_common.study.settings import Settings
from flead_lab.evaluation import splits
from flead_lab.evaluation.results import Corpus, Results, Run
from flead_lab.evaluation.summary import summary
from flead_lab.simulation.one_visit import Answers, SimulatedVisit
from flead_lab.simulation.runtime import Runtime
from flead_lab.simulation.settings import labels_of, settings_for
from flead_server.storage.study_file import parse_assignments

FIGURES = Path(__file__).with_suffix(".json")
SEEDS, FOLDS, PILOT, CHUNK = 3, 5, 30, 512


@dataclass(frozen=True)
class Study:
    title: str
    data: str
    values: Mapping[str, object] = field(default_factory=dict)
    has_pilot: bool = False
    has_withdrawal: bool = False


LARGE, MULTILINGUAL = {"preset": "one-visit-large"}, {"preset": "one-visit-multilingual"}
MAIN = {
    "english": Study("SentiMP English", "english"),
    "english-large": Study("SentiMP English, `one-visit-large`", "english", LARGE),
    "brexit": Study("HS-Brexit", "brexit"),
    "crowd": Study("MD-Agreement", "crowd"),
    "csc": Study("CSC", "csc"),
}
CHANGES = {
    "plain": Study("No noise: `privacy: plain`", "", {"privacy": "plain"}),
    "strict": Study("`epsilon: 1`", "", {"epsilon": 1}),
    "holders": Study("Two annotators as key holders", "", {"holders": "one,two"}),
    "decision": Study("`decision: macro_f1`", "", {"decision": "macro_f1"}),
    "bare": Study("No question", "", {"question": None}),
    "own": Study("Annotators bring their own texts", "", {"has_texts": False}),
    "multilingual": Study("`one-visit-multilingual`", "", MULTILINGUAL),
    "multilingual-bare": Study("The same, with no question", "", MULTILINGUAL | {"question": None}),
    "withdrawal": Study("After one of six has withdrawn", "", has_withdrawal=True),
}
CHANGED = {"english": "SentiMP English", "spanish": "SentiMP Spanish", "brexit": "HS-Brexit"}
STUDIES = {
    **MAIN,
    **{f"{name}-pilot": replace(study, has_pilot=True) for name, study in MAIN.items()},
    **{
        f"{data}-{name}": replace(study, data=data)
        for data in CHANGED
        for name, study in CHANGES.items()
        if data == "brexit" or not study.has_withdrawal
    },
    "spanish": Study("", "spanish"),
}


def vectors_file(settings: Settings) -> Path:
    key = digest(settings.model, settings.question, settings.max_length, settings.encoder_layers)
    return RUNS / "vectors" / f"{key[:20]}.npz"


def _vectors(texts: Sequence[Texts], settings: Settings, runtime: Runtime) -> np.ndarray:
    """As the server reads them, or as annotators project their own."""
    path, keys = vectors_file(settings), [item_key(each).hex() for each in texts]
    known = dict(zip(*np.load(path).values(), strict=True)) if path.exists() else {}
    missing = [(key, each) for key, each in zip(keys, texts, strict=True) if key not in known]
    path.parent.mkdir(parents=True, exist_ok=True)
    for start in range(0, len(missing), CHUNK):
        new, items = zip(*missing[start : start + CHUNK], strict=True)
        known |= zip(new, vectors_of(runtime.load(settings).network, items).numpy(), strict=True)
        with replacing(path) as file:
            np.savez(file, list(known), list(known.values()))
    vectors = np.array([known[key] for key in keys])
    if settings.has_texts:
        return vectors
    start = runtime.load(settings).start
    return vectors @ start["head.projection.weight"].T + start["head.projection.bias"]


def _answers(corpus: Corpus, items: np.ndarray) -> dict[str, Answers]:
    places = np.full(len(corpus.texts), -1)
    places[items] = range(len(items))
    votes = corpus.votes[places[corpus.votes[:, 0]] >= 0]
    each = {corpus.annotators[who]: votes[votes[:, 1] == who] for who in np.unique(votes[:, 1])}
    return {name: Answers(places[own[:, 0]], [corpus.labels[at] for at in own[:, 2]]) for name, own in each.items()}


def _sums(study: Study, visit: SimulatedVisit, answers: Mapping[str, Answers]) -> list[NoisedSum]:
    """The seed chooses who withdraws."""
    parts = ({name: own.within(batch) for name, own in answers.items()} for batch in visit.batches)
    sums = [visit.opened(part, number) for number, part in enumerate(parts, 1)]
    if not study.has_withdrawal:
        return sums
    leaver = sorted(answers)[2 * visit.settings.seed % len(answers)]
    alone = visit.opened_alone(sums, leaver, visit.exact([answers[leaver]]))
    return [visit.without(sums[0], alone, (own for name, own in answers.items() if name != leaver))]


def measure(study: Study, runtime: Runtime) -> dict[str, object]:
    """The splits are those of `flead compare`. `estimate` is the cross-entropy that `flead status` would give."""
    data = SETS[study.data]
    files = [file for file in data.files() if file]
    values = {"preset": "one-visit", "question": data.question, **parse_assignments(data.settings.split())}
    settings = settings_for(values | study.values, labels_of(files, values), [files[0].items[0].texts])
    corpus = Corpus.of(*files, labels=settings.labels, ordered=settings.ordered)
    parts = [splits.given(corpus, len(files[0].items))[0]] if files[1:] else splits.folds(corpus, FOLDS)
    vectors, runs, estimates = _vectors(corpus.texts, settings, runtime), [], []
    for fold, split in enumerate(parts):
        items = np.array(sorted(split.training, key=lambda item: item_key(corpus.texts[item])))
        for seed in range(SEEDS):
            order = np.random.default_rng(seed).permutation(len(items))
            batches = np.split(order, [PILOT]) if study.has_pilot else [np.arange(len(items))]
            visit = SimulatedVisit(replace(settings, seed=seed), vectors[items], batches)
            head, expected = visit.solver.solve(_sums(study, visit, _answers(corpus, items)))
            probabilities = softmax(head.logits(vectors[split.test]), axis=1)
            favour = settings.label_type.preferences(settings.decision, np.clip(expected.given, 0.5, None))
            run = Run(method="flead", fold=fold, seed=seed, items=split.test, probabilities=probabilities)
            runs.append(replace(run, preferences=favour))
            estimates.append(expected.cross_entropy)
    scores = summary(Results(name=study.data, corpus=corpus, runs=runs))["methods"]["flead"]
    kept = {name: scores[name] for name in ("macro_f1", "cross_entropy", "wasserstein") if name in scores}
    return kept | {"estimate": float(np.mean(estimates))}


def _main_rows(figures: dict) -> Iterator[list[str]]:
    for name, study in MAIN.items():
        found, pilot = figures[name], figures[f"{name}-pilot"]
        cells = (
            "{mean:.3f} [{low:.3f}, {high:.3f}]".format(**found[key]) if key in found else ""
            for key in ("macro_f1", "cross_entropy", "wasserstein")
        )
        yield [study.title, *cells, f"{pilot['cross_entropy']['mean']:.3f}", f"{found['estimate']:.3f}"]


def _changed_rows(figures: dict) -> Iterator[list[str]]:
    def cell(found: dict | None) -> str:
        return f"{found['macro_f1']['mean']:.3f} / {found['cross_entropy']['mean']:.3f}" if found else ""

    for ending, title in {"": "None", **{f"-{name}": study.title for name, study in CHANGES.items()}}.items():
        yield [title, *(cell(figures.get(data + ending)) for data in CHANGED)]


def publish(figures: dict) -> None:
    header = ["Set", "Macro-F1", "Cross-entropy", "Wasserstein", "After a pilot", "The estimate in `status`"]
    page.fill("one visit", page.table(header, _main_rows(figures)))
    page.fill("one visit, changed", page.table(["Change", *CHANGED.values()], _changed_rows(figures)))


def main(names: Sequence[str]) -> None:
    if unknown := set(names) - STUDIES.keys() - {name for name in SETS if name.startswith("dev-")}:
        raise SystemExit(f"There is no study {min(unknown)!r}. Use any of {', '.join(STUDIES)}.")

    def stored() -> dict:
        return json.loads(FIGURES.read_text()) if FIGURES.exists() else {}

    with closing(Runtime(ONE_THREAD)) as runtime:
        for name in names or [name for name in STUDIES if name not in stored()]:
            print(name, found := measure(STUDIES.get(name, Study(name, name)), runtime), flush=True)
            if name in STUDIES:
                store(FIGURES, name, found)
    if stored().keys() >= STUDIES.keys():
        publish(stored())


if __name__ == "__main__":
    main(sys.argv[1:])
