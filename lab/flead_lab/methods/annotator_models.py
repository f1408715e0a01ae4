"""Baselines that model each annotator, with a model, an output head or a confusion matrix of their own."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flead_common.errors import UserError
from flead_common.learning.fitting import Loss
from flead_lab.evaluation.label_types import Floats
from flead_lab.methods.pooled_training import Model, at_best_of
from flead_lab.methods.trial import Fitted, Trial


def own_models(trial: Trial) -> Iterator[tuple[Floats, Floats]]:
    """Train a model on each annotator's labels alone. Yield its held-out and test probabilities, by round."""
    model, corpus = Model(trial), trial.training
    for who, name in enumerate(corpus.annotators):
        trial.progress("Training", who, len(corpus.annotators))
        own = corpus.votes[corpus.votes[:, 1] == who]
        items, shares = [corpus.texts[item] for item in own[:, 0]], corpus.multi_hot[own[:, 2]]
        loss, rounds = model.towards(shares), []
        model.restart(items, shares)
        for number in range(1, trial.rounds + 1):
            model.train(items, loss, number, name)
            rounds.append(model.probabilities([*trial.held_out.texts, *trial.test]))
        held_out, test = np.split(np.array(rounds), [len(trial.held_out.texts)], axis=1)
        yield held_out, test


def ensemble(trial: Trial) -> Fitted:
    """Ensemble (Davani et al. 2022, as in Rodríguez-Barroso et al. 2024, section 4.2): p = mean_i p_i."""
    models, count = own_models(trial), len(trial.training.annotators)
    held_out, test = next(models)
    for more_held_out, more_test in models:
        held_out, test = held_out + more_held_out, test + more_test
    return at_best_of(trial, held_out / count, test / count)


def best_annotator(trial: Trial) -> Fitted:
    """Best annotator (Rodríguez-Barroso et al. 2024, section 6.1): p = p_i, for the i with the lowest held-out loss."""
    if not trial.held_out.texts:
        raise UserError("best-annotator is chosen on held-out items, and there are none. Raise holdout.")
    candidates = (at_best_of(trial, *probabilities) for probabilities in own_models(trial))
    return min(candidates, key=lambda fitted: fitted.curve[(fitted.round or 0) - 1].cross_entropy)


def loss_over_votes(model: Model, each: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Loss:
    """An item's loss is the mean over its votes of `each(its logits, the annotator, their label)`."""
    corpus = model.trial.training
    table = np.full((len(corpus.texts), len(corpus.annotators)), -1, np.min_scalar_type(-len(corpus.answers)))
    table[corpus.votes[:, 0], corpus.votes[:, 1]] = corpus.votes[:, 2]
    labels = torch.tensor(table, device=model.device)

    def loss(logits: Tensor, rows: Tensor) -> Tensor:
        given = labels[rows].long()
        item, who = (given >= 0).nonzero(as_tuple=True)
        losses = each(logits[item], who, given[item, who])
        return losses.new_zeros(len(rows)).index_add(0, item, losses) / (given >= 0).sum(1)

    return loss


def own_head(logits: Tensor, who: Tensor, heads: int) -> Tensor:
    """For each row of `logits`, the output of the head of annotator `who`."""
    return logits.reshape(len(who), heads, -1)[torch.arange(len(who)), who]


def multi_task_loss(model: Model) -> Loss:
    """The loss that trains each annotator's head of `model` on that annotator's votes."""
    to_answer = model.towards(model.trial.training.multi_hot)

    def each(logits: Tensor, who: Tensor, label: Tensor) -> Tensor:
        return to_answer(own_head(logits, who, model.heads), label)

    return loss_over_votes(model, each)


def multi_task(trial: Trial) -> Fitted:
    """Multi-task (Davani et al. 2022, as in Rodríguez-Barroso et al. 2024, section 4.2).

    Annotator i has an output layer z_i. The loss is mean_i -ln softmax(z_i)[y_i], and p = mean_i softmax(z_i).
    """
    model = Model(trial, len(trial.training.annotators))
    return model.fitted(multi_task_loss(model))


def multi_label(trial: Trial) -> Fitted:
    """Multi-label (Davani et al. 2022, as in Rodríguez-Barroso et al. 2024, section 4.2).

    The loss is mean_i sum_k BCE(sigmoid(z_ik), [y_i = k]), and p_k is proportional to mean_i sigmoid(z_ik).
    """
    model = Model(trial, len(trial.training.annotators), torch.sigmoid)

    def each(logits: Tensor, who: Tensor, label: Tensor) -> Tensor:
        own = own_head(logits, who, model.heads)
        wanted = functional.one_hot(label, own.shape[1]).float()
        return functional.binary_cross_entropy_with_logits(own, wanted, reduction="none").sum(1)

    return model.fitted(loss_over_votes(model, each))


def multi_agg(trial: Trial) -> Fitted:
    """Multi-agg (Rodríguez-Barroso et al. 2024, section 6.1).

    As many multi-task models as annotators each train on all the labels, and after each round w <- mean_i w_i.
    """
    model = Model(trial, len(trial.training.annotators))
    loss, members = multi_task_loss(model), trial.training.annotators[: trial.settings.sample]

    def one_round(number: int) -> None:
        shared = model.network.weights()
        mean = {key: np.zeros_like(values) for key, values in shared.items()}
        for name in members:
            model.network.load(shared)
            model.train(trial.training.texts, loss, number, name)
            for key, values in model.network.weights(copy=False).items():
                mean[key] += values / len(members)
        model.network.load(mean)

    return model.at_best_round(one_round)


_MATRIX_RATE = 0.01
"""At a pretrained model's rate the matrices would hardly move in a study's few steps."""


def crowd_layer(trial: Trial, *, is_joint: bool = False) -> Fitted:
    """The crowd layer (Rodrigues and Pereira 2018, variant MW), and its joint loss (Uma et al. 2021, section 4).

    Annotator i has a matrix W_i, which starts as the identity. The loss is mean_i -ln softmax(W_i p)[y_i], and
    the joint loss adds mean_i -ln p[y_i]. The prediction is p.
    """
    model, width = Model(trial), len(trial.training.labels)
    changes = torch.nn.Parameter(torch.zeros(len(trial.training.annotators), width, width, device=model.device))
    identity, scale = torch.eye(width, device=model.device), _MATRIX_RATE / trial.settings.rate

    def each(logits: Tensor, who: Tensor, label: Tensor) -> Tensor:
        own = torch.einsum("vjk,vk->vj", identity + scale * changes[who], logits.softmax(-1))
        loss = functional.cross_entropy(own, label, reduction="none")
        return loss + functional.cross_entropy(logits, label, reduction="none") if is_joint else loss

    return model.fitted(loss_over_votes(model, each), [changes])
