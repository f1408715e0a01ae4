"""A study is simulated for each amount of label noise, and attacked at each privacy level."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from flead_common.annotations import item_key
from flead_common.errors import UserError
from flead_common.presets import Values
from flead_common.reading import Pooled
from flead_common.seeds import derive_seed
from flead_common.settings import FEWEST_IN_A_SUM
from flead_lab import splits
from flead_lab.auditing.attacks import Recovered, Target, on_means, on_updates, recovered, strongest
from flead_lab.auditing.evidence import Evidence
from flead_lab.bench import Bench, Hardware
from flead_lab.federation import Federation, Progress, quietly
from flead_lab.methods.flead import outcome_of
from flead_lab.metrics import Reference, scores
from flead_lab.results import Corpus
from flead_lab.settings import labels_of, settings_for
from flead_lab.trial import Trial

MOST_ATTACKED = 20
NEAR_THE_GUESS = 0.05
AFFORDABLE_F1 = 0.02
_FOLDS = 5


@dataclass(frozen=True)
class Finding:
    privacy: str
    label_epsilon: float | None
    repeated_round: bool
    """The server also has two sums of the last round, one of them without the annotator."""
    recovered: Recovered
    final_model: Recovered
    """What anyone who has the exported model can guess."""
    macro_f1: float
    cross_entropy: float


@dataclass(frozen=True)
class Audit:
    annotators: int
    """How many were attacked."""
    labels: int
    dissenting: int
    test_items: int
    findings: tuple[Finding, ...]
    """The first is of `plain` with no noise, which the others' cost is measured from."""
    recommended: Finding | None


def _recommended(findings: Sequence[Finding]) -> Finding | None:
    def gap(finding: Finding) -> float:
        found, guess = finding.recovered, finding.final_model
        return max(found.labels - guess.labels, (found.dissenting or 0) - (guess.dissenting or 0))

    least_f1 = findings[0].macro_f1 - AFFORDABLE_F1
    fit = [each for each in findings if not each.repeated_round and gap(each) <= NEAR_THE_GUESS]
    return min((each for each in fit if each.macro_f1 >= least_f1), key=lambda each: each.cross_entropy, default=None)


def _attacked(trial: Trial, corpus: Corpus) -> tuple[Evidence, dict[str, Target]]:
    settings, training = trial.settings, trial.training
    consensus = dict(zip(map(item_key, corpus.texts), corpus.truth(settings.seed), strict=True))
    able = [name for name in training.annotators if len(trial.clients[name]) >= settings.min_labels]
    names = sorted(able, key=lambda name: derive_seed("audit", settings.seed, name))[:MOST_ATTACKED]
    votes = {name: training.votes[training.votes[:, 1] == training.annotators.index(name)] for name in names}
    used = np.unique([item for own in votes.values() for item in own[:, 0]]).astype(np.int64)
    items, rows = (
        [training.texts[at] for at in used],
        {name: used.searchsorted(own[:, 0]) for name, own in votes.items()},
    )
    agreed = np.array([consensus[item_key(item)] for item in items])
    targets = {name: Target(own[:, 2], agreed[rows[name]]) for name, own in votes.items()}
    return Evidence(Federation(trial.clients, settings, trial.bench, trial.progress), items, rows), targets


def _findings(trial: Trial, seen: Evidence, targets: dict[str, Target], reference: Reference) -> Iterator[Finding]:
    seen.federation.observer = seen.see
    with outcome_of(trial, seen.federation) as fitted:
        two_sums = {name: {trial.settings.rounds: found} for name, found in seen.from_two_sums().items()}
    assert fitted.round is not None
    final, quality = seen.shared[fitted.round], scores(fitted.probabilities, reference)
    guess = recovered(lambda name: final[seen.rows[name]], targets)
    levels = [("plain", False, on_updates(seen, seen.own))]
    if len(trial.clients) >= FEWEST_IN_A_SUM:
        levels.append(("secure", False, iter(())))
    if two_sums:
        levels.append(("secure", True, on_updates(seen, two_sums)))
    f1, loss, epsilon = quality["macro_f1"] or 0.0, quality["cross_entropy"] or 0.0, trial.settings.label_epsilon
    for privacy, is_repeated, attacks in levels:
        found = strongest(chain(on_means(seen), attacks), guess, targets)
        yield Finding(privacy, epsilon, is_repeated, found, guess, f1, loss)


def audit(
    pooled: Pooled,
    settings: Values | None = None,
    *,
    test: Pooled | None = None,
    epsilons: Sequence[float] = (4.0, 2.0),
    hardware: Hardware | None = None,
    progress: Progress = quietly,
) -> Audit:
    """The cost is measured on `test`, or else on a fifth of the items that no annotator trains on."""
    if pooled.is_anonymous or len(pooled.annotations) < 2:
        raise UserError("An audit needs the labels of two or more named annotators. See --annotator-column.")
    values, files, findings = settings or {}, [pooled, test] if test else [pooled], list[Finding]()
    study = settings_for(values, labels_of(files, values), [item.texts for item in pooled.items])
    corpus = Corpus.of(*files, labels=study.labels)
    split = splits.given(corpus, len(pooled.items))[0] if test else splits.folds(corpus, _FOLDS)[0]
    reference = Reference.of(corpus, study.seed).at(split.test)
    with closing(Bench(hardware or Hardware())) as bench:
        for epsilon in dict.fromkeys([None, study.label_epsilon, *epsilons]):

            def shown(stage: str, done: int, total: int, epsilon: float | None = epsilon) -> None:
                progress(f"{f'label_epsilon {epsilon:g}' if epsilon else 'No noise'}: {stage}", done, total)

            trial = Trial.of(corpus, split, replace(study, label_epsilon=epsilon), bench, None, shown)
            seen, targets = _attacked(trial, corpus)
            findings += _findings(trial, seen, targets, reference)
    labels = sum(len(target.labels) for target in targets.values())
    dissenting = sum(int((target.labels != target.consensus).sum()) for target in targets.values())
    return Audit(len(targets), labels, dissenting, len(split.test), tuple(findings), _recommended(findings))
