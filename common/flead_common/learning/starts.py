"""Initial weights that depend on the data. Clients and the lab's pooled baselines start alike."""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor

from flead_common.items.annotations import Texts, item_key
from flead_common.learning.fitting import logits_of, projections_of, vectors_of
from flead_common.learning.network import Network, Progress, quietly
from flead_common.learning.objectives import objective_of
from flead_common.one_visit.fit import LabelModel
from flead_common.one_visit.solver import exact_head
from flead_common.one_visit.sums import Reals
from flead_common.study.training_config import TrainingConfig
from flead_common.weights import Float32s

_ITEMS_TO_CENTRE_BY = 64
_ITEMS_TO_PROJECT_BY = 400
_ITEMS_FOR_A_DIMENSION = 4


def suited_to(
    texts: Iterable[Texts], start: Mapping[str, Float32s], network: Network, training_config: TrainingConfig
) -> Mapping[str, Float32s]:
    """Round 0's weights `start`, with the projection of `start: linear` set to the principal components of `texts`.

    With another start, or too few texts, they are returned as they are. `network` encodes the texts.
    """
    if training_config.start != "linear" or training_config.one_visit:
        return start
    items = sorted(set(texts), key=item_key)[:_ITEMS_TO_PROJECT_BY]
    if len(items) < min(_ITEMS_FOR_A_DIMENSION * training_config.dimensions, _ITEMS_TO_PROJECT_BY):
        return start
    network.load(start)
    network.model.head.set_principal_components(vectors_of(network, items))
    return network.weights()


@torch.no_grad()
def start_at_frequencies(
    network: Network, items: Sequence[Texts], wanted: Tensor, progress: Progress = quietly
) -> None:
    """Shift the last layer's bias until the mean logits of `items` are `wanted`: those of the labels' frequencies.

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
    """Fit the linear head exactly, as `model`, to the soft labels `shares` of `items`, weighted by `counts`."""
    head = exact_head(model, projections_of(network, items, progress).numpy(), shares, counts)
    network.load({**network.weights(), **head.tensors(with_projection=False)})


def start_pooled(network: Network, items: Sequence[Texts], shares: Reals, training_config: TrainingConfig) -> None:
    """Set a pooled baseline's first weights from the soft labels `shares`. Under `tuning: linear` they are final."""
    task, labels = network.base.task, network.base.labels
    if training_config.has_linear_head:
        fit_head(network, items, shares, LabelModel(task, labels, training_config.is_scale))
    elif training_config.start == "frequencies":
        objective = objective_of(task, labels)
        start_at_frequencies(network, items, objective.logits(objective.frequencies(torch.tensor(shares))))
