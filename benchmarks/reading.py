"""Time and peak memory of reading one annotator's labels, by format and number of rows.

    python benchmarks/reading.py [--rows 250000 1000000] [--formats csv xlsx]

Each reading runs in a fresh process, so its peak memory is its own and includes the interpreter.
"""

import argparse
import csv
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from flead_common.study.labels import LabelRules
from flead_common.tables import ReadOptions, read_labels

LABELS = ("negative", "neutral", "positive")
HEADER = ("id", "text", "label")
Rows = Iterator[tuple[int, str, str]]


def make_rows(count: int) -> Rows:
    """Distinct texts of about 100 characters. One in ten has a comma, a quotation, an accent and an emoji."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(2, 9))) for _ in range(5000)]
    for number in range(count):
        extra = ', "café" 🙂' if number % 10 == 0 else ""
        yield number, f"{' '.join(chance.choices(words, k=14))}{extra} {number}", chance.choice(LABELS)


def write_csv(path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(HEADER)
        csv.writer(file).writerows(rows)


def _objects(rows: Rows) -> Iterator[str]:
    return (json.dumps(dict(zip(HEADER, row, strict=True)), ensure_ascii=False) for row in rows)


def write_jsonl(path: Path, rows: Rows) -> None:
    path.write_text("\n".join(_objects(rows)), encoding="utf-8")


def write_json(path: Path, rows: Rows) -> None:
    path.write_text("[" + ",\n".join(_objects(rows)) + "]", encoding="utf-8")


def write_parquet(path: Path, rows: Rows) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table(dict(zip(HEADER, zip(*rows, strict=True), strict=True))), path)


def write_xlsx(path: Path, rows: Rows) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        for number, text, label in rows:
            sheet.write_number(number + 1, 0, number)
            sheet.write_string(number + 1, 1, text)
            sheet.write_string(number + 1, 2, label)


WRITERS = {"csv": write_csv, "jsonl": write_jsonl, "json": write_json, "parquet": write_parquet, "xlsx": write_xlsx}


def write(kind: str, path: Path, count: int) -> None:
    WRITERS[kind](path, make_rows(count))


def peak_bytes() -> int:
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(path: Path) -> tuple[int, float, float, int]:
    start, start_cpu = time.perf_counter(), time.process_time()
    reading = read_labels(path, LabelRules(LABELS), ReadOptions())
    return len(reading.examples), time.perf_counter() - start, time.process_time() - start_cpu, peak_bytes()


def in_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description="Time and peak memory of reading a label file.")
    parser.add_argument("--rows", type=int, nargs="+", default=[250_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    args = parser.parse_args()
    print("| Format | Rows read | File, MB | Seconds | CPU seconds | Peak memory, MB |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for kind in args.formats:
            for count in args.rows:
                path = Path(folder, f"labels.{kind}")
                in_fresh_process(write, kind, path, count)
                read, seconds, cpu, peak = in_fresh_process(measure, path)
                size = path.stat().st_size
                print(f"| {kind} | {read:,} | {size / 1e6:.0f} | {seconds:.1f} | {cpu:.1f} | {peak / 1e6:.0f} |")


if __name__ == "__main__":
    main()
