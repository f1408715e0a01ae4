"""ConvAbuse as first published: one row for each annotation of a four-turn conversation, with one-hot labels."""

from flead_common.tables.exports.entry import Entry, Response, Tool, having, prefixed
from flead_common.tables.formats.records import JsonRecord, cell_text

TURNS = ("prev_agent", "prev_user", "agent", "user")


def conversation(record: JsonRecord) -> dict[str, object]:
    """The label is about the user's last turn, so that is the second text, and the three before it are the first."""
    turns = {turn: cell_text(record.get(turn)) for turn in TURNS}
    return {"context": "\n".join(turns[turn] for turn in TURNS[:-1]), "response": turns["user"], **turns}


def _entry(record: JsonRecord) -> Entry:
    chosen = [label for label, tick in prefixed(record, "is_abuse.").items() if cell_text(tick).strip() in ("1", "1.0")]
    others = {name: value for name, value in record.items() if name.startswith(("type.", "target.", "direction."))}
    fields = conversation(record) | {name: record.get(name) for name in ("conv_id", "example_no", "bot")}
    answer = Response(record.get("annotator_id"), {"is_abuse": chosen, **others})
    return Entry(record.get("conv_id"), fields, [answer])


EXPORT = Tool("ConvAbuse", having(*TURNS, "conv_id", "annotator_id", "is_abuse.1"), _entry, "is_abuse")
