"""The tables and plots of docs/benchmarks.md, which the benchmarks write from their stored figures."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#767676"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def fill(name: str, text: str) -> None:
    """Replace what stands between the page's two marks for this name."""
    marked = re.compile(rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    before = PAGE.read_text(encoding="utf-8")
    after, count = marked.subn(lambda found: f"{found[1]}\n{text}\n\n{found[2]}", before)
    if count != 1:
        raise SystemExit(f"{PAGE} needs one pair of the lines <!-- {name} --> and <!-- /{name} -->.")
    PAGE.write_text(after, encoding="utf-8")


@contextmanager
def plot(name: str, rows: int, columns: int, height: float, **options) -> Iterator:
    """Its panels. The same figures give the same file."""
    import matplotlib
    from matplotlib.figure import Figure

    style = {"svg.hashsalt": name, "svg.fonttype": "none", "font.size": 9, "axes.titlesize": 10}
    with matplotlib.rc_context(style | {"axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure((8, height), layout="constrained")
        yield figure.subplots(rows, columns, squeeze=False, **options)
        figure.savefig(PAGE.parent / "images" / f"{name}.svg", metadata={"Date": None, "Creator": None})
