"""Multi-label (Davani et al. 2022, as in Rodríguez-Barroso et al. 2024, section 4.2).

The loss is mean_i sum_k BCE(sigmoid(z_ik), [y_i = k]), and p_k is proportional to mean_i sigmoid(z_ik).
"""

import torch
from torch import Tensor
from torch.nn import functional

from flead_lab.methods.multi_task import own_head
from flead_lab.methods.pooled_training import Model, over_votes
from flead_lab.methods.trial import Fitted, Method, Trial


def run(trial: Trial) -> Fitted:
    model = Model(trial, len(trial.training.annotators), torch.sigmoid)

    def each(logits: Tensor, who: Tensor, label: Tensor) -> Tensor:
        own = own_head(logits, who, model.heads)
        wanted = functional.one_hot(label, own.shape[1]).float()
        return functional.binary_cross_entropy_with_logits(own, wanted, reduction="none").sum(1)

    return model.fitted(over_votes(trial, model.device, each))


METHOD = Method(
    "multi-label",
    "The paper's is binary, with a sigmoid for each annotator, and votes. Here each annotator has a sigmoid for each "
    "label, and their mean is scaled to add up to 1.",
    run,
    needs_names=True,
    is_wide=True,
    needs_gradients=True,
    needs_one_label=True,
)
