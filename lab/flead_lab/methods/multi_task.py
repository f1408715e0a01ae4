"""Multi-task (Davani et al. 2022, as in Rodríguez-Barroso et al. 2024, section 4.2).

Annotator i has an output layer z_i. The loss is mean_i -ln softmax(z_i)[y_i], and p = mean_i softmax(z_i).
"""

import torch
from torch import Tensor

from flead_common.learning.fitting import Loss
from flead_lab.methods.pooled_training import Model, over_votes
from flead_lab.methods.trial import Fitted, Method, Trial


def own_head(logits: Tensor, who: Tensor, heads: int) -> Tensor:
    return logits.reshape(len(who), heads, -1)[torch.arange(len(who)), who]


def multi_task_loss(model: Model) -> Loss:
    to_answer = model.towards(model.trial.training.multi_hot.astype(float))

    def each(logits: Tensor, who: Tensor, label: Tensor) -> Tensor:
        return to_answer(own_head(logits, who, model.heads), label)

    return over_votes(model.trial, model.device, each)


def run(trial: Trial) -> Fitted:
    model = Model(trial, len(trial.training.annotators))
    return model.fitted(multi_task_loss(model))


METHOD = Method(
    "multi-task",
    "One encoder with a softmax head for each annotator. The paper's vote; here their probabilities are averaged.",
    run,
    needs_names=True,
    is_wide=True,
    needs_gradients=True,
)
