"""What an audit found, and the setting that it recommends."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from flead_common.tables import ReadReport

NEAR_THE_GUESS = 0.05
NEAR_FOR_A_DIFFERENCE = 0.10
AFFORDABLE_F1 = 0.02
NEAR_A_COUNT = 0.10


@dataclass(frozen=True)
class Recovered:
    labels: float
    dissenting: float | None
    """Of the labels that differ from their item's gold label or majority. None if there are none."""

    def above(self, guess: "Recovered") -> float:
        return max(self.labels - guess.labels, (self.dissenting or 0) - (guess.dissenting or 0))


@dataclass(frozen=True)
class Finding:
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
        return self.recovered.above(self.final_model) > NEAR_FOR_A_DIFFERENCE


@dataclass(frozen=True)
class Search:
    """In one visit, the share that is found of something other than the labels as a whole."""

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
    annotators: int
    """How many were attacked."""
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
    near = (each for each in findings if each.recovered.above(each.final_model) <= NEAR_THE_GUESS)
    fit = [each for each in near if not each.repeated_round and each.macro_f1 >= findings[0].macro_f1 - AFFORDABLE_F1]
    return min(fit, key=lambda each: each.cross_entropy, default=None)
