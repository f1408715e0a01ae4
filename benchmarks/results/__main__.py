"""Run comparisons, or resume them, and write docs/results.md from the stored figures of all of them."""

import argparse
import json
from pathlib import Path

from filelock import FileLock

from benchmarks.public_sets import RUNS
from benchmarks.results.experiments import EXPERIMENTS
from benchmarks.results.page import page
from benchmarks.usage import machine
from flead_lab.report import write_report
from flead_lab.summary import summary

FIGURES = Path(__file__).with_name("figures.json")
PAGE = Path(__file__).resolve().parents[2] / "docs" / "results.md"
_KEPT = ("methods", "against_vote", "against_soft", "shared_mistakes", "test_items", "folds", "settings", "data")
_METRICS = {"accuracy", "macro_f1", "weighted_f1", "cross_entropy", "dist_ce", "wasserstein", "ece", "any_annotator"}


def _figures(name: str) -> dict[str, object]:
    results = EXPERIMENTS[name].run()
    found = summary(results)
    print(f"{name}: {found['verdict']} The report is {write_report(results, RUNS.parent / 'reports' / name, found)}.")
    kept = {key: found[key] for key in _KEPT}
    for key in ("methods", "against_vote", "against_soft"):
        kept[key] = {method: {m: v for m, v in of.items() if m in _METRICS} for method, of in kept[key].items()}
    first = [run for run in results.runs if run.fold == 0 and not run.annotators]
    kept["first_fold"] = summary(type(results)(name=name, corpus=results.corpus, runs=first))["methods"][
        first[0].method
    ]
    return json.loads(json.dumps({**kept, "machine": machine()}), parse_float=lambda text: round(float(text), 4))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.results", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(EXPERIMENTS)} (default: all)")
    parser.add_argument("--page-only", action="store_true", help="run nothing")
    args = parser.parse_args()
    if unknown := set(args.names) - set(EXPERIMENTS):
        parser.error(f"there is no comparison {min(unknown)!r}.")
    for name in () if args.page_only else args.names or EXPERIMENTS:
        figures = _figures(name)
        # Several of these may run side by side, one on each core.
        with FileLock(RUNS / "figures.lock"):
            stored = (json.loads(FIGURES.read_text()) if FIGURES.exists() else {}) | {name: figures}
            lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(stored.items()))
            FIGURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    PAGE.write_text(page(json.loads(FIGURES.read_text())), encoding="utf-8")


if __name__ == "__main__":
    main()
