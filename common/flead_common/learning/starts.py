"""Where training starts from. Clients and the lab's pooled baselines start alike."""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor

from flead_common.items.annotations import Texts, item_key
from flead_common.learning.fitting import Progress, logits_of, projections_of, quietly, vectors_of
from flead_common.learning.network import Network
from flead_common.learning.objectives import objective_of
from flead_common.one_visit.fit import LabelModel
from flead_common.one_visit.solver import exact_head
from flead_common.one_visit.sums import Reals
from flead_common.study.training_config import TrainingConfig
from flead_common.weights import Float32s

_ITEMS_TO_CENTRE_BY = 64
_ITEMS_TO_PROJECT_BY = 400
_FEWEST_TO_PROJECT_BY = 4
"""For each dimension."""


def suited_to(
    texts: Iterable[Texts], start: Mapping[str, Float32s], network: Network, training_config: TrainingConfig
) -> Mapping[str, Float32s]:
    """`start`, for a study that has these texts: a linear head keeps the directions in which they differ most."""
    items = (
        sorted(set(texts), key=item_key)[:_ITEMS_TO_PROJECT_BY]
        if training_config.start == "linear" and not training_config.one_visit
        else []
    )
    if len(items) < _FEWEST_TO_PROJECT_BY * min(
        training_config.dimensions, _ITEMS_TO_PROJECT_BY // _FEWEST_TO_PROJECT_BY
    ):
        return start
    network.load(start)
    network.model.head.begin_at_principal_components(vectors_of(network, items))
    return network.weights()


@torch.no_grad()
def start_at_frequencies(
    network: Network, items: Sequence[Texts], wanted: Tensor, progress: Progress = quietly
) -> None:
    """Shift the last layer's bias until the mean logits are `wanted`, which are those of the labels' frequencies.

    Adam moves a bias by about the learning rate in a step, so a rare label would otherwise take thousands of steps, or
    be learnt by a lurch of all the other weights. A model with no bias for each label is left as it is.
    """
    last = network.last_dense
    if last is not None and last.bias is not None and last.out_features == len(wanted):
        now = logits_of(network, items[:_ITEMS_TO_CENTRE_BY], progress).mean(0)
        last.bias.data += (wanted - now).to(last.bias)


def fit_head(
    network: Network,
    items: Sequence[Texts],
    shares: Reals,
    model: LabelModel,
    counts: Reals | None = None,
    progress: Progress = quietly,
) -> None:
    """Fit a linear head to labels that are all at hand. `counts` says how much each item weighs."""
    head = exact_head(model, projections_of(network, items, progress).numpy(), shares, counts)
    network.load({**network.weights(), **head.tensors(with_projection=False)})


def start_pooled(network: Network, items: Sequence[Texts], shares: Reals, training_config: TrainingConfig) -> None:
    """Set the weights that training starts from, or with `tuning: linear` ends at, from the pooled vote `shares`."""
    task, labels = network.base.task, network.base.labels
    if training_config.has_linear_head:
        fit_head(network, items, shares, LabelModel(task, labels, training_config.is_scale))
    elif training_config.start == "frequencies":
        objective = objective_of(task, labels)
        start_at_frequencies(network, items, objective.logits(objective.frequencies(torch.tensor(shares))))
