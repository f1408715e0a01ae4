"""A study is simulated for each amount of label noise, and attacked at each privacy level."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from flead_common.errors import UserError
from flead_common.items.annotations import item_key
from flead_common.seeds import derive_seed
from flead_common.study.presets import Values
from flead_lab.auditing.findings import Audit, Finding, Search, TwoSums, recommended
from flead_lab.auditing.one_visit import AttackedVisit
from flead_lab.auditing.rounds import AttackedStudy
from flead_lab.evaluation import splits
from flead_lab.evaluation.label_types import Ints
from flead_lab.evaluation.metrics import Reference
from flead_lab.evaluation.results import Corpus
from flead_lab.files import Labels, read_for
from flead_lab.methods.trial import Trial, labels_by_annotator
from flead_lab.simulation.runtime import Hardware, Runtime, StageProgress, quietly
from flead_lab.simulation.settings import labels_of, settings_for

_FOLDS = 5


def subsample_votes(corpus: Corpus, parts: Sequence[Ints], overlap: int, seed: int) -> Corpus:
    """Keep `overlap` votes on each item of `corpus`, as a study with that overlap would have.

    Within each of `parts`, an item goes to the annotators with the fewest items so far. `seed` breaks ties.
    """
    by_item: dict[int, dict[int, int]] = defaultdict(dict)
    for row, (item, who, _) in enumerate(corpus.votes.tolist()):
        by_item[item][who] = row
    kept, draw = list[int](), random.Random(derive_seed("overlap", seed))
    for items in parts:
        loads = Counter[int]()
        for item in sorted(items.tolist(), key=lambda item: item_key(corpus.texts[item])):
            people = sorted(by_item[item], key=corpus.annotators.__getitem__)
            loads.update(chosen := sorted(people, key=lambda who: (loads[who], draw.random()))[:overlap])
            kept += [by_item[item][who] for who in chosen]
    return replace(corpus, votes=corpus.votes[sorted(kept)])


def audit(
    pooled: Labels,
    settings: Values | None = None,
    *,
    test: Labels | None = None,
    epsilons: Sequence[float] = (4.0, 2.0),
    overlap: int | None = None,
    hardware: Hardware | None = None,
    progress: StageProgress = quietly,
) -> Audit:
    """Simulate a study, and measure how many labels a curious server recovers under each privacy setting.

    Args:
        pooled: Every annotator's labels: anything that `read` takes or returns.
        settings: Keys of `study.yaml`, and `preset`.
        test: Labels on which to score the models. By default, a fifth of the items are kept for that.
        epsilons: Values of `label_epsilon` to try, each in a study of its own, besides no label noise.
        overlap: Train on only this many labels of each item. Dissent and the scores are still judged by all.
        hardware: The device, the threads and the cache's folder.
        progress: Is called with a stage's name, the amount done and the total.
    """
    values = settings or {}
    pooled, test = read_for(values, pooled), None if test is None else read_for(values, test)
    if pooled.is_anonymous or len(pooled.annotations) < 2:
        raise UserError("An audit needs the labels of two or more named annotators. See --annotator-column.")
    if overlap is not None and overlap < 1:
        raise UserError("overlap: an item needs at least one annotator. Use 1 or more.")
    files = [pooled, test] if test else [pooled]
    found: list[Finding | TwoSums | Search] = []
    study = settings_for(values, labels_of(files, values), [item.texts for item in pooled.items])
    corpus = Corpus.of(*files, labels=study.labels)
    split = splits.given(corpus, len(pooled.items))[0] if test else splits.folds(corpus, _FOLDS)[0]
    reference = Reference.of(corpus, study.seed).at(split.test)
    consensus = dict(zip(map(item_key, corpus.texts), corpus.truth(study.seed).tolist(), strict=True))
    corpus = subsample_votes(corpus, split, overlap, study.seed) if overlap else corpus
    with closing(Runtime(hardware or Hardware())) as runtime:
        for epsilon in dict.fromkeys([None, study.label_epsilon, *epsilons]):

            def shown(stage: str, done: int, total: int, epsilon: float | None = epsilon) -> None:
                progress(f"{f'label_epsilon {epsilon:g}' if epsilon else 'No noise'}: {stage}", done, total)

            trial = Trial.of(corpus, split, replace(study, label_epsilon=epsilon), runtime, None, shown)
            attacked = (AttackedVisit if study.one_visit else AttackedStudy)(trial, consensus, reference)
            found += attacked.attack(labels_by_annotator(corpus, split.test))
    findings = tuple(each for each in found if isinstance(each, Finding))
    return Audit(
        len(attacked.targets.rows),
        *attacked.targets.sizes,
        test_items=len(split.test),
        findings=findings,
        # One visit's exact uploads give away more than labels, so they are never recommended.
        recommended=recommended([each for each in findings if each.privacy == "secure" or not study.one_visit]),
        differences=tuple(each for each in found if isinstance(each, TwoSums)),
        searches=tuple(each for each in found if isinstance(each, Search)),
        reading=pooled.account,
    )
