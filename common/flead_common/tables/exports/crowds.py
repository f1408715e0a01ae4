"""The results of the crowd platforms MTurk and Toloka, and the public sets ConvAbuse and LeWiDi."""

import json
from contextlib import suppress

from flead_common.errors import UserError
from flead_common.tables.exports.entry import Entry, Response, Tool, having, mappings, prefixed
from flead_common.tables.formats.rows import JsonRecord, cell_text, flatten
from flead_common.tables.mapping.names import name_key

_TURNS = ("prev_agent", "prev_user", "agent", "user")


def _is_mturk(record: JsonRecord) -> bool:
    return "workerid" in map(str.lower, record) and bool(prefixed(record, "answer."))


def _form(cell: str) -> dict[str, str]:
    """Crowd HTML Elements put the whole form into one cell, as JSON."""
    try:
        forms = json.loads(cell) if cell.strip() else []
    except ValueError:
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


def _mturk_entry(record: JsonRecord) -> Entry:
    """Input.* is what the worker saw, and Answer.* what they said."""
    cells = dict(flatten(record))
    own = {name.lower(): cell.strip() for name, cell in cells.items()}
    answers = {name: cell for name, cell in prefixed(cells, "answer.").items() if name.lower() != "taskanswers"}
    answers |= _form(own.get("answer.taskanswers", ""))
    is_rejected = own.get("assignmentstatus", "").lower() == "rejected" or own.get("reject")
    answer = Response(own.get("workerid"), _questions(answers), "rejected on MTurk" if is_rejected else "")
    return Entry(own.get("hitid"), prefixed(cells, "input."), [answer])


def _is_toloka(record: JsonRecord) -> bool:
    return bool(prefixed(record, "input:") and prefixed(record, "output:"))


def _toloka_entry(record: JsonRecord) -> Entry:
    """INPUT:* is what the worker saw, OUTPUT:* what they said, and GOLDEN:* a control task's answer."""
    assignment = {name_key(name): cell for name, cell in prefixed(record, "assignment:").items()}
    status = cell_text(assignment.get("status")).strip().lower()
    reason = f"{status} on Toloka" if status in ("rejected", "skipped", "expired") else ""
    answer = Response(assignment.get("worker_id"), prefixed(record, "output:"), reason)
    golds = list(prefixed(record, "golden:").values())
    return Entry(None, prefixed(record, "input:"), [answer], golds[0] if len(golds) == 1 else None)


def _conversation(record: JsonRecord) -> dict[str, object]:
    """The label is about the user's last turn, so that is the second text, and the three before it are the first."""
    turns = {turn: cell_text(record.get(turn)) for turn in _TURNS}
    return {"context": "\n".join(turns[turn] for turn in _TURNS[:-1]), "response": turns["user"], **turns}


def _convabuse_entry(record: JsonRecord) -> Entry:
    """As first published: one row for each annotation of a four-turn conversation, with one-hot labels."""
    chosen = [label for label, tick in prefixed(record, "is_abuse.").items() if cell_text(tick).strip() in ("1", "1.0")]
    others = {name: value for name, value in record.items() if name.startswith(("type.", "target.", "direction."))}
    fields = _conversation(record) | {name: record.get(name) for name in ("conv_id", "example_no", "bot")}
    answer = Response(record.get("annotator_id"), {"is_abuse": chosen, **others})
    return Entry(record.get("conv_id"), fields, [answer])


def _is_lewidi(record: JsonRecord) -> bool:
    return "annotators" in record and "text" in record and not {"annotations", "labels"}.isdisjoint(record)


def _split(value: object) -> list[object]:
    if isinstance(value, str):
        return [part.strip(" '\"") for part in value.strip().strip("[]").split(",")] if value.strip() else []
    return value if isinstance(value, list) else [] if value is None else [value]


def _lewidi_entry(record: JsonRecord) -> Entry:
    """In the files of 2023 and 2025, each item lists its annotators and, in step, their labels."""
    text, given = record.get("text"), record.get("annotations", record.get("labels"))
    if isinstance(given, dict):
        annotators, labels = list(given), list(given.values())
    else:
        annotators, labels = _split(record.get("annotators")), _split(given)
    if labels and len(annotators) != len(labels):
        raise UserError(f"it lists {len(annotators)} annotators but {len(labels)} annotations. Give one for each.")
    answers = [Response(who, {"annotations": label}) for who, label in zip(annotators, labels, strict=False)]
    with suppress(ValueError):
        if isinstance(text, str) and text.startswith("{") and (turns := json.loads(text)).keys() == set(_TURNS):
            # ConvAbuse's hard_label is on another scale: 1 is abusive there, and harmless in the annotations.
            return Entry(record.get("id"), _conversation(turns), answers)
    return Entry(
        record.get("id"), text if isinstance(text, dict) else {"text": text}, answers, record.get("hard_label")
    )


TOOLS = (
    Tool("MTurk", _is_mturk, _mturk_entry),
    Tool("Toloka", _is_toloka, _toloka_entry),
    Tool("ConvAbuse", having(*_TURNS, "conv_id", "annotator_id", "is_abuse.1"), _convabuse_entry, "is_abuse"),
    Tool("LeWiDi", _is_lewidi, _lewidi_entry),
)
