"""An item that one annotator labelled twice: the last label counts."""

from dataclasses import dataclass, field

from flead_common.items.annotations import Example, Texts, item_key
from flead_common.tables.phrases import counted
from flead_common.tables.table import Request


@dataclass
class LastLabels:
    """One annotator's examples. Items with the same text are one, since a model cannot tell them apart."""

    by_item: dict[bytes, Example] = field(default_factory=dict)
    repeats: int = 0
    changed: int = 0

    def add(self, texts: Texts, label: str) -> None:
        key = item_key(texts)
        if (earlier := self.by_item.get(key)) is not None:
            self.repeats += 1
            self.changed += earlier.label != label
        self.by_item[key] = Example(texts, label)


def warn_of_changes(request: Request, changed: int, *, is_named: bool) -> None:
    account = request.account
    if not changed or request.options.keep_last:
        return
    order = " Files and tabs are read in order, and a folder by name." if account.parts else ""
    whose = "" if is_named else " If the labels are by several people, add a column called 'annotator'."
    account.warn(
        f"An item was labelled again, and differently, {counted(changed, 'time')}. The last label counts.{order}{whose}"
    )


def are_copies(shared: int, one: int, other: int) -> bool:
    """Whether two tabs hold mostly the same items, as those of two people do, and two batches do not."""
    return 2 * shared > max(one, other)
