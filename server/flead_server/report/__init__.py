"""A study's report: one HTML page that needs no other file, and its JSON."""

import json
from dataclasses import asdict
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from flead_common.errors import UserError
from flead_common.files import write_file
from flead_server.report.facts import read_report
from flead_server.storage.folder import StudyFolder

_MARKS = '"format": "flead-report"', '<meta name="generator" content="flead report">'


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        extensions=["jinja2.ext.do"],
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"figure": "{:.3f}".format, "percent": "{:.0%}".format, "thousands": "{:,}".format}
    return templates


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
    report, templates = read_report(folder), _templates()
    methods, references = None, []
    if report.people.in_model:
        paragraph, _, cited = templates.get_template("methods.md").render(vars(report)).rpartition("\n---\n")
        methods, references = " ".join(paragraph.split()), cited.splitlines()
    prose = {"methods": methods, "references": references}
    html = templates.get_template("report.html").render(vars(report) | prose)
    content = {"format": "flead-report", "version": 1, **asdict(report), **prose}
    out.mkdir(parents=True, exist_ok=True)
    write_file(data, json.dumps(content, indent=2).encode() + b"\n")
    write_file(page, html.strip().encode(errors="replace"))
    return page
