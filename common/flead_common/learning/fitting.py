"""A round's worth of gradient steps under any loss. Clients and the lab's baselines all train through it."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from flead_common.annotations import Texts
from flead_common.learning.batches import TOKENS_IN_A_PASS, passes, shuffled_batches
from flead_common.learning.fedprox import proximal_term
from flead_common.learning.network import Encoded, Network
from flead_common.learning.sharpness import uphill
from flead_common.learning.standardise import standardised
from flead_common.settings import Recipe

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
    """Items as the network takes them, with the frozen layers' output in the cache."""

    items: list[Encoded]
    lengths: list[int]
    device: torch.device

    @classmethod
    def of(cls, network: Network, inputs: Sequence[Texts], progress: Progress) -> "_Set":
        items = [network.encode(texts) for texts in inputs]
        # Items of one length share their kernels.
        missing = sorted(filter(network.lacks, items), key=len)
        for done, item in enumerate(missing):
            progress("Reading new texts", done, len(missing))
            network.activation(item)
        return cls(items, [network.tokens_to_run(item) for item in items], network.model.device)

    def passes(self, indices: Iterable[int]) -> Iterator[tuple[list[Encoded], Tensor]]:
        for group in passes(indices, self.lengths, TOKENS_IN_A_PASS[self.device.type]):
            yield [self.items[index] for index in group], torch.tensor(group, device=self.device)


@torch.no_grad()
def logits_of(network: Network, items: Sequence[Texts], progress: Progress = quietly) -> Tensor:
    """One row for each item, on the CPU."""
    data, done = _Set.of(network, items, progress), 0
    logits = torch.empty(len(items), len(network.task.labels))
    for group, rows in data.passes(range(len(items))):
        progress("Scoring", done, len(items))
        logits[rows.cpu()] = network.logits(group).cpu()
        done += len(group)
    return logits


def _rate(step: int, steps: int) -> float:
    """A linear rise and fall within each round. It ignores `rounds`, so a study can be continued without a change."""
    rise = max(1, round(_WARM_UP * steps))
    return min((step + 1) / rise, (steps - step) / (steps - rise + 1))


def fit(
    network: Network,
    items: Sequence[Texts],
    loss: Loss,
    recipe: Recipe,
    seed: int,
    progress: Progress = quietly,
    extra: Iterable[nn.Parameter] = (),
) -> None:
    """Move the network's weights, and `extra`. The result depends on nothing but them and the arguments."""
    data = _Set.of(network, items, progress)
    rng = random.Random(seed)
    torch.manual_seed(seed)
    lengths = [len(item) for item in data.items]
    batches = [batch for _ in range(recipe.epochs) for batch in shuffled_batches(lengths, recipe.batch_size, rng)]
    weights = [*network.trained.values(), *extra]

    def add_gradient(step: int, batch: Sequence[int]) -> None:
        for group, rows in data.passes(batch):
            progress("Training", step, len(batches))
            (loss(network.logits(group), rows).sum() / len(batch)).backward()

    with ExitStack() as undo:
        if recipe.tuning == "head":
            sample = range(min(len(items), _ITEMS_TO_STANDARDISE_BY))
            inputs = torch.cat([network.head_input(group) for group, _ in data.passes(sample)])
            undo.enter_context(standardised(network.first_dense, inputs))
        # Only full tuning uses dropout: frozen layers must run without it, and a head on fixed inputs needs none.
        if recipe.tuning == "full":
            network.model.train()
            undo.callback(network.model.eval)
        shared = [weight.detach().clone() for weight in weights] if recipe.proximal_mu else []
        optimizer = torch.optim.AdamW(weights, weight_decay=0.0, fused=data.device.type != "mps")
        undo.callback(optimizer.zero_grad)
        for step, batch in enumerate(batches):
            add_gradient(step, batch)
            if recipe.sam_radius:
                with uphill(weights, recipe.sam_radius):
                    add_gradient(step, batch)
            if shared:
                proximal_term(weights, shared, recipe.proximal_mu).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.param_groups[0]["lr"] = recipe.rate * _rate(step, len(batches))
            optimizer.step()
            optimizer.zero_grad()
