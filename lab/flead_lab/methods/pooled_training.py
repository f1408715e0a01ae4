"""Centralised training for the baselines. They train as a client does, and choose round and temperature as a study
does.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from flead_common.averaging.mean import mean_model, mean_temperature, rounds_to_average
from flead_common.items.annotations import Texts
from flead_common.learning.fitting import Loss, fit, logits_of, vectors_of
from flead_common.learning.network import Network
from flead_common.learning.objectives import Objective, objective_of
from flead_common.learning.starts import start_pooled
from flead_common.one_visit.fit import LabelModel
from flead_common.one_visit.solver import exact_head
from flead_common.scoring.calibration import calibration
from flead_common.scoring.quality import best_round
from flead_common.scoring.sums import CLIP, TEMPERATURES, Sums
from flead_common.seeds import derive_seed
from flead_common.study.settings import Settings
from flead_common.weights import Float32s as Values
from flead_lab.evaluation.label_types import Floats, Ints, LabelType
from flead_lab.evaluation.metrics import for_any_label, soft_targets
from flead_lab.evaluation.results import Corpus, Point
from flead_lab.methods.trial import Fitted, Trial


def choice_logits(logits: Tensor, label_type: LabelType) -> Tensor:
    """A network's `logits` in float64, laid out so that their softmax along the last axis gives the probabilities."""
    values = logits.double().numpy()
    return torch.from_numpy(label_type.by_choice(values, no=np.zeros_like(values)))


def tempered(probabilities: Floats, temperature: float) -> Floats:
    """Temperature scaling of `probabilities`. For one softmax, it is the same as dividing the logits."""
    powers = probabilities.clip(CLIP**2) ** (1 / temperature)
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def held_out_sums(trial: Trial, probabilities: Floats) -> Sums:
    """The total scores that a study's clients would report, for `probabilities` on the trial's held-out items."""
    corpus, counts = trial.held_out, trial.held_out_counts
    each = (tempered(probabilities, temperature).clip(CLIP) for temperature in (1.0, *TEMPERATURES))
    loss, *others = (float(-(counts * np.log(given)).sum() / math.prod(counts.shape[1:-1])) for given in each)
    wrong = probabilities.argmax(-1)[corpus.votes[:, 0]] != corpus.each(lambda question: question.votes[:, 2])
    return Sums(len(wrong), int((~for_any_label(wrong)).sum()), loss, tuple(others))


def calibrated(probabilities: Floats, averaged: Sequence[int], scores: Mapping[int, Sums]) -> Fitted:
    """A method's result, at the temperature that an export would have.

    Args:
        probabilities: On the test items, from the mean of the `averaged` rounds.
        averaged: Those rounds, ending with the chosen one.
        scores: The held-out scores, by round.
    """
    found = {number: calibration(sums) for number, sums in scores.items() if number and sums.labels}
    curve = tuple(Point(number, each.cross_entropy, scores[number].accuracy) for number, each in found.items())
    temperature = mean_temperature(found[number].temperature if number in found else 1.0 for number in averaged)
    return Fitted(tempered(probabilities, temperature), averaged[-1], curve)


@dataclass
class Model:
    """A baseline's model. It borrows the runtime's one network, so only one is in use at a time."""

    trial: Trial
    heads: int = 1
    """With several, an item's logits are those of each head in turn."""
    link: Callable[[Tensor], Tensor] = field(default=lambda logits: logits.softmax(-1))
    """From logits to probabilities."""

    @cached_property
    def network(self) -> Network:
        trial = self.trial
        items = [*trial.training.texts, *trial.held_out.texts, *trial.test]
        return trial.runtime.load(self._shape, items, trial.progress).network

    @property
    def _shape(self) -> Settings:
        """The settings of a network with an output for each label of each head."""
        settings = self.trial.settings
        outputs = tuple(f"output {number}" for number in range(self.heads * len(settings.labels)))
        return settings if self.heads == 1 else replace(settings, labels=outputs, aliases={}, discard=(), ordered=False)

    @property
    def device(self) -> torch.device:
        return torch.device(self.network.model.device)

    @cached_property
    def objective(self) -> Objective:
        settings = self.trial.settings
        return objective_of(settings.task, settings.labels, settings)

    def towards(self, shares: Floats) -> Loss:
        """The clients' own loss, against `shares`: each item's target probability for each label."""
        wanted = torch.tensor(shares, dtype=torch.float32, device=self.device)
        return lambda logits, rows: self.objective.training_losses(logits, wanted[rows])

    def restart(self, items: Sequence[Texts], shares: Floats | None = None) -> None:
        """Reset the weights to where a federation would start with the targets `shares` on `items`.

        By default the targets are each training item's share of the votes.
        """
        trial = self.trial
        shares = target_matrix(trial, lambda corpus: soft_targets(corpus.counts())) if shares is None else shares
        self.network.load(trial.runtime.start(self._shape, [*trial.training.texts, *trial.held_out.texts]))
        if (settings := trial.settings).one_visit and settings.has_texts:
            # The same features as the server's, so that the comparison is of the labels alone.
            model = LabelModel(settings.task, settings.labels, settings.is_scale)
            head = exact_head(model, vectors_of(self.network, items).double().numpy(), shares, standardise=True)
            self.network.load(head.tensors(with_projection=True))
        else:
            start_pooled(self.network, items, trial.training.label_type.for_heads(shares, self.heads), self._shape)

    def train(
        self, items: Sequence[Texts], loss: Loss, number: int, name: str = "", extra: Iterable[nn.Parameter] = ()
    ) -> None:
        """Train for one round. A linear head's first round is a direct fit, which `restart` has made.

        Args:
            items: What to train on.
            loss: From a batch's logits and its indices in `items`, to each item's loss.
            number: The round, from 1.
            name: Whose model this is, which seeds the order of the batches.
            extra: Parameters outside the network to train too.
        """
        if not ((settings := self.trial.settings).one_visit or (settings.start == "linear" and number == 1)):
            seed = derive_seed("training", settings.seed, number, name)
            fit(self.network, items, loss, settings.in_round(number), seed, extra=extra)

    def probabilities(self, items: Sequence[Texts]) -> Floats:
        """The prediction for each of `items`, as a mean over the heads."""
        logits = logits_of(self.network, items).unflatten(1, (self.heads, -1))
        mean = self.link(choice_logits(logits, self.trial.training.label_type)).clamp(min=CLIP**2).mean(1)
        return np.asarray((mean / mean.sum(-1, keepdim=True)).numpy())

    def at_best_round(self, one_round: Callable[[int], None], shares: Floats | None = None) -> Fitted:
        """Restart from `shares`, call `one_round` for each round, and predict as an export of the best round would."""
        trial, scores = self.trial, dict[int, Sums]()
        most, kept = trial.settings.averaged_rounds, dict[int, Mapping[str, Values]]()
        averaged: list[int] = []
        self.restart(trial.training.texts, shares)
        for number in range(1, trial.rounds + 1):
            trial.progress("Training", number - 1, trial.rounds)
            one_round(number)
            scores[number] = held_out_sums(trial, self.probabilities(trial.held_out.texts))
            kept = {each: weights for each, weights in kept.items() if each in averaged or each > number - most}
            kept[number] = self.network.weights()
            if best_round(scores, number).round == number:
                averaged = rounds_to_average(number, most, kept)
        self.network.load(mean_model([kept[number] for number in averaged]))
        return calibrated(self.probabilities(trial.test), averaged, scores)

    def fitted(self, loss: Loss, extra: Sequence[nn.Parameter] = (), shares: Floats | None = None) -> Fitted:
        """Train on all the training items with `loss`. `extra` is as in `train`, and `shares` as in `restart`."""
        items = self.trial.training.texts
        return self.at_best_round(lambda number: self.train(items, loss, number, extra=extra), shares)


Targets = Callable[[Corpus], Floats | Ints]
"""Aggregates a single-label corpus's votes to a label, or a row of probabilities, for each item."""


def target_matrix(trial: Trial, targets: Targets) -> Floats:
    """Apply `targets` to the training votes. The result has each item's probability for each label."""

    def rows(question: Corpus) -> Floats:
        found = targets(question)
        return np.asarray(found if found.ndim == 2 else np.eye(len(question.labels))[found.astype(int)], np.float64)

    return trial.training.label_type.by_label(trial.training.each(rows))


def at_best_of(trial: Trial, held_out: Floats, test: Floats) -> Fitted:
    """Choose the round from each round's `held_out` probabilities, and return its `test` probabilities.

    Where other methods average the last rounds' weights, this averages their probabilities.
    """
    scores = {number: held_out_sums(trial, probabilities) for number, probabilities in enumerate(held_out, 1)}
    chosen = best_round(scores, len(scores)).round
    averaged = rounds_to_average(chosen, trial.settings.averaged_rounds, range(chosen))
    return calibrated(test[np.subtract(averaged, 1)].mean(0), averaged, scores)
