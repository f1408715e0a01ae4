"""The methods that `flead compare` runs: each one's name, description and requirements.

A method is a function from a `Trial` to a `Fitted`. Its docstring has its formula and its source.
"""

from functools import partial

from flead_common.study.tasks import TASKS
from flead_lab.evaluation.label_types import SINGLE_LABEL_TASKS
from flead_lab.methods import aggregation, annotator_models, federated, gppl
from flead_lab.methods.trial import Method

METHODS = {
    "flead": Method(
        federated.flead,
        "Each annotator is a client who trains on their own labels, and the server averages their updates.",
        needs_names=True,
    ),
    "majority": Method(
        aggregation.majority,
        "One model, trained on each item's most common label, or for sets on each label's own majority. The seed "
        "breaks ties, and gold labels are not used.",
    ),
    "majority-class": Method(
        aggregation.majority_class,
        "No model: always the commonest label. The paper gives it no probabilities; here they are the labels' shares.",
    ),
    "ensemble": Method(
        annotator_models.ensemble,
        "A model for each annotator. The paper's members vote, which gives no probabilities; here theirs are averaged.",
        needs_names=True,
    ),
    "multi-label": Method(
        annotator_models.multi_label,
        "The paper's is binary, with a sigmoid for each annotator, and votes. Here each annotator has a sigmoid for "
        "each label, and their mean is scaled to add up to 1.",
        needs_names=True,
        is_wide=True,
        needs_gradients=True,
        tasks=SINGLE_LABEL_TASKS - {"preference"},
    ),
    "multi-task": Method(
        annotator_models.multi_task,
        "One encoder with a softmax head for each annotator. The paper's vote; here their probabilities are averaged.",
        needs_names=True,
        is_wide=True,
        needs_gradients=True,
        tasks=TASKS.keys() - {"preference"},
    ),
    "fl-random": Method(federated.fl_random, "The same federation, with the votes dealt out to its clients at random."),
    "multi-agg": Method(
        annotator_models.multi_agg,
        "A multi-task model for each annotator, each on all the labels, with their weights averaged after every round.",
        needs_names=True,
        is_wide=True,
        needs_gradients=True,
        tasks=TASKS.keys() - {"preference"},
    ),
    "best-annotator": Method(
        annotator_models.best_annotator,
        "The best of the models that one annotator's labels give. It is chosen on held-out items, never on test items.",
        needs_names=True,
        needs_held_out=True,
    ),
    "soft": Method(aggregation.soft, "One model, trained on each item's share of the votes."),
    "soft-softmax": Method(
        partial(aggregation.soft, target="softmax"), "One model, trained on the softmax of each item's votes."
    ),
    "soft-mace": Method(
        aggregation.soft_mace, "One model, trained on MACE's posterior for each item.", needs_names=True
    ),
    "crowd-layer": Method(
        annotator_models.crowd_layer,
        "One model, trained through a matrix for each annotator that maps its probabilities to theirs.",
        needs_names=True,
        needs_gradients=True,
        tasks=SINGLE_LABEL_TASKS,
    ),
    "crowd-layer-joint": Method(
        partial(annotator_models.crowd_layer, is_joint=True),
        "The crowd layer's loss, plus that of the model's own output against each vote.",
        needs_names=True,
        needs_gradients=True,
        tasks=SINGLE_LABEL_TASKS,
    ),
    "dawid-skene": Method(
        aggregation.dawid_skene,
        "One model, trained on the labels that are likeliest under a confusion matrix for each annotator.",
        needs_names=True,
    ),
    "mace": Method(
        aggregation.mace,
        "One model, trained on the labels that MACE finds likeliest once it has weighed each annotator's competence.",
        needs_names=True,
    ),
    "gppl": Method(
        gppl.gppl,
        "A Gaussian process on all the judgements. The paper's features are word vectors and counts; here they are the "
        "frozen encoder's.",
        tasks={"preference"},
    ),
}
