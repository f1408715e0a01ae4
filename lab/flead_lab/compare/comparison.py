"""`flead compare`: methods over folds or a given split, seeds, settings and subsets of the annotators."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from flead_common.errors import UserError, did_you_mean
from flead_common.study.settings import Settings
from flead_common.study.training_config import TrainingConfig
from flead_common.tables.phrases import counted
from flead_lab.compare.jobs import SOFTMAX_NOTE, Job, fingerprint, on_ray
from flead_lab.compare.plan import Plan, values_of
from flead_lab.evaluation import splits
from flead_lab.evaluation.results import FLEAD, Corpus, Results, Run
from flead_lab.files import Labels, read_for
from flead_lab.methods import METHODS
from flead_lab.methods.aggregation import crowd_kit
from flead_lab.simulation.runtime import Hardware, Runtime, StageProgress, quietly
from flead_lab.simulation.settings import labels_of, settings_for

_SHOWN = ("model", "task", "tuning", "rounds", "batch_size", "holdout", "weighting", "server_optimizer")
_SHOWN_IF_SET = ("sample", "label_epsilon", "sam_radius", "proximal_mu")
_SHOWN_IF_CHOSEN = ("local_epochs", "learning_rate", "question", "start", "decision", "dimensions")


def _methods(plan: Plan, corpus: Corpus) -> list[str]:
    """The names of the methods to run. Raises `UserError` for one that is unknown or does not suit the data."""

    def problem_with(name: str) -> str:
        each = (settings_for(values_of(name, own), corpus.labels, corpus.texts) for own in plan.variants().values())
        return max(METHODS[name].incompatibility(settings, corpus) for settings in each)

    names = ["fl-random" if name == FLEAD and corpus.anonymous else name for name in plan.methods]
    if "all" in names:
        names = [*(name for name in METHODS if not problem_with(name)), *(name for name in names if name != "all")]
    for name in [*names, *(key.partition(".")[0] for key in (*plan.settings, *plan.sweep) if "." in key)]:
        if name not in METHODS:
            raise UserError(f"There is no method '{name}'.{did_you_mean(name, METHODS)} Use {', '.join(METHODS)}.")
        if problem := problem_with(name):
            raise UserError(f"--methods: {name} {problem}. Leave it out.")
    if {"dawid-skene", "mace", "soft-mace"}.intersection(names):
        crowd_kit()
    return list(dict.fromkeys(names))


def _jobs(
    plan: Plan, methods: list[str], corpus: Corpus, parts: dict[int, splits.Split], runtime: Runtime
) -> Iterator[Job]:
    """Every run of the plan, in an order that seldom has to load another network."""
    by_width = sorted(methods, key=lambda name: METHODS[name].is_wide)
    for (variant, values), step, method in product(plan.variants().items(), range(plan.seeds), by_width):
        settings = settings_for(values_of(method, values), corpus.labels, corpus.texts)
        for subset, (fold, split) in product(plan.teams(corpus.annotators, settings.seed), parts.items()):
            yield Job(
                method=method,
                settings=replace(settings, seed=settings.seed + step),
                pin=runtime.pin(settings),
                split=splits.labelled(corpus.only(subset), *split) if subset else split,
                fold=fold,
                variant=variant,
                annotators=subset,
                soft_target=plan.soft_target,
                dealt_to=plan.clients if method == "fl-random" or (settings.sample and FLEAD not in methods) else None,
            )


def _run_locally(
    jobs: Sequence[Job], corpus: Corpus, runtime: Runtime, progress: StageProgress
) -> Iterator[tuple[Job, Run]]:
    for job in jobs:
        yield (
            job,
            job.run(corpus, runtime, lambda stage, *amounts, job=job: progress(f"{job.title}: {stage}", *amounts)),
        )


def _notes(corpus: Corpus, split: splits.Split, settings: Settings, is_anonymous: bool, repeated: int) -> Iterator[str]:
    """What a reader must know to weigh the comparison."""
    if is_anonymous:
        yield "The file does not say who cast each vote, so its votes are dealt out: this is FL-random, not FLEAD."
    if settings.label_epsilon:
        yield "Only the federation's clients add label noise. The other methods learn from the true labels."
    if settings.one_visit and settings.privacy == "secure":
        yield (
            f"As in a real study, FLEAD's sum has the noise for epsilon {settings.epsilon:g}. The methods on pooled "
            "labels have none. To leave it out, set privacy=plain."
        )
    if repeated:
        yield f"Left out of training: {counted(repeated, 'item')} that the test file has too."
    labels = np.bincount(corpus.votes[np.isin(corpus.votes[:, 0], split.training), 1])
    if not (is_anonymous or settings.one_visit) and (few := int(((labels > 0) & (labels < settings.min_labels)).sum())):
        yield (
            f"As in a real study, FLEAD leaves out the {counted(few, 'annotator')} with fewer than the "
            f"{settings.min_labels} labels that min_labels asks for. The preset 'crowd' takes everyone."
        )


def _described(plan: Plan, settings: Settings, is_given: bool) -> dict[str, object]:
    """The settings that the report lists."""
    shown = {key: getattr(settings, key) for key in _SHOWN}
    shown |= {key: value for key in _SHOWN_IF_SET if (value := getattr(settings, key))}
    bare = {key: ("none", getattr(TrainingConfig, key)) for key in _SHOWN_IF_CHOSEN}
    shown |= {key: value for key, value in settings.resolved().items() if key in bare and value not in bare[key]}
    shown |= {key: str(value) for key, value in plan.settings.items() if key not in shown}
    return shown | {"folds": "a given test file" if is_given else plan.folds, "seeds": plan.seeds}


def compare(
    pooled: Labels,
    plan: Plan | None = None,
    *,
    test: Labels | None = None,
    name: str = "the data",
    runs: Path | str | None = None,
    hardware: Hardware | None = None,
    ray: str | None = None,
    progress: StageProgress = quietly,
    say: Callable[[str], None] = quietly,
) -> Results:
    """Train and test several methods on the same labels. Pass the result to `summary` or `write_report`.

    Args:
        pooled: Every annotator's labels: anything that `read` takes or returns.
        plan: What to run. By default FLEAD, the majority vote and soft loss, over five folds.
        test: Labels to test on, in place of folds.
        name: What the report calls the data.
        runs: A folder in which each finished run is saved, and from which a later call resumes.
        hardware: The device, the threads and the cache's folder.
        ray: The address of a Ray cluster to run on.
        progress: Is called with a stage's name, the amount done and the total.
        say: Is called with a line of text after each run.
    """
    plan, runs = plan or Plan(), Path(runs) if runs else None
    first = values_of(None, next(iter(plan.variants().values())))
    pooled, test = read_for(first, pooled), None if test is None else read_for(first, test)
    files = [pooled, test] if test else [pooled]
    settings = settings_for(first, labels_of(files, first), [item.texts for item in pooled.items])
    corpus, repeated = Corpus.of(*files, labels=settings.labels, ordered=settings.ordered), 0
    methods = _methods(plan, corpus)
    if test:
        split, repeated = splits.given(corpus, len(pooled.items))
        parts = {0: split}
    else:
        parts = dict(enumerate(splits.folds(corpus, plan.folds)))
        parts = {fold: parts[fold] for fold in plan.only_folds or parts}
    with closing(Runtime(hardware or Hardware())) as runtime:
        jobs, data = list(_jobs(plan, methods, corpus, parts, runtime)), fingerprint(corpus)
        done = {job: run for job in jobs if runs and (run := job.load(job.file(runs, data)))}
        if done:
            say(f"{len(done)} of the {counted(len(jobs), 'run')} were done before, and are in {runs}.")
        left = [job for job in jobs if job not in done]
        for job, run in (
            on_ray(left, corpus, runtime.hardware, ray) if ray else _run_locally(left, corpus, runtime, progress)
        ):
            if runs:
                job.save(job.file(runs, data), run)
            done[job] = run
            say(f"Run {len(done)} of {len(jobs)} is done: {job.title}.")
    variants, softened = list(plan.variants()), [SOFTMAX_NOTE] * (plan.soft_target == "softmax")
    return Results(
        name=name,
        corpus=corpus,
        runs=sorted(
            map(done.__getitem__, jobs), key=lambda run: (variants.index(run.variant), methods.index(run.method))
        ),
        seed=settings.seed,
        soft_target=plan.soft_target,
        settings=_described(plan, settings, test is not None),
        descriptions={method: METHODS[method].description for method in methods},
        notes=[*_notes(corpus, next(iter(parts.values())), settings, pooled.is_anonymous, repeated), *softened],
        reading=pooled.account,
        test_reading=test.account if test else None,
    )
