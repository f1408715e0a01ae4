"""The audits' tables and plot, from their stored findings."""

from collections.abc import Iterator

from benchmarks import page

STUDIES = {
    "english-rounds-3": "SentiMP, default rounds, all 3",
    "brexit-rounds-6": "HS-Brexit, default rounds, all 6",
    "brexit-rounds-3": "HS-Brexit, default rounds, 3 of 6",
    "brexit-rounds-1": "HS-Brexit, default rounds, 1 of 6",
    "english-visit-3": "SentiMP, one visit, all 3",
    "english-visit-1": "SentiMP, one visit, 1 of 3",
    "brexit-visit-6": "HS-Brexit, one visit, all 6",
    "brexit-visit-3": "HS-Brexit, one visit, 3 of 6",
    "brexit-visit-1": "HS-Brexit, one visit, 1 of 6",
}
VIEWS = ("plain", "secure", "withdrawal", "new batch")


def _found(audit: dict, view: str, epsilon: float | None = None) -> dict | None:
    rows = (each for each in (*audit["findings"], *audit["differences"]) if not each.get("repeated_round"))
    return next((e for e in rows if (e.get("event") or e["privacy"], e["label_epsilon"]) == (view, epsilon)), None)


def _points(found: dict, key: str) -> float:
    return 100 * (found["recovered"][key] - found["final_model"][key])


def _gain(found: dict | None) -> str:
    return f"+{_points(found, 'labels'):.0f} / +{_points(found, 'dissenting'):.0f}" if found else ""


def _quality(found: dict) -> str:
    return f"{found['macro_f1']:.3f} / {found['cross_entropy']:.3f}"


def _studies(figures: dict) -> Iterator[list[str]]:
    for name, title in STUDIES.items():
        guess = _found(audit := figures[name], "plain")["final_model"]
        counts = f"{audit['labels']:,} / {audit['dissenting']}"
        shares = f"{guess['labels']:.0%} / {guess['dissenting']:.0%}"
        yield [title, counts, shares, *(_gain(_found(audit, view)) for view in VIEWS)]


def _searches(figures: dict) -> Iterator[list[str]]:
    for name in (name for name in STUDIES if figures[name].get("searches")):
        cells = ("{final_model:.0%}, {secure:.0%}, {plain:.0%}".format(**each) for each in figures[name]["searches"])
        left = _found(figures[name], "withdrawal")
        yield [STUDIES[name], *cells, f"{_gain(left)}, {_gain(left | {'recovered': left['control']})}" if left else ""]


def _label_noise(figures: dict) -> Iterator[list[str]]:
    for name in (name for name in STUDIES if _found(figures[name], "plain", 4.0)):
        for place, epsilon in enumerate((4.0, 2.0)):
            plain, secure, left = (_found(figures[name], view, epsilon) for view in VIEWS[:3])
            without = "" if place else _quality(_found(figures[name], "plain"))
            gains = map(_gain, (plain, secure, left))
            yield ["" if place else STUDIES[name], f"{epsilon:g}", *gains, _quality(plain), without]


def _plot(figures: dict) -> None:
    marks = (
        ("The final model", "plain", "final_model", page.GREY, "|"),
        ("A secure sum", "secure", "recovered", page.BLUE, "o"),
        ("Two sums, around a withdrawal", "withdrawal", "recovered", page.GREEN, "^"),
        ("Plain updates", "plain", "recovered", page.ORANGE, "s"),
    )
    with page.plot("audit", 1, 1, 3.8) as ((panel,),):
        for title, view, key, colour, marker in marks:
            found = {at: each for at, name in enumerate(STUDIES) if (each := _found(figures[name], view))}
            shares = [100 * each[key]["dissenting"] for each in found.values()]
            panel.plot(shares, list(found), marker, color=colour, label=title, markersize=14 if marker == "|" else 6)
        panel.set_yticks(range(len(STUDIES)), STUDIES.values())
        panel.set(xlim=(0, 100), ylim=(len(STUDIES) - 0.5, -0.5), xlabel="Dissenting labels that are guessed right, %")
        panel.figure.legend(loc="outside upper center", ncols=len(marks), frameon=False)


def publish(figures: dict) -> None:
    header = ["Study, and annotators an item", "Labels", "The final model", "`plain`", "`secure`"]
    page.fill("audits", page.table([*header, "A withdrawal", "A new batch"], _studies(figures)))
    header = ["Study", '"Unsure" items', "The rarest label's items", "Label counts", "A withdrawal, and its control"]
    page.fill("searches", page.table(header, _searches(figures)))
    header = ["Study", "ε", "`plain`", "`secure`", "A withdrawal", "Macro-F1 / cross-entropy", "With no noise"]
    page.fill("label noise", page.table(header, _label_noise(figures)))
    _plot(figures)
