"""Training on pooled labels, by the same steps as a client's and with the round and the temperature chosen alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from flead_common.annotations import Texts
from flead_common.averaging.rounds import mean_model, mean_temperature, rounds_to_average
from flead_common.calibration import calibration, last_good_round
from flead_common.learning.fitting import Loss, fill_cache, fit, logits_of
from flead_common.learning.network import Network
from flead_common.scores import FEWEST_LABELS_TO_JUDGE, TEMPERATURES, Sums
from flead_common.seeds import derive_seed
from flead_common.settings import Settings
from flead_common.weights import Floats as Values
from flead_lab.metrics import CLIP
from flead_lab.results import Floats, Ints, Point
from flead_lab.trial import Fitted, Trial


def towards(targets: Floats | Ints, device: torch.device) -> Loss:
    """Cross-entropy against each item's label, or against its row of probabilities."""
    wanted = torch.tensor(targets, dtype=torch.float32 if targets.ndim == 2 else torch.long, device=device)
    return lambda logits, rows: nn.functional.cross_entropy(logits, wanted[rows], reduction="none")


def tempered(probabilities: Floats, temperature: float) -> Floats:
    """For one softmax, the same as dividing its logits."""
    powers = probabilities.clip(CLIP**2) ** (1 / temperature)
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def held_out_sums(trial: Trial, probabilities: Floats) -> Sums:
    """What a study's clients would report between them."""
    counts = trial.held_out_counts
    each = (tempered(probabilities, temperature).clip(CLIP) for temperature in (1.0, *TEMPERATURES))
    loss, *others = (float(-(counts * np.log(given)).sum()) for given in each)
    return Sums(int(counts.sum()), int(counts[range(len(counts)), probabilities.argmax(1)].sum()), loss, tuple(others))


def best_round(scores: Sequence[Sums]) -> int:
    if scores[-1].labels < FEWEST_LABELS_TO_JUDGE:
        return len(scores)
    return last_good_round(dict(enumerate(scores, 1)), range(len(scores) + 1)) or len(scores)


def calibrated(probabilities: Floats, averaged: Sequence[int], scores: Mapping[int, Sums]) -> Fitted:
    """From the test probabilities of the `averaged` rounds, of which the last was chosen, and the scores by round."""
    found = {number: calibration(sums) for number, sums in scores.items() if number and sums.labels}
    curve = tuple(Point(number, each.cross_entropy, scores[number].accuracy) for number, each in found.items())
    temperature = mean_temperature(found[number].temperature if number in found else 1.0 for number in averaged)
    return Fitted(tempered(probabilities, temperature), averaged[-1], curve)


@dataclass
class Model:
    """The bench's network, as one method uses it."""

    trial: Trial
    heads: int = 1
    """With several, an item's logits are those of each head in turn."""
    link: Callable[[Tensor], Tensor] = field(default=lambda logits: logits.softmax(-1))

    @cached_property
    def network(self) -> Network:
        trial = self.trial
        network = trial.bench.load(self._shape).network
        fill_cache(network, [*trial.training.texts, *trial.held_out.texts, *trial.test], trial.progress)
        return network

    @property
    def _shape(self) -> Settings:
        settings = self.trial.settings
        outputs = tuple(f"output {number}" for number in range(self.heads * len(settings.labels)))
        return settings if self.heads == 1 else replace(settings, labels=outputs, aliases={}, discard=())

    @property
    def device(self) -> torch.device:
        return torch.device(self.network.model.device)

    def restart(self) -> None:
        self.network.load(self.trial.bench.load(self._shape).start)

    def train(
        self, items: Sequence[Texts], loss: Loss, number: int, name: str = "", extra: Iterable[nn.Parameter] = ()
    ) -> None:
        """One round."""
        settings = self.trial.settings
        fit(self.network, items, loss, settings, derive_seed("training", settings.seed, number, name), extra=extra)

    def probabilities(self, items: Sequence[Texts]) -> Floats:
        """The mean of the heads' probabilities."""
        logits = logits_of(self.network, items).double().unflatten(1, (self.heads, -1))
        mean = self.link(logits).clamp(min=CLIP**2).mean(1)
        return np.asarray((mean / mean.sum(1, keepdim=True)).numpy())

    def at_best_round(self, one_round: Callable[[int], None]) -> Fitted:
        trial, scores = self.trial, list[Sums]()
        most, kept = trial.settings.averaged_rounds, dict[int, Mapping[str, Values]]()
        averaged: list[int] = []
        self.restart()
        for number in range(1, trial.rounds + 1):
            trial.progress("Training", number - 1, trial.rounds)
            one_round(number)
            scores.append(held_out_sums(trial, self.probabilities(trial.held_out.texts)))
            kept = {each: weights for each, weights in kept.items() if each in averaged or each > number - most}
            kept[number] = self.network.weights()
            if best_round(scores) == number:
                averaged = rounds_to_average(number, most, kept)
        self.network.load(mean_model([kept[number] for number in averaged]))
        return calibrated(self.probabilities(trial.test), averaged, dict(enumerate(scores, 1)))

    def fitted(self, loss: Loss, extra: Sequence[nn.Parameter] = ()) -> Fitted:
        """Under one loss on all the training items."""
        return self.at_best_round(lambda number: self.train(self.trial.training.texts, loss, number, extra=extra))


def on_targets(trial: Trial, targets: Floats | Ints) -> Fitted:
    model = Model(trial)
    return model.fitted(towards(targets, model.device))


def own_models(trial: Trial) -> Iterator[tuple[Floats, Floats]]:
    """A model for each annotator, on their labels alone: its held-out and its test probabilities after each round."""
    model, corpus = Model(trial), trial.training
    for who, name in enumerate(corpus.annotators):
        trial.progress("Training", who, len(corpus.annotators))
        own = corpus.votes[corpus.votes[:, 1] == who]
        items, loss, rounds = [corpus.texts[item] for item in own[:, 0]], towards(own[:, 2], model.device), []
        model.restart()
        for number in range(1, trial.rounds + 1):
            model.train(items, loss, number, name)
            rounds.append(model.probabilities([*trial.held_out.texts, *trial.test]))
        held_out, test = np.split(np.array(rounds), [len(trial.held_out.texts)], axis=1)
        yield held_out, test


def at_best_of(trial: Trial, held_out: Floats, test: Floats) -> Fitted:
    """From probabilities after each round. These are averaged over rounds, where other methods' weights are."""
    chosen = best_round(scores := [held_out_sums(trial, probabilities) for probabilities in held_out])
    averaged = rounds_to_average(chosen, trial.settings.averaged_rounds, range(chosen))
    return calibrated(test[np.subtract(averaged, 1)].mean(0), averaged, dict(enumerate(scores, 1)))


def over_votes(trial: Trial, device: torch.device, each: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Loss:
    """An item's loss is the mean over its votes of `each(its logits, the annotator, their label)`."""
    corpus = trial.training
    table = np.full((len(corpus.texts), len(corpus.annotators)), -1, np.int16)
    table[corpus.votes[:, 0], corpus.votes[:, 1]] = corpus.votes[:, 2]
    labels = torch.tensor(table, device=device)

    def loss(logits: Tensor, rows: Tensor) -> Tensor:
        given = labels[rows].long()
        item, who = (given >= 0).nonzero(as_tuple=True)
        losses = each(logits[item], who, given[item, who])
        return losses.new_zeros(len(rows)).index_add(0, item, losses) / (given >= 0).sum(1)

    return loss
