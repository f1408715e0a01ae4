"""Running a network over items: its logits, its pooled vectors, and a round of gradient steps under any loss.

Clients and the lab's baselines all train through `fit`.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain

import torch
from torch import Tensor, nn

from flead_common.items.annotations import Texts
from flead_common.learning.network import Network, Prepared, Progress, quietly
from flead_common.learning.tasks.task import passes
from flead_common.study.training_config import TrainingConfig

_BATCHES_SORTED_TOGETHER = 8
_WARM_UP = 0.15
_SMALLEST_SPREAD = 1e-3
"""Relative to the inputs' size. Items that are all alike have no spread to divide by."""
_ITEMS_TO_STANDARDISE_BY = 256

Loss = Callable[[Tensor, Tensor], Tensor]
"""Takes some items' logits and those items' indices among all the items, and returns a loss for each."""


def shuffled_batches(lengths: Sequence[int], size: int, rng: random.Random) -> list[list[int]]:
    """One epoch's mini-batches, of `size` indices into `lengths`.

    A batch holds items of like length, to save padding. Only a few batches are sorted together, so that their
    members still change from epoch to epoch.
    """
    order = rng.sample(range(len(lengths)), len(lengths))
    span = size * _BATCHES_SORTED_TOGETHER
    batches = []
    for start in range(0, len(order), span):
        group = sorted(order[start : start + span], key=lengths.__getitem__)
        batches += [group[first : first + size] for first in range(0, len(group), size)]
    rng.shuffle(batches)
    return batches


def rate_factor(step: int, steps: int) -> float:
    """What the learning rate is multiplied by at `step` of a round's `steps`: linear warm-up, then linear decay.

    The schedule starts again in each round, so a study that is continued equals one that was planned longer.
    """
    rise = max(1, round(_WARM_UP * steps))
    return min((step + 1) / rise, (steps - step) / (steps - rise + 1))


def proximal_term(weights: Iterable[Tensor], shared: Iterable[Tensor], mu: float) -> Tensor:
    """FedProx's addition to the loss (Li et al. 2020): mu/2 * ||weights - shared||^2."""
    distances = [(weight - start).square().sum() for weight, start in zip(weights, shared, strict=True)]
    return mu / 2 * sum(distances[1:], distances[0])


@contextmanager
def ascent_step(weights: Sequence[nn.Parameter], radius: float) -> Iterator[None]:
    """Sharpness-aware minimisation (Foret et al. 2021): within the block, w is w + radius * g / |g|.

    The gradient g is cleared, so that the one computed in the block takes its place.
    """
    gradients = {weight: weight.grad for weight in weights if weight.grad is not None}
    before = {weight: weight.detach().clone() for weight in gradients}
    scale = radius / torch.nn.utils.get_total_norm(list(gradients.values())).clamp(min=1e-12)
    for weight, gradient in gradients.items():
        weight.detach().add_(gradient * scale)
        weight.grad = None
    try:
        yield
    finally:
        for weight, values in before.items():
            weight.detach().copy_(values)


@contextmanager
def standardised(layer: nn.Linear, inputs: Tensor) -> Iterator[None]:
    """Within the block, train `layer` as if its inputs were standardised by the mean and spread of `inputs`.

    An encoder's pooled vectors differ little from text to text, and how little depends on the encoder, so no one
    learning rate suits them all. With z = (x - mean) / spread, W x + b equals (W * spread) z + (b + W mean). Training
    runs in those terms, and the result is folded back into W and b.
    """
    weight = layer.weight.detach()
    bias = weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach()
    mean = torch.zeros_like(inputs[0]) if layer.bias is None else inputs.mean(0)
    size = inputs.square().mean().sqrt().item() or 1.0
    spread = max((inputs - mean).square().mean().sqrt().item(), _SMALLEST_SPREAD * size)
    bias += weight @ mean
    weight *= spread
    try:
        with layer.register_forward_pre_hook(lambda _, args: ((args[0] - mean) / spread,)):
            yield
    finally:
        weight /= spread
        bias -= weight @ mean


class _Dataset:
    """Tokenised items, with the frozen layers' output in the cache.

    Items that have the same inputs, as the words of a sentence do, are one *unit*, and always share a batch.
    """

    def __init__(self, network: Network, items: Sequence[Texts], progress: Progress) -> None:
        self._network, self._items, units = network, network.prepare(items), defaultdict(list)
        for index, item in enumerate(self._items):
            units[item.inputs].append(index)
        network.fill_cache(chain.from_iterable(units), progress)
        self.units: list[list[int]] = list(units.values())
        self.lengths = [max(map(len, inputs)) for inputs in units]
        self._costs = [len(inputs) * max(map(network.tokens_to_run, inputs)) for inputs in units]

    def passes(self, units: Iterable[int] | None = None) -> Iterator[tuple[list[Prepared], Tensor]]:
        """The items of each forward pass over `units`, or over all units, and those items' indices."""
        chosen = range(len(self.units)) if units is None else units
        for group in passes(chosen, self._costs, self._network.tokens_in_a_pass):
            rows = [index for unit in group for index in self.units[unit]]
            yield [self._items[index] for index in rows], torch.tensor(rows)


def fill_cache(network: Network, items: Sequence[Texts], progress: Progress = quietly) -> None:
    """Cache the frozen layers' output for `items` in advance. Scoring and training otherwise do so themselves."""
    if network.replay:
        _Dataset(network, items, progress)


@torch.no_grad()
def logits_of(network: Network, items: Sequence[Texts], progress: Progress = quietly) -> Tensor:
    """The network's logits, with a row for each of `items`, on the CPU."""
    logits, done = torch.empty(len(items), len(network.task.labels)), 0
    for group, rows in _Dataset(network, items, progress).passes():
        progress("Scoring", done, len(items))
        logits[rows] = network.item_logits(group).cpu()
        done += len(group)
    return logits


@torch.no_grad()
def vectors_of(network: Network, items: Sequence[Texts], progress: Progress = quietly) -> Tensor:
    """The encoder's pooled vector for each of `items`, which is a linear head's input, on the CPU."""
    vectors = torch.empty(len(items), network.first_dense.in_features)
    for group, rows in _Dataset(network, items, progress).passes():
        vectors[rows] = network.head_input([item.inputs[0] for item in group]).float().cpu()
    return vectors


@torch.no_grad()
def projections_of(network: Network, items: Sequence[Texts], progress: Progress = quietly) -> Tensor:
    """The pooled vectors of `items` after a linear head's fixed projection, in float64 on the CPU."""
    projected: Tensor = network.first_dense(vectors_of(network, items, progress).to(network.model.device))
    return projected.cpu().double()


def _head_inputs(network: Network, data: _Dataset) -> Tensor:
    """A sample of what enters the head, to standardise by."""
    groups = (group for group, _ in data.passes(range(min(len(data.units), _ITEMS_TO_STANDARDISE_BY))))
    distinct = (list(dict.fromkeys(each for item in group for each in item.inputs)) for group in groups)
    return torch.cat(list(map(network.head_input, distinct)))


def fit(
    network: Network,
    items: Sequence[Texts],
    loss: Loss,
    training_config: TrainingConfig,
    seed: int,
    progress: Progress = quietly,
    extra: Iterable[nn.Parameter] = (),
) -> None:
    """Train for one round, with a new AdamW. The result depends only on the starting weights and the arguments.

    Args:
        network: Its trainable weights are changed in place.
        items: The training items.
        loss: Gives each item's loss. It holds the labels.
        training_config: The epochs, the batch size, the learning rate, and the settings of FedProx and SAM.
        seed: Decides the batches and the dropout.
        progress: Is called before each forward pass.
        extra: Parameters of `loss` to train too, such as a crowd layer's.
    """
    data, rng, device = _Dataset(network, items, progress), random.Random(seed), network.model.device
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
            (loss(network.item_logits(group), rows.to(device)).sum() / size).backward()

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
        optimizer = torch.optim.AdamW(weights, weight_decay=0.0, fused=device.type != "mps")
        undo.callback(optimizer.zero_grad)
        for step, batch in enumerate(batches):
            add_gradient(step, batch)
            if training_config.sam_radius:
                with ascent_step(weights, training_config.sam_radius):
                    add_gradient(step, batch)
            if shared:
                proximal_term(weights, shared, training_config.proximal_mu).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.param_groups[0]["lr"] = training_config.rate * rate_factor(step, len(batches))
            optimizer.step()
            optimizer.zero_grad()
