"""What a client demands of each step, whatever the server's settings are.

Flower's client takes the threshold on trust, counts a name that is listed twice as two, and would hand over both of the
secrets of an annotator who is listed as present and as gone. Any of these can open one annotator's update.
"""

from dataclasses import dataclass

from flwr.common.secure_aggregation.secaggplus_constants import Key, Stage

from flead_common.errors import OutsideTerms
from flead_common.secure.steps import RANGES, Step
from flead_common.study.settings import FEWEST_IN_A_SUM, MOST_IN_A_SUM

_TOO_FEW = f"it asks for a sum that could hold fewer than {FEWEST_IN_A_SUM} annotators."


def _nodes(step: Step, key: str) -> list[int]:
    listed = step.configs.get(key)
    if not isinstance(listed, list) or len(nodes := {each for each in listed if isinstance(each, int)}) != len(listed):
        raise OutsideTerms("its list of annotators is malformed, or names one twice.")
    return sorted(nodes)


@dataclass
class Guard:
    """Follows one sum."""

    node: int
    threshold: int = FEWEST_IN_A_SUM
    masked_with: frozenset[int] = frozenset()
    """Those who could be in the sum, including this annotator."""
    summed: int = 0

    def check(self, step: Step) -> None:
        if step.stage == Stage.SETUP:
            self._check_setup(step)
        elif step.stage == Stage.COLLECT_MASKED_VECTORS:
            self.masked_with = frozenset([self.node, *_nodes(step, Key.SOURCE_LIST)])
            if len(self.masked_with) < self.threshold:
                raise OutsideTerms(_TOO_FEW)
        elif step.stage == Stage.UNMASK:
            present, gone = _nodes(step, Key.ACTIVE_NODE_ID_LIST), _nodes(step, Key.DEAD_NODE_ID_LIST)
            if self.node not in present or sorted(present + gone) != sorted(self.masked_with):
                raise OutsideTerms("it asks to unmask other annotators than those who were in the sum.")
            if len(present) < self.threshold:
                raise OutsideTerms(_TOO_FEW)
            self.summed = len(present)

    def _check_setup(self, step: Step) -> None:
        threshold, shares = step.configs.get(Key.THRESHOLD), step.configs.get(Key.SHARE_NUMBER)
        if not isinstance(threshold, int) or threshold < FEWEST_IN_A_SUM:
            raise OutsideTerms(_TOO_FEW)
        if not (isinstance(shares, int) and threshold <= shares <= MOST_IN_A_SUM["together"]):
            raise OutsideTerms("its sum has an impossible number of annotators.")
        if any(step.configs.get(key) != value for key, value in RANGES.items()):
            raise OutsideTerms("its sum would clip the update, or mask only a part of it.")
        self.threshold = threshold
