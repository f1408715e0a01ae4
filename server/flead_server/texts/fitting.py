"""From a one-visit study's opened sums to a head: the study's own, or a group's.

A group's head is fitted when it is asked for and never stored, so a withdrawal has nothing more to delete.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from flead_common.errors import UserError, did_you_mean
from flead_common.items.annotations import shown
from flead_common.one_visit.fit import LabelModel
from flead_common.one_visit.solver import NoisedSum, Solver
from flead_common.one_visit.sums import Reals, SumLayout
from flead_common.study.settings import Settings
from flead_server.export.model_folder import GroupHead
from flead_server.membership.roster import Roster
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.opened_sums import OpenedSum, Sender, SumHistory, read_sums
from flead_server.texts.demand import leavers
from flead_server.texts.files import TextFiles, kept_items
from flead_server.texts.vectors import TextVectors


def as_noised(opened: OpenedSum, senders: Iterable[Sender]) -> NoisedSum:
    """An opened sum as the solver takes it.

    The server knows how many answers an upload has, but not which items have them, so it spreads them evenly.
    """
    items, answered, count = [], [], 0
    for own in senders:
        beyond = max(0, own.answers - len(own.expected)) / max(1, len(own.others))
        items += [*own.expected, *own.others]
        answered += [min(1.0, own.answers / max(1, len(own.expected)))] * len(own.expected) + [beyond] * len(own.others)
        count += own.answers
    numbers, places = np.unique(np.array(items, np.int64), return_inverse=True)
    covered, total = np.bincount(places).astype(np.float64), np.array(opened.total, np.float64)
    answers = np.bincount(places, answered).astype(np.float64)
    return NoisedSum(total, opened.variance, count, numbers, covered, answers, np.array(opened.leanings, np.float64))


def solver_of(folder: StudyFolder, settings: Settings) -> Solver:
    if settings.has_texts:
        read = TextVectors(TextFiles(folder), settings)
        return Solver(
            LabelModel.of(settings), SumLayout(settings.labels, settings.task), read.vectors(), read.queries()
        )
    dimensions = Checkpoints(folder.checkpoints).open(0).weights.layout["head.projection.weight"][0]
    return Solver(LabelModel.of(settings), SumLayout(settings.labels, settings.task, dimensions))


def _group_sums(folder: StudyFolder) -> dict[str, list[OpenedSum]]:
    sums, by_group = read_sums(folder), dict[str, list[OpenedSum]]()
    if leaving := next(leavers(folder, sums), None):
        raise UserError(f"A sum still holds the answers of {leaving[1]}, who is withdrawn. See 'flead status'.")
    for each in sums:
        if each.group and each.senders:
            by_group.setdefault(each.group, []).append(each)
    return dict(sorted(by_group.items()))


def _fitted(name: str, sums: Sequence[OpenedSum], solver: Solver) -> GroupHead:
    head, expected = solver.solve([as_noised(each, each.senders.values()) for each in sums])
    return GroupHead(name, head, expected, dict(SumHistory(sums).answers))


def group_head(folder: StudyFolder, name: str) -> GroupHead:
    """The head of the group `name`. Raises `UserError` if no sum is that group's alone."""
    if sums := _group_sums(folder).get(name):
        return _fitted(name, sums, solver_of(folder, folder.settings()))
    if name not in (groups := sorted(set(Roster(folder.roster).groups().values()))):
        known = f" The study has {', '.join(groups)}." if groups else " 'flead invite --group' makes one."
        raise UserError(f"--group: there is no group '{name}'.{did_you_mean(name, groups) or known}")
    raise UserError(f"--group: '{name}' has no model, since no sum has three of its members. See 'flead status'.")


@dataclass(frozen=True)
class GroupView:
    name: str
    senders: int
    answers: int
    label_shares: dict[str, float] | None
    """The mean probability that its model gives each label, over the study's texts. None if the study has none."""


@dataclass(frozen=True)
class DividingText:
    id: str | None
    text: str
    gap: float
    """The largest difference between two groups' probabilities for one label."""
    probabilities: dict[str, dict[str, float]]
    """By group, and then by label."""


@dataclass(frozen=True)
class GroupComparison:
    groups: list[GroupView]
    """Those that have a sum of their own."""
    differences: list[DividingText]
    """The texts on which the groups' models differ most. Empty with fewer than two groups."""
    chance_gap: float | None = None
    """The largest gap on any text in nine simulated studies whose groups hold one view. Smaller ones may be noise."""
    chance_gap_of_shares: float | None = None
    """Likewise, the largest gap between groups' `label_shares`."""
    within_chance: list[str] = field(default_factory=list)
    """The labels on which the groups' `label_shares` differ by no more than that."""


def _under_one_view(own: NoisedSum, p: Reals, solver: Solver, draw: np.random.Generator) -> NoisedSum:
    """A sum like `own`, with fresh noise, and with votes drawn from the probabilities `p` of all texts."""
    assert solver.queries is not None
    votes = draw.binomial(own.covered.astype(np.int64), (own.answered / own.covered).clip(0, 1))
    counts = (
        draw.multinomial(votes, p[own.items])
        if solver.layout.is_one_hot
        else draw.binomial(votes[:, None], p[own.items])
    )
    exact = solver.queries[own.items].T @ np.column_stack([counts, own.covered - votes])
    return replace(own, total=exact.ravel() + draw.normal(0, own.variance**0.5, exact.size))


def _chance_gaps(by_group: Mapping[str, Sequence[OpenedSum]], solver: Solver) -> tuple[float, float]:
    """A parametric bootstrap of the largest gap on a text, and in a label's mean, from the model of all the groups."""

    def fitted(sums: Sequence[NoisedSum]) -> Reals:
        assert solver.vectors is not None
        return solver.model.probabilities(solver.solve(sums)[0].logits(solver.vectors))

    groups = [[as_noised(each, each.senders.values()) for each in sums] for sums in by_group.values()]
    common, draw = fitted([each for sums in groups for each in sums]), np.random.default_rng(0)
    studies = ([[_under_one_view(each, common, solver, draw) for each in sums] for sums in groups] for _ in range(9))
    models = (np.array(list(map(fitted, study))) for study in studies)
    on_a_text, in_a_mean = np.max(
        [[np.ptp(each, axis=0).max() for each in (p, p.mean(axis=1))] for p in models], axis=0
    )
    return round(float(on_a_text), 4), round(float(in_a_mean), 4)


def compare_groups(folder: StudyFolder, most: int = 20) -> GroupComparison:
    """Fit a model for each group, and find the `most` texts on which they differ most."""
    if not (by_group := _group_sums(folder)):
        return GroupComparison([], [])
    solver = solver_of(folder, settings := folder.settings())
    models = [_fitted(name, sums, solver) for name, sums in by_group.items()]
    counts = [(each.name, len(each.answers), sum(each.answers.values())) for each in models]
    if solver.vectors is None:
        return GroupComparison([GroupView(*each, None) for each in counts], [])

    def named(row: np.ndarray) -> dict[str, float]:
        return dict(zip(settings.labels, row.round(4).tolist(), strict=True))

    p = np.stack([solver.model.probabilities(each.head.logits(solver.vectors)) for each in models])
    gaps, items = np.ptp(p, axis=0).max(axis=1), kept_items(TextFiles(folder))
    widest = [at for at in np.argsort(-gaps, kind="stable").tolist() if at in items]
    differences = [
        DividingText(
            items[at].id,
            " | ".join(shown(items[at].texts)),
            round(float(gaps[at]), 4),
            dict(zip(by_group, map(named, p[:, at]), strict=True)),
        )
        for at in (widest[:most] if models[1:] else ())
    ]
    views = [GroupView(*each, named(own.mean(axis=0))) for each, own in zip(counts, p, strict=True)]
    if not differences:
        return GroupComparison(views, [])
    on_a_text, in_a_mean = _chance_gaps(by_group, solver)
    within_chance = list(compress(settings.labels, np.ptp(p.mean(axis=1), axis=0) <= in_a_mean))
    return GroupComparison(views, differences, on_a_text, in_a_mean, within_chance)
