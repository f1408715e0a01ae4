"""The crowd layer (Rodrigues and Pereira 2018, variant MW), and its joint loss (Uma et al. 2021, section 4).

Annotator i has a matrix W_i, which starts as the identity. The loss is mean_i -ln softmax(W_i p)[y_i], and the joint
loss adds mean_i -ln p[y_i]. The prediction is p.
"""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from flead_lab.methods.pooled_training import Model, over_votes
from flead_lab.methods.trial import Fitted, Method, Trial

_MATRIX_RATE = 0.01
"""At a pretrained model's rate the matrices would hardly move in a study's few steps."""


def run(trial: Trial, *, is_joint: bool) -> Fitted:
    model, width = Model(trial), len(trial.training.labels)
    changes = torch.nn.Parameter(torch.zeros(len(trial.training.annotators), width, width, device=model.device))
    identity, scale = torch.eye(width, device=model.device), _MATRIX_RATE / trial.settings.rate

    def each(logits: Tensor, who: Tensor, label: Tensor) -> Tensor:
        own = torch.einsum("vjk,vk->vj", identity + scale * changes[who], logits.softmax(-1))
        loss = cross_entropy(own, label, reduction="none")
        return loss + cross_entropy(logits, label, reduction="none") if is_joint else loss

    return model.fitted(over_votes(trial, model.device, each), [changes])


METHOD = Method(
    "crowd-layer",
    "One model, trained through a matrix for each annotator that maps its probabilities to theirs.",
    partial(run, is_joint=False),
    needs_names=True,
    needs_gradients=True,
    needs_one_label=True,
)
JOINT = Method(
    "crowd-layer-joint",
    "The crowd layer's loss, plus that of the model's own output against each vote.",
    partial(run, is_joint=True),
    needs_names=True,
    needs_gradients=True,
    needs_one_label=True,
)
