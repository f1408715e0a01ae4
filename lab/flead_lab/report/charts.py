"""Line, dot and interval charts as inline SVG, sized to stay legible on a phone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from flead_lab.inference import Difference
from flead_lab.report.markup import Html, tag
from flead_lab.verdict import figure, title

WIDTH, HEIGHT = 400, 270
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 14, 10, 44
_NAMES, _ROW = 128, 24
_MOST_MARKS = 30


class Series(NamedTuple):
    method: str
    points: Sequence[tuple[float, float]]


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

    def at(self, value: float) -> float:
        return self.start + (self.end - self.start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    def labelled(self) -> Iterator[tuple[float, str]]:
        digits = max(0, -math.floor(math.log10(self.ticks[1] - self.ticks[0]) + 1e-6))
        return ((self.at(tick), f"{tick:z.{digits}f}") for tick in self.ticks)


def framed(caption: str, height: float, shapes: Sequence[str], legend: str = "") -> Html:
    picture = tag("svg", *shapes, viewBox=f"0 0 {WIDTH} {height}", role="img", aria_label=caption)
    return tag("figure", tag("figcaption", caption), picture, legend)


def _across(axis: Axis, bottom: float, name: str) -> Iterator[Html]:
    for x, text in axis.labelled():
        yield tag("line", x1=x, x2=x, y1=_TOP, y2=bottom, class_="grid")
        yield tag("text", text, x=x, y=bottom + 17, text_anchor="middle")
    yield tag("text", name, x=(axis.start + axis.end) / 2, y=bottom + 37, text_anchor="middle")


def _up(axis: Axis, name: str) -> Iterator[Html]:
    for y, text in axis.labelled():
        yield tag("line", x1=_LEFT, x2=WIDTH - _RIGHT, y1=y, y2=y, class_="grid")
        yield tag("text", text, x=_LEFT - 6, y=y + 4, text_anchor="end")
    yield tag("text", name, transform=f"translate(12 {(axis.start + axis.end) / 2}) rotate(-90)", text_anchor="middle")


def _marks(series: Series, x: Axis, y: Axis, lines: bool) -> Iterator[Html]:
    if lines:
        yield tag("polyline", points=" ".join(f"{x.at(a):.1f},{y.at(b):.1f}" for a, b in series.points))
    if not lines or len(series.points) <= _MOST_MARKS:
        for a, b in series.points:
            tip = tag("title", f"{title(series.method)}: {a:.3g}, {figure(b)}")
            yield tag("circle", tip, cx=x.at(a), cy=y.at(b), r=2.5 if lines else 4)


def plot(
    caption: str,
    names: tuple[str, str],
    series: Sequence[Series],
    colours: Sequence[str],
    extent: Sequence[tuple[float, float]],
    *,
    guide: tuple[float, float] | None = None,
    lines: bool = True,
) -> Html:
    """The axes take in `extent`. `guide` is the slope and intercept of a dashed line to compare with."""
    xs, ys = zip(*extent, strict=True)
    x = Axis.over(xs, _LEFT, WIDTH - _RIGHT, 1 if all(isinstance(value, int) for value in xs) else 0.001)
    y = Axis.over(ys, HEIGHT - _BOTTOM, _TOP)
    shapes = [*_across(x, HEIGHT - _BOTTOM, names[0]), *_up(y, names[1])]
    if guide:
        y1, y2 = (y.at(guide[0] * tick + guide[1]) for tick in (x.ticks[0], x.ticks[-1]))
        shapes.append(tag("line", x1=x.start, x2=x.end, y1=y1, y2=y2, class_="guide"))
    coloured = list(zip(series, colours, strict=True))
    shapes += [tag("g", *_marks(one, x, y, lines), class_=f"series {colour}") for one, colour in coloured[::-1]]
    keys = (tag("li", title(one.method), class_=colour) for one, colour in coloured)
    return framed(caption, HEIGHT, shapes, tag("ul", *keys, class_="legend"))


def intervals(caption: str, name: str, gaps: Sequence[tuple[str, Difference]]) -> Html:
    """A row for each method: its difference as a dot, on the line of its interval."""
    spans = [(method, gap["outcome"], [gap["low"] or 0, gap["mean"] or 0, gap["high"] or 0]) for method, gap in gaps]
    x = Axis.over([0, *(value for *_, span in spans for value in span)], _NAMES, WIDTH - _RIGHT - 4)
    bottom = _TOP + _ROW * len(gaps)
    shapes = [*_across(x, bottom, name), tag("line", x1=x.at(0), x2=x.at(0), y1=_TOP, y2=bottom, class_="guide")]
    for row, (method, outcome, span) in enumerate(spans):
        y, (low, mean, high) = _TOP + _ROW * (row + 0.5), map(x.at, span)
        tip = tag("title", f"{title(method)}: {figure(span[1], signed=True)}, {outcome}")
        marks = tag("line", x1=low, x2=high, y1=y, y2=y), tag("circle", cx=mean, cy=y, r=4)
        shapes.append(tag("text", title(method), x=_NAMES - 10, y=y + 4, text_anchor="end"))
        shapes.append(tag("g", tip, *marks, class_=f"series {outcome}"))
    return framed(caption, bottom + _BOTTOM, shapes)
