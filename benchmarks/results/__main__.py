"""Run comparisons, or resume them, and update docs/benchmarks.md from the stored figures of all of them."""

import argparse
import json
from pathlib import Path

from benchmarks.public_sets import RUNS, store
from benchmarks.results.experiments import EXPERIMENTS
from benchmarks.results.publishing import publish
from benchmarks.usage import machine
from flead_lab.evaluation.summary import summary
from flead_lab.report import write_report

FIGURES = Path(__file__).with_name("figures.json")
_KEPT = ("methods", "against_vote", "against_soft", "shared_mistakes", "test_items", "folds", "settings", "data")
_METRICS = {"accuracy", "macro_f1", "weighted_f1", "cross_entropy", "dist_ce", "wasserstein", "ece", "any_annotator"}


def _figures(name: str) -> dict[str, object]:
    results = EXPERIMENTS[name].run()
    found = summary(results)
    print(f"{name}: {found['verdict']} The report is {write_report(results, RUNS.parent / 'reports' / name, found)}.")
    kept = {key: found[key] for key in _KEPT}
    for key in ("methods", "against_vote", "against_soft"):
        kept[key] = {method: {m: v for m, v in of.items() if m in _METRICS} for method, of in kept[key].items()}
    return {**kept, "machine": machine()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.results", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(EXPERIMENTS)} (default: all)")
    parser.add_argument("--page-only", action="store_true", help="run nothing")
    args = parser.parse_args()
    if unknown := set(args.names) - set(EXPERIMENTS):
        parser.error(f"there is no comparison {min(unknown)!r}.")
    for name in () if args.page_only else args.names or EXPERIMENTS:
        store(FIGURES, name, _figures(name))
    publish(json.loads(FIGURES.read_text()))


if __name__ == "__main__":
    main()
