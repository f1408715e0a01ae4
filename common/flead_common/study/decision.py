"""Which label a model chooses, given its probabilities. The probabilities themselves are never changed."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flead_common.study.tasks import DEFAULT_TASK, TASKS

_POWERS = {"accuracy": 0.0, "macro_f1": 0.5}
"""At 1, every label would be recalled about as often, which costs a rare one more precision than F1 gains."""
_MOST_FOR_ONE_OF_A_SET = 3
"""A probability of 1/4. The best threshold is half the F1 that it gives (Lipton et al. 2014)."""


def preferences(decision: str, frequencies: ArrayLike, task: str = DEFAULT_TASK) -> NDArray[np.float64]:
    """The choice is the label whose probability times its preference is highest (Menon et al. 2021).

    Under `multi_label`, it is each label for which that product is above the probability of its absence.
    """
    shares, power = np.asarray(frequencies, np.float64), _POWERS[decision]
    if TASKS[task].has_label_sets:
        return np.asarray(((1 - shares) / shares).clip(1) ** power).clip(None, _MOST_FOR_ONE_OF_A_SET)
    return np.asarray((shares / shares.max()) ** -power)
