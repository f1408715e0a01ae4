"""A round's worth of gradient steps under any loss. Clients and the lab's baselines all train through it."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor, nn

from flead_common.items.annotations import Texts
from flead_common.learning.batches import passes, shuffled_batches
from flead_common.learning.fedprox import proximal_term
from flead_common.learning.network import Network, Prepared
from flead_common.learning.sharpness import uphill
from flead_common.study.training_config import TrainingConfig

_SMALLEST_SPREAD = 1e-3
"""As a share of the inputs' size. Items that are all alike have no spread to divide by."""


@contextmanager
def standardised(layer: nn.Linear, inputs: Tensor) -> Iterator[None]:
    """Training a dense layer as if its inputs were standardised.

    An encoder's pooled vectors differ little from text to text, around a large common part, and how little depends
    on the encoder: no one learning rate suits them all. With z = (x - mean) / spread, the layer W x + b equals (W *
    spread) z + (b + W mean). Training runs in those terms, and the result is folded back, so the model stays stock.
    """
    bias: Tensor | None = layer.bias
    mean = inputs.mean(0) if bias is not None else torch.zeros_like(inputs[0])
    size = inputs.square().mean().sqrt().item() or 1.0
    spread = max((inputs - mean).square().mean().sqrt().item(), _SMALLEST_SPREAD * size)
    with torch.no_grad():
        if bias is not None:
            bias += layer.weight @ mean
        layer.weight.mul_(spread)
    try:
        with layer.register_forward_pre_hook(lambda _, args: ((args[0] - mean) / spread,)):
            yield
    finally:
        with torch.no_grad():
            layer.weight.div_(spread)
            if bias is not None:
                bias -= layer.weight @ mean


Progress = Callable[[str, int, int], None]
"""Is told what is being done, how much of it is done and how much there is. It may raise to stop the work."""
Loss = Callable[[Tensor, Tensor], Tensor]
"""From some items' logits, and those items' places among all the items, to a loss for each."""

_WARM_UP = 0.15
_ITEMS_TO_STANDARDISE_BY = 256


def quietly(stage: str, done: int, total: int) -> None:
    """No progress is shown."""


@dataclass(frozen=True)
class _Set:
    """Items as the network takes them, with the frozen layers' output in the cache.

    Items that have the same inputs, as the words of a sentence do, are one unit and always share a batch.
    """

    items: list[Prepared]
    units: list[list[int]]
    lengths: list[int]
    costs: list[int]
    device: torch.device
    tokens_in_a_pass: int

    @classmethod
    def of(cls, network: Network, given: Sequence[Texts], progress: Progress) -> "_Set":
        items, units = network.prepare(given), defaultdict(list)
        for index, item in enumerate(items):
            units[item.inputs].append(index)
        # Inputs of one length share their kernels.
        missing = sorted(filter(network.lacks, dict.fromkeys(chain.from_iterable(units))), key=len)
        network.fill(missing, lambda done: progress("Reading new items", done, len(missing)))
        lengths = [max(map(len, inputs)) for inputs in units]
        costs = [len(inputs) * max(map(network.tokens_to_run, inputs)) for inputs in units]
        return cls(items, list(units.values()), lengths, costs, network.model.device, network.tokens_in_a_pass)

    def passes(self, units: Iterable[int]) -> Iterator[tuple[list[Prepared], Tensor]]:
        for group in passes(units, self.costs, self.tokens_in_a_pass):
            rows = [index for unit in group for index in self.units[unit]]
            yield [self.items[index] for index in rows], torch.tensor(rows, device=self.device)


def fill_cache(network: Network, items: Sequence[Texts], progress: Progress = quietly) -> None:
    """Scoring and training do this by themselves."""
    if network.replay:
        _Set.of(network, items, progress)


@torch.no_grad()
def logits_of(network: Network, items: Sequence[Texts], progress: Progress = quietly) -> Tensor:
    """One row for each item, on the CPU."""
    data, done = _Set.of(network, items, progress), 0
    logits = torch.empty(len(items), len(network.task.labels))
    for group, rows in data.passes(range(len(data.units))):
        progress("Scoring", done, len(items))
        logits[rows.cpu()] = network.item_logits(group).cpu()
        done += len(group)
    return logits


@torch.no_grad()
def vectors_of(network: Network, items: Sequence[Texts], progress: Progress = quietly) -> Tensor:
    """What the encoder gives a linear head for each item, on the CPU."""
    data = _Set.of(network, items, progress)
    vectors = torch.empty(len(items), network.first_dense.in_features)
    for group, rows in data.passes(range(len(data.units))):
        vectors[rows.cpu()] = network.head_input([item.inputs[0] for item in group]).float().cpu()
    return vectors


@torch.no_grad()
def projections_of(network: Network, items: Sequence[Texts], progress: Progress = quietly) -> Tensor:
    """What a linear head makes of each item before any label comes into it, in float64 on the CPU."""
    projected: Tensor = network.first_dense(vectors_of(network, items, progress).to(network.model.device))
    return projected.cpu().double()


def _head_inputs(network: Network, data: _Set, most: int = _ITEMS_TO_STANDARDISE_BY) -> Tensor:
    groups = (group for group, _ in data.passes(range(min(len(data.units), most))))
    distinct = (list(dict.fromkeys(each for item in group for each in item.inputs)) for group in groups)
    return torch.cat(list(map(network.head_input, distinct)))


def _rate(step: int, steps: int) -> float:
    """A linear rise and fall within each round. It ignores `rounds`, so a study can be continued without a change."""
    rise = max(1, round(_WARM_UP * steps))
    return min((step + 1) / rise, (steps - step) / (steps - rise + 1))


def fit(
    network: Network,
    items: Sequence[Texts],
    loss: Loss,
    training_config: TrainingConfig,
    seed: int,
    progress: Progress = quietly,
    extra: Iterable[nn.Parameter] = (),
) -> None:
    """Move the network's weights, and `extra`. The result depends on nothing but them and the arguments."""
    data = _Set.of(network, items, progress)
    rng = random.Random(seed)
    torch.manual_seed(seed)
    batches = [
        batch
        for _ in range(training_config.epochs)
        for batch in shuffled_batches(data.lengths, training_config.batch_size, rng)
    ]
    weights = [*network.trained.values(), *extra]

    def add_gradient(step: int, batch: Sequence[int]) -> None:
        size = sum(len(data.units[unit]) for unit in batch)
        for group, rows in data.passes(batch):
            progress("Training", step, len(batches))
            (loss(network.item_logits(group), rows).sum() / size).backward()

    with ExitStack() as undo:
        if training_config.tuning == "head" and not training_config.has_linear_head:
            undo.enter_context(standardised(network.first_dense, _head_inputs(network, data)))
        # Only full tuning uses dropout: frozen layers must run without it, and a head on fixed inputs needs none.
        if training_config.tuning == "full":
            network.model.train()
            # Batch statistics are not weights and are never shared, so they stay as they were pretrained.
            for part in network.model.modules():
                if getattr(part, "track_running_stats", False):
                    part.eval()
            undo.callback(network.model.eval)
        shared = [weight.detach().clone() for weight in weights] if training_config.proximal_mu else []
        optimizer = torch.optim.AdamW(weights, weight_decay=0.0, fused=data.device.type != "mps")
        undo.callback(optimizer.zero_grad)
        for step, batch in enumerate(batches):
            add_gradient(step, batch)
            if training_config.sam_radius:
                with uphill(weights, training_config.sam_radius):
                    add_gradient(step, batch)
            if shared:
                proximal_term(weights, shared, training_config.proximal_mu).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.param_groups[0]["lr"] = training_config.rate * _rate(step, len(batches))
            optimizer.step()
            optimizer.zero_grad()
