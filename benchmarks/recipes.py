"""Changes to the recipe of `lora`, most of which the product lacks, tried on development data.

Soft loss stands in for FLEAD, since it scores alike at a third of the cost. A score is the cross-entropy at the best
temperature, as the mean over two sets: 400 items of MD-Agreement with three votes each, scored on 600 development
items, and 450 of HS-Brexit's training items, scored on the rest and on its development file.

python -m benchmarks.recipes
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from benchmarks.public_sets import ONE_THREAD, as_panel, data_folder, read, some
from flead_common.averaging.rounds import mean_model
from flead_common.learning.batches import shuffled_batches
from flead_common.learning.first_token import first_token_only
from flead_common.learning.fitting import _rate, fill_cache
from flead_common.learning.network import Network
from flead_common.learning.standardise import standardised
from flead_common.reading import Pooled
from flead_common.settings import Settings
from flead_lab.bench import Bench
from flead_lab.metrics import soft_targets
from flead_lab.results import Corpus

ROUNDS, BATCH, SCORED_TOGETHER = 6, 8, 24
ROBERTA = "FacebookAI/roberta-base"


@dataclass(frozen=True)
class Change:
    model: str = "distilbert/distilroberta-base"
    rate: float = 1.5e-3
    head_rate: float = 1.0
    """This and the next two multiply `rate`."""
    dense_rate: float = 1.0
    up_rate: float = 1.0
    decay: float = 0.0
    dropped_tokens: float = 0.0
    dropout: float = 0.0
    is_mean_pooled: bool = False
    is_standardised: bool = False


CHANGES = {
    "roberta-base": Change(ROBERTA),
    "The same, at a rate of 7e-4": Change(ROBERTA, 7e-4),
    "e5-base-v2": Change("intfloat/e5-base-v2"),
    "all-mpnet-base-v2": Change("sentence-transformers/all-mpnet-base-v2"),
    "distilroberta-base, as are all below": Change(),
    "A rate of 5e-4": Change(rate=5e-4),
    "That, and four times it for the adapters' second halves": Change(rate=5e-4, up_rate=4),
    "A rate of 1e-3 over the round's number": Change(rate=1e-3, decay=1),
    "A tenth of the rate for the head's dense layer": Change(dense_rate=0.1),
    "The head standardised, at a fifth of the rate": Change(is_standardised=True, head_rate=0.2),
    "Mean pooling": Change(is_mean_pooled=True),
    "30% of the tokens dropped": Change(dropped_tokens=0.3),
    "Dropout of 0.15 on the cached values, at 1e-3": Change(rate=1e-3, dropout=0.15),
}


def _items(pooled: Pooled) -> list[tuple]:
    corpus = Corpus.of(pooled)
    return list(zip(corpus.texts, soft_targets(corpus.counts()), strict=True))


def development_sets() -> Iterator[tuple[list[tuple], list[tuple]]]:
    def files(stem: str) -> Iterator[Pooled]:
        return (read(data_folder(), f"lewidi2023/{stem}_{part}.json") for part in ("train", "dev"))

    training, development = files("MD-Agreement")
    yield _items(as_panel(some(training, 400), 3)), _items(some(development, 600))
    training, development = map(_items, files("HS-Brexit"))
    training = [training[at] for at in np.random.default_rng(0).permutation(len(training))]
    yield training[:450], training[450:] + development


@dataclass
class Trial:
    network: Network
    change: Change

    def logits(self, values: Sequence[Tensor]) -> Tensor:
        network, longest = self.network, max(map(len, values))
        mask = torch.arange(longest) < torch.tensor([[len(value)] for value in values])

        def pooled(_layer: object, _inputs: object, output: Tensor) -> Tensor:
            return ((output * mask[..., None]).sum(1, keepdim=True) / mask.sum(1)[:, None, None]).expand_as(output)

        top = network.model.base_model.encoder.layer[-1]
        is_mean = self.change.is_mean_pooled
        with top.register_forward_hook(pooled) if is_mean else first_token_only(network._narrowed, longest):
            return network.replay.logits({"input_ids": mask * 5, "attention_mask": mask.long()}, values)

    @torch.no_grad()
    def all_logits(self, values: Sequence[Tensor]) -> Tensor:
        order, logits = sorted(range(len(values)), key=lambda at: len(values[at])), torch.zeros(len(values), 2)
        for start in range(0, len(order), SCORED_TOGETHER):
            group = order[start : start + SCORED_TOGETHER]
            logits[group] = self.logits([values[at] for at in group])
        return logits

    def _noisy(self, value: Tensor) -> Tensor:
        if self.change.dropped_tokens:
            kept = torch.rand(len(value)) >= self.change.dropped_tokens
            kept[0] = kept[-1] = True
            value = value[kept]
        return torch.nn.functional.dropout(value, self.change.dropout)

    def _factor(self, name: str, weight: Tensor) -> float:
        if "lora_" in name:
            return self.change.up_rate if "lora_B" in name else 1
        return self.change.head_rate * (self.change.dense_rate if weight is self.network.first_dense.weight else 1)

    def train(self, number: int, values: Sequence[Tensor], targets: Tensor, rng: random.Random) -> None:
        network, change = self.network, self.change
        with ExitStack() as undo:
            if change.is_standardised:
                seen: list[Tensor] = []
                with network.first_dense.register_forward_pre_hook(lambda _, args: seen.append(args[0])):
                    self.all_logits(values[:48])
                undo.enter_context(standardised(network.first_dense, torch.cat(seen)))
            groups = [{"params": [each], "factor": self._factor(name, each)} for name, each in network.trained.items()]
            optimizer = torch.optim.AdamW(groups, weight_decay=0.0, fused=True)
            for step, batch in enumerate(batches := shuffled_batches(list(map(len, values)), BATCH, rng)):
                logits = self.logits([self._noisy(values[at]) for at in batch])
                torch.nn.functional.cross_entropy(logits, targets[batch]).backward()
                torch.nn.utils.clip_grad_norm_(network.trained.values(), 1.0)
                for group in optimizer.param_groups:
                    group["lr"] = change.rate * group["factor"] * _rate(step, len(batches)) * number**-change.decay
                optimizer.step()
                optimizer.zero_grad()


def scores(bench: Bench, change: Change, training: list[tuple], development: list[tuple]) -> Iterator[float]:
    """Of round 6, and of the mean of rounds 4 to 6."""
    loaded = bench.load(Settings(labels=("0", "1"), model=change.model))
    (network := loaded.network).load(loaded.start)

    def cached(items: list[tuple]) -> tuple[list[Tensor], Tensor]:
        fill_cache(network, texts := [text for text, _ in items])
        targets = torch.tensor(np.array([target for _, target in items])).float()
        return [network.activation(network.encode(text)) for text in texts], targets

    (values, targets), (scored, wanted), models = cached(training), cached(development), []
    trial, rng = Trial(network, change), random.Random(0)
    torch.manual_seed(0)
    for number in range(1, ROUNDS + 1):
        trial.train(number, values, targets, rng)
        models.append(network.weights())
    for averaged in (1, 3):
        network.load(mean_model(models[-averaged:]))
        logits = trial.all_logits(scored)
        yield min(torch.nn.functional.cross_entropy(logits / each, wanted).item() for each in np.arange(0.6, 2.5, 0.05))


if __name__ == "__main__":
    bench, sets = Bench(ONE_THREAD), list(development_sets())
    print("| Recipe | Round 6 | The mean of rounds 4 to 6 |\n|---|---|---|")
    for title, change in CHANGES.items():
        last, mean = np.mean([list(scores(bench, change, *each)) for each in sets], axis=0)
        print(f"| {title} | {last:.3f} | {mean:.3f} |", flush=True)
