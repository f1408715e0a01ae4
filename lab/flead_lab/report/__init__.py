"""A comparison's report: one HTML page, with JSON, CSV and LaTeX beside it."""

import json
from pathlib import Path

from flead_common.files import write_file
from flead_common.tables.sheets import write_csv
from flead_lab.evaluation.results import Results
from flead_lab.evaluation.summary import Summary, summary
from flead_lab.report.page import page
from flead_lab.report.tables import CSV_HEADER, csv_rows, latex, terminal_lines
from flead_lab.review import FILE as MISTAKES
from flead_lab.review import stored_mistakes

__all__ = ["terminal_lines", "write_report"]


def write_report(results: Results, folder: Path | str, found: Summary | None = None) -> Path:
    """Write the report, and return the path of its page.

    Args:
        results: What `compare` returned.
        folder: Where to write. The report's own files are replaced, and nothing else.
        found: The `summary` of the results, if it has been computed already.
    """
    found, folder = found or summary(results), Path(folder)
    texts = {
        "results.json": json.dumps(found, indent=2, allow_nan=False) + "\n",
        "results.tex": latex(found),
        MISTAKES: stored_mistakes(results),
        "report.html": page(results, found),
    }
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(folder / "results.csv", CSV_HEADER, csv_rows(found))
    for name, text in texts.items():
        write_file(folder / name, text.encode("utf-8", "replace"))
    return folder / "report.html"
