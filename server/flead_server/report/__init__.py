"""A study's report: one HTML page that needs no other file, and its JSON."""

import json
from pathlib import Path

from flead_common.errors import UserError
from flead_common.files import write_file
from flead_common.page.items import as_html
from flead_server.documents import render
from flead_server.report.facts import read_report
from flead_server.storage.folder import StudyFolder

_MARKS = '"format": "flead-report"', '<meta name="generator" content="flead report">'


def write_report(folder: StudyFolder, out: Path) -> Path:
    """Write report.html and report.json into the folder `out`, and return the page's path.

    An earlier report is replaced, and no other file.
    """
    data, page = out / "report.json", out / "report.html"
    if out.exists() and not out.is_dir():
        raise UserError(f"--out: {out} is a file. Name a folder for the report.")
    for path, mark in zip((data, page), _MARKS, strict=True):
        if path.exists() and mark.encode() not in path.read_bytes():
            raise UserError(f"--out: {path} exists, and is not a study's report. Name another folder.")
    report = read_report(folder)
    prose = render("report/methods.md", report) if report["people"]["in_model"] else ""
    paragraph, _, references = prose.rpartition("\n---\n")
    report |= {"methods": " ".join(paragraph.split()) or None, "references": references.splitlines()}
    html = render("report/report.html", {**report, "as_html": as_html})
    out.mkdir(parents=True, exist_ok=True)
    write_file(data, json.dumps(report, indent=2, default=vars).encode() + b"\n")
    write_file(page, html.strip().encode(errors="replace"))
    return page
