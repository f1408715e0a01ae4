import json
from pathlib import Path

import pytest

from flead_common.errors import UserError
from flead_common.items.annotations import Choice, Picture, Span, Word
from flead_common.study.labels import LabelRules
from flead_common.texts import calls
from flead_common.texts.assignment import AssignedItem, Assignment, key_of, unsure_mark

IMAGES = Path("images")
ITEMS = {
    "text_classification": ("שלום \ud83d", "a pair"),
    "span_classification": Span("a ", "b", " c"),
    "token_tagging": Word("a b", "2"),
    "preference": Choice("a", "b"),
    "images": Picture(str(IMAGES / f"{'a' * 64}.png"), "a" * 64),
}


@pytest.mark.parametrize(("task", "texts"), ITEMS.items())
def test_a_share_reads_back_as_it_was(task, texts):
    item = AssignedItem(key_of(texts), texts, True, "7", (("warning", "slurs"),))
    share = Assignment(3, "# Guidelines", (item,), (AssignedItem(key_of(texts), texts, is_former=True),), most_blanks=2)
    back = Assignment.from_bytes(share.to_bytes(), task, IMAGES)
    assert back == share and type(back.items[0].texts) is type(texts)


@pytest.mark.parametrize(
    "change",
    [{"version": 2}, {"edition": "1"}, {"items": [1]}, {"items": [[["../../kit"], False, None, []]]}, {"items": None}],
)
def test_a_damaged_share_is_refused(change):
    content = json.loads(Assignment(1, "", ()).to_bytes()) | change
    with pytest.raises(ValueError):
        Assignment.from_bytes(json.dumps(content).encode(), "images", IMAGES)


@pytest.mark.parametrize("data", [b"", b"[]", b'{"version": 2}', b'{"version": 1, "labelled": "many"}'])
def test_a_call_that_cannot_be_read_names_the_remedy(data):
    with pytest.raises(UserError, match="same version"):
        calls.decode(calls.ProgressReport, data)


def test_the_mark_for_unsure_is_never_a_label():
    assert unsure_mark(LabelRules(("yes", "no"), discard=("Unsure",))) == "unsure"
    assert unsure_mark(LabelRules(("yes", "Unsure"))) == "?"
