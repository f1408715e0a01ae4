"""Amazon Mechanical Turk's batch results: Input.* is what the worker saw, and Answer.* what they said."""

import json

from flead_common.errors import UserError
from flead_common.tables.exports.entry import Entry, Response, Tool, mappings, prefixed
from flead_common.tables.formats.records import JsonRecord, flatten


def _recognises(record: JsonRecord) -> bool:
    return "workerid" in map(str.lower, record) and bool(prefixed(record, "answer."))


def _form(cell: str) -> dict[str, str]:
    """Crowd HTML Elements put the whole form into one cell, as JSON."""
    try:
        forms = json.loads(cell) if cell.strip() else []
    except (ValueError, RecursionError):
        raise UserError("Answer.taskAnswers is not valid JSON. Download the batch's results again.") from None
    return {name: value for form in mappings(forms) or mappings([forms]) for name, value in flatten(form)}


def _questions(answers: dict[str, str]) -> dict[str, object]:
    """A classifier writes category.label, and a radio group one true or false for each of its buttons."""
    questions: dict[str, object] = {}
    chosen: dict[str, list[str]] = {}
    for name, cell in answers.items():
        question, _, option = name.partition(".")
        if option and option != "label" and cell.lower() in ("true", "false"):
            # A button with no value of its own is written as name.on.
            question, option = ("choice", question) if option == "on" else (question, option)
            chosen.setdefault(question, []).extend([option] if cell.lower() == "true" else [])
        else:
            questions[name.removesuffix(".label")] = cell
    return questions | chosen


def _entry(record: JsonRecord) -> Entry:
    cells = dict(flatten(record))
    own = {name.lower(): cell.strip() for name, cell in cells.items()}
    answers = {name: cell for name, cell in prefixed(cells, "answer.").items() if name.lower() != "taskanswers"}
    answers |= _form(own.get("answer.taskanswers", ""))
    is_rejected = own.get("assignmentstatus", "").lower() == "rejected" or own.get("reject")
    answer = Response(own.get("workerid"), _questions(answers), "rejected on MTurk" if is_rejected else "")
    return Entry(own.get("hitid"), prefixed(cells, "input."), [answer])


EXPORT = Tool("MTurk", _recognises, _entry)
