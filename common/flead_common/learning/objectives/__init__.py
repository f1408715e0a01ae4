"""What a label is to a model: its encoding, its loss, its probabilities, and the scores that annotators add up."""

from collections.abc import Sequence

from flead_common.learning.objectives.label_set import LabelSet
from flead_common.learning.objectives.objective import Objective
from flead_common.learning.objectives.rating import Rating
from flead_common.learning.objectives.single_class import SingleClass
from flead_common.study.label_noise import LabelNoise
from flead_common.study.tasks import MULTI_LABEL
from flead_common.study.training_config import TrainingConfig

__all__ = ["Objective", "objective_of"]


def objective_of(
    task: str, labels: Sequence[str], training_config: TrainingConfig | None = None, noise: LabelNoise | None = None
) -> Objective:
    if task == MULTI_LABEL:
        return LabelSet(labels, noise)
    return (
        Rating(labels, training_config.order_weight, noise)
        if training_config and training_config.is_scale
        else SingleClass(labels, noise)
    )
