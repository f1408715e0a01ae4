"""Attention checks: items with a known answer, which are mixed into a link's items and never trained on."""

import random
from collections.abc import Sequence
from pathlib import Path

from flead_common.errors import UserError
from flead_common.items.annotations import Example, shown
from flead_common.seeds import derive_seed
from flead_common.tables import Item
from flead_common.tables.phrases import quoted
from flead_common.texts.assignment import as_parts, from_parts, key_of
from flead_server.storage import stored
from flead_server.texts.files import TextFiles, all_items

FEWEST_CHECKS = 2
ITEMS_A_CHECK = 10


def write_checks(files: TextFiles, task: str, checks: Sequence[Example]) -> None:
    """Replace the study's checks with these items, each with its right answer."""
    if len(checks) < FEWEST_CHECKS:
        raise UserError(f"Attention checks need {FEWEST_CHECKS} labelled texts or more. Add some to the file.")
    keys = {key_of(each.texts) for each in checks}
    if both := next((item for item in all_items(files) if key_of(item.texts) in keys), None):
        raise UserError(
            f"{quoted(shown(both.texts)[0])} is one of the study's texts, and a check is never trained on. Take it "
            "out of the checks."
        )
    with files.locked():
        stored.store(files.checks, {"task": task, "checks": [[as_parts(each.texts), each.label] for each in checks]})


def read_checks(files: TextFiles) -> list[tuple[Item, str]]:
    def read(path: Path) -> list[tuple[Item, str]]:
        return stored.load(
            path,
            lambda raw: [
                (Item(None, from_parts(parts, raw["task"], files.images)), own) for parts, own in raw["checks"]
            ],
        )

    return stored.cached(files.checks, read) if files.checks.exists() else []


def checks_for(files: TextFiles, name: str, items: int) -> list[tuple[int, Item, str]]:
    """The checks of someone who has so many `items`: one for every ten, each with its place and its answer.

    A longer assignment has the same checks, and more.
    """
    checks, draw = read_checks(files), random.Random(derive_seed("checks", name))
    chosen = draw.sample(checks, len(checks))[: max(FEWEST_CHECKS, items // ITEMS_A_CHECK)] if items else []
    return [(int(draw.random() * (items + 1)), item, answer) for item, answer in chosen]
