"""Where things go in the line, dot and interval charts, which are sized to stay legible on a phone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from flead_lab.evaluation.inference import Difference
from flead_lab.evaluation.results import VOTE
from flead_lab.evaluation.summary import Comparison
from flead_lab.evaluation.verdict import subject_of

WIDTH, TOP, BOTTOM = 400, 10, 44
_HEIGHT, _LEFT, _RIGHT, _NAMES = 270, 58, 14, 128
_PER_PANEL = 3
Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Axis:
    ticks: list[float]
    start: float
    end: float

    @classmethod
    def over(cls, values: Sequence[float], start: float, end: float, least_step: float = 0.001) -> Self:
        """Round ticks that take in all the values, laid from one place in the picture to another."""
        low, high = min(values), max(values)
        rough = max((high - low) / 5, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough * 0.999)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls([at * step for at in range(first - (first == last), last + 1 + (first == last))], start, end)

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2

    def at(self, value: float) -> float:
        return self.start + (self.end - self.start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    def labelled(self) -> Iterator[tuple[float, str]]:
        digits = max(0, -math.floor(math.log10(self.ticks[1] - self.ticks[0]) + 1e-6))
        return ((self.at(tick), f"{tick:z.{digits}f}") for tick in self.ticks)


class Panel(NamedTuple):
    x: Axis
    y: Axis
    series: dict[str, tuple[str, Points]]
    """A method and its points, by colour."""


def panels(series: dict[str, Points], extent: Points = ()) -> list[Panel]:
    """Many lines in one chart cannot be told apart. FLEAD and the vote are in each, in colours of their own.

    The axes take in `extent`, or else the panel's own points.
    """
    drawn = {method: points for method, points in series.items() if points}
    fixed = {"subject": subject_of(drawn), "vote": VOTE}
    anchors = {colour: (method, drawn.pop(method)) for colour, method in fixed.items() if method in drawn}
    others, found = list(drawn.items()), []
    for start in range(0, max(len(others), bool(anchors)), _PER_PANEL):
        own = anchors | {f"other{at}": one for at, one in enumerate(others[start : start + _PER_PANEL])}
        xs, ys = zip(*(extent or [point for _, points in own.values() for point in points]), strict=True)
        x = Axis.over(xs, _LEFT, WIDTH - _RIGHT, 1 if all(isinstance(value, int) for value in xs) else 0.001)
        found.append(Panel(x, Axis.over(ys, _HEIGHT - BOTTOM, TOP), own))
    return found


def differences(found: Comparison, metric: str) -> tuple[Axis, dict[str, Difference]]:
    gaps = {method: own[metric] for method, own in found["against_vote"].items()}
    # The majority class is so far behind that its scale would hide the differences between the others.
    gaps = {method: gap for method, gap in gaps.items() if method != "majority-class"} or gaps
    ends = [end or 0 for gap in gaps.values() for end in (gap["low"], gap["mean"], gap["high"])]
    return Axis.over([0, *ends], _NAMES, WIDTH - _RIGHT - 4), gaps
