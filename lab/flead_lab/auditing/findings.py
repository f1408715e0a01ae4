"""What an audit found, and the setting that it recommends."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from flead_common.tables import ReadReport

NEAR_THE_GUESS = 0.05
"""A setting is recommended only if attacks beat the final model's guess by at most this share of the labels."""
NEAR_FOR_A_DIFFERENCE = 0.10
"""The audit warns if the sums around a withdrawal or a new batch beat that guess by more than this."""
AFFORDABLE_F1 = 0.02
"""The most macro-F1 that a recommended setting may cost."""
NEAR_A_COUNT = 0.10
"""The relative error within which an annotator's count of a label is taken as found."""


@dataclass(frozen=True)
class Recovered:
    """The shares of the annotators' labels that an attack guessed right."""

    labels: float
    dissenting: float | None
    """Of the labels that differ from their item's gold label or majority. None if there are none."""

    def above(self, guess: "Recovered") -> float:
        """The gain over `guess`, on all labels or on dissenting ones, whichever is larger."""
        return max(self.labels - guess.labels, (self.dissenting or 0) - (guess.dissenting or 0))


@dataclass(frozen=True)
class Finding:
    """What the best attack recovers under one privacy setting, and how good the model is under it."""

    privacy: str
    label_epsilon: float | None
    repeated_round: bool
    """The server also has two sums of the last round, one of them without the annotator."""
    recovered: Recovered
    final_model: Recovered
    """What anyone who has the exported model can guess."""
    macro_f1: float
    cross_entropy: float


@dataclass(frozen=True)
class TwoSums:
    """Under `secure`, what the sums before and after an event give away."""

    event: str
    """'withdrawal', of the annotator who is attacked, or 'new batch', whose labels are attacked."""
    label_epsilon: float | None
    labels: int
    dissenting: int
    recovered: Recovered
    final_model: Recovered
    macro_f1: float | None = None
    cross_entropy: float | None = None
    """Of one visit, after the withdrawal."""
    control: Recovered | None = None
    """What the same attack finds when the leaver's upload is swapped for one that holds none of their answers."""

    @property
    def is_telling(self) -> bool:
        """Whether the attack clearly beats the final model's guess."""
        return self.recovered.above(self.final_model) > NEAR_FOR_A_DIFFERENCE


@dataclass(frozen=True)
class Search:
    """A one-visit attack that looks for one kind of fact. Its figures are the shares that it found."""

    sought: str
    """'unsure' or 'rare label': the items that got that answer from an annotator. 'label counts': the annotators whose
    count of every label is guessed to within a tenth."""
    label_epsilon: float | None
    final_model: float
    secure: float | None
    """From the noised sum. None if the study is plain."""
    plain: float
    """From each annotator's exact upload."""


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` returns."""

    annotators: int
    """How many annotators were attacked."""
    labels: int
    dissenting: int
    test_items: int
    findings: tuple[Finding, ...]
    """The first is of `plain` with no noise, which the others' cost is measured from."""
    recommended: Finding | None
    differences: tuple[TwoSums, ...]
    searches: tuple[Search, ...]
    reading: ReadReport = field(compare=False)

    def __repr__(self) -> str:
        return f"<Audit of {self.labels:,} labels, with findings and differences. Recommended: {self.recommended}>"


def recommended(findings: Sequence[Finding]) -> Finding | None:
    """The finding with the lowest cross-entropy, of those that leak little and cost little. None if none does."""
    near = (each for each in findings if each.recovered.above(each.final_model) <= NEAR_THE_GUESS)
    fit = [each for each in near if not each.repeated_round and each.macro_f1 >= findings[0].macro_f1 - AFFORDABLE_F1]
    return min(fit, key=lambda each: each.cross_entropy, default=None)
