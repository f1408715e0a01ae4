"""CPU seconds and peak memory of the lab's commands that run no model.

    python -m benchmarks.lab_commands

Each runs once as a new process, so imports count. Texts are 8 to 32 random words with Zipf's frequencies. An item has
five votes, from a crowd with one annotator for every hundred items. A quarter of the items are mistakes to review, and
three raters rate them all. Linux only.
"""

import csv
import json
import random
import string
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from itertools import accumulate
from pathlib import Path

from benchmarks.commands import measured
from flead_common.tables.sheets import write_csv
from flead_lab.review import FILE, RATINGS, VERSION, Mistake

LABELS = ("negative", "neutral", "positive")
METHODS = ("flead", "majority")
SIZES = (10_000, 100_000)
COMMANDS = (
    "stats votes.csv",
    "score predictions.csv votes.csv",
    "split votes.csv parts",
    "review sheet . --out sheet.xlsx",
    "review score . rater-1.csv rater-2.csv rater-3.csv",
)


def items(size: int) -> Iterator[tuple[str, list[float]]]:
    """The same `size` texts on every call, each with the distribution of its votes."""
    draw = random.Random(size)
    words = ["".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9))) for _ in range(20_000)]
    zipf = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for _ in range(size):
        weights = [draw.gammavariate(0.5, 1) + 0.01 for _ in LABELS]
        text = " ".join(draw.choices(words, cum_weights=zipf, k=draw.randint(8, 32)))
        yield text, [round(weight / sum(weights), 6) for weight in weights]


def write_inputs(folder: Path, size: int) -> None:
    draw = random.Random(0)
    with (
        (folder / "votes.csv").open("w", newline="") as votes,
        (folder / "predictions.csv").open("w", newline="") as said,
    ):
        by_vote, by_item, mistakes = csv.writer(votes), csv.writer(said), []
        by_vote.writerow(["id", "text", "annotator", "label"])
        by_item.writerow(["id", "text", "label", *(f"p_{label}" for label in LABELS)])
        for number, (text, chances) in enumerate(items(size)):
            people = draw.sample(range(size // 100), 5)
            by_vote.writerows([number, text, f"worker{who}", *draw.choices(LABELS, chances)] for who in people)
            by_item.writerow([number, text, LABELS[chances.index(max(chances))], *chances])
            if number % 4 == 0:
                predicted = {method: draw.choice(LABELS[1:]) for method in METHODS}
                mistakes.append(Mistake(str(number), [text], LABELS[0], predicted))
    stored = {"version": VERSION, "methods": METHODS, "mistakes": list(map(asdict, mistakes))}
    (folder / FILE).write_text(json.dumps(stored))
    rows = dict.fromkeys(mistake.row_id(label) for mistake in mistakes for label in mistake.predicted.values())
    for rater in (1, 2, 3):
        write_csv(folder / f"rater-{rater}.csv", ["id", "rating"], ([row, draw.choice(RATINGS)] for row in rows))


if __name__ == "__main__":
    for count in SIZES:
        with tempfile.TemporaryDirectory(prefix="flead-") as scratch:
            write_inputs(Path(scratch), count)
            print(f"\n| {count:,} items | Command |\n|---|---|")
            for command in COMMANDS:
                print(f"| `{command}` | {measured(Path(scratch), '-m', 'flead', *command.split())} |", flush=True)
