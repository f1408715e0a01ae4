"""Items of the preference task: two texts, of which an annotator prefers one."""

from collections.abc import Iterator

from flead_common.errors import UserError
from flead_common.items.annotations import Choice, item_key
from flead_common.study.labels import LabelRules, label_key
from flead_common.tables.ambiguity import Offer, Question, ambiguous, column_flags
from flead_common.tables.cells import clean_text
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import ItemLayout, first_named, item_columns, text_columns
from flead_common.tables.options import ReadOptions
from flead_common.tables.phrases import listed, quoted
from flead_common.tables.table import ReadContext, Row, Table
from flead_common.tables.vocabulary import is_number

LABELS = ("first", "second")
_SPELLINGS = (LABELS, ("a", "b"), ("left", "right"))
_TIES = ("tie", "equal", "same", "both", "neither")


def rules(study: LabelRules | None, options: ReadOptions) -> LabelRules:
    """The `study`'s rules with the usual aliases, such as a, left and 1, and ties as discard marks, where unused."""
    study = study or LabelRules(LABELS)
    taken = {*study.meanings(), *(label_key(alias) for alias, _ in options.aliases)}
    # Whoever says what 0 means counts in another way, in which 1 need not be the first.
    numbers = [] if any(map(is_number, taken - set(map(label_key, study.discard)))) else [("1", "2")]
    usual = {word: label for pair in (*_SPELLINGS, *numbers) for word, label in zip(pair, study.labels, strict=False)}
    aliases = {word: label for word, label in usual.items() if word not in taken}
    ties = [word for word in _TIES if word not in taken]
    return LabelRules(study.labels, {**aliases, **study.aliases}, (*study.discard, *ties))


def _paired_names(table: Table, free: list[int]) -> Iterator[tuple[str, str]]:
    """Names that differ only in their side, as joke_a and joke_b do, or left_text and right_text."""
    # Beside the texts may stand their ids, their scores, or the names of the models that wrote them.
    keys = [
        key for at in free if not names.is_label_name(key := table.keys[at]) and not names.METADATA_OR_GOLD.search(key)
    ]
    keys = [key for key in keys if not key.startswith(("votes_", "counts_", "p_", "prob_", "score_"))]
    for one, other in names.SIDES:
        yield from ((key, key.removesuffix(one) + other) for key in keys if key.endswith(one))
        yield from ((key, other + key.removeprefix(one)) for key in keys if key.startswith(f"{one}_"))


def _find(table: Table, free: list[int], context: ReadContext) -> list[int]:
    pairs = []
    for pair in (*names.RANKED, *_paired_names(table, free)):
        found = [column for name in pair if (column := first_named(table, free, [name])) is not None]
        if len(found) == 2 and not all(map(context.vocabulary.knows, table.values(found[0]) or [""])):
            pairs.append(found)
    if len(pairs) > 1:
        offers = [
            Offer(f"they are {listed(table.names(own))}", column_flags(table, "--text-column", own)) for own in pairs
        ]
        raise ambiguous(table, Question("several pairs of columns could be the two texts.", offers))
    if pairs and (prompt := first_named(table, free, names.PROMPT)) is not None:
        context.report.warn(f"{quoted(table.name(prompt))} is not read. To have it count, put it before both texts.")
    return pairs[0] if pairs else text_columns(table, free, context)


def _labelled_by_order(table: Table, winner: int, loser: int, context: ReadContext) -> Table:
    """Label rows such as chosen,rejected. Each pair gets one fixed order, so that people who differ share an item."""
    width, labels = len(table.header), context.vocabulary.labels

    def rows() -> Iterator[Row]:
        for number, given in table.rows():
            cells = given[:width]
            is_swapped = item_key((clean_text(cells[winner]),)) > item_key((clean_text(cells[loser]),))
            if is_swapped:
                cells[winner], cells[loser] = cells[loser], cells[winner]
            yield number, [*cells, labels[is_swapped]]

    return Table([*table.header, "label"], rows)


def layout(table: Table, context: ReadContext) -> ItemLayout:
    """Find the columns of the two texts in a `table`."""
    columns = item_columns(table, context, _find)
    if not columns.texts or (len(columns.texts) == 1 and not context.needs_labels):
        return ItemLayout(table, columns)
    if len(columns.texts) != 2:
        raise UserError(
            "a preference is between two texts. Call their columns 'first' and 'second', or give --text-column twice."
        )
    first, second = columns.texts
    keys = (table.keys[first], table.keys[second])
    others = [table.keys[column] for column in columns.unread(table)]
    if keys in names.RANKED and not table.export and names.LABEL.isdisjoint(others):
        table = _labelled_by_order(table, first, second, context)

    def choice(cells: list[str]) -> Choice:
        item = Choice(clean_text(cells[first]), clean_text(cells[second]))
        if not all(item):
            raise UserError("one of its two texts is blank. Fill it in, or delete the row.")
        return item

    return ItemLayout(table, columns, choice)
