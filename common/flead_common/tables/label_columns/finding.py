"""Which columns hold labels: one, one for each annotator, or a one-hot group."""

from flead_common.errors import UserError
from flead_common.study.labels import label_key
from flead_common.tables import names
from flead_common.tables.columns import ItemColumns, flagged, with_name
from flead_common.tables.label_columns import one_hot
from flead_common.tables.label_columns.origins import (
    LabelOrigin,
    holds_labels,
    of_columns,
    of_group,
    only_group,
    rows_by_item,
)
from flead_common.tables.label_columns.sets import asked_in_turn, with_empty_sets
from flead_common.tables.names import name_key
from flead_common.tables.phrases import listed, quoted
from flead_common.tables.table import ExportColumns, Request, Table
from flead_common.tables.vocabulary import is_number


def label_sources(table: Table, item: ItemColumns, request: Request) -> list[LabelOrigin]:
    """More than one means a wide file. None means that the file has nowhere to put a label yet."""
    free = [column for column in range(len(table.header)) if column not in item.used]
    if request.options.are_sets and (of_sets := asked_in_turn(table, item, free, request)):
        sources = of_sets
    elif request.options.label_columns:
        sources = _flagged(table, free, request)
    elif table.export:
        sources = _export_group(table, table.export, request) or of_columns(
            table, _question(table, table.export, item, request)
        )
    else:
        sources = _found(table, item, free, request) or _gold_alone(table, item, request)
    if request.options.are_sets:
        sources = [with_empty_sets(table, source, request) for source in sources]
    _refuse_text_as_label(table, item, sources, request)
    request.account.columns["label"] = table.names(list({at: None for source in sources for at in source.columns}))
    return sources


def _export_group(table: Table, export: ExportColumns, request: Request) -> list[LabelOrigin]:
    """Under multi_label, a tool may ask about each label in a question of its own."""
    groups = one_hot.groups(table, export.questions, request) if request.options.are_sets else {}
    return only_group(table, groups, request)


def _gold_alone(table: Table, item: ItemColumns, request: Request) -> list[LabelOrigin]:
    """With no other labels beside it, a column such as final_label is all that its maker has to say."""
    if item.gold is None or request.options.gold_column is not None:
        return []
    name = quoted(table.name(item.gold))
    request.account.warn(f"No other column holds labels, so {name} is read as one annotator's.")
    return of_columns(table, [item.gold])


def _refuse_text_as_label(table: Table, item: ItemColumns, sources: list[LabelOrigin], request: Request) -> None:
    if not request.options.are_texts and table.export is None:
        return
    for text, label in ((text, at) for text in item.texts for source in sources for at in source.columns):
        is_copy = table.name(text) == table.name(label) and all(row[text] == row[label] for row in table.sample)
        if text == label or (table.export and is_copy):
            remedy = "Name another column with --text-column or --label-column."
            if request.account.export == "Label Studio" and len(table.fields) == 1:
                remedy = "Label Studio has written the labels over the texts. Export the project as JSON, not JSON-MIN."
            raise UserError(f"{quoted(table.name(text))} cannot be both the text and the label. {remedy}")


def _asks(table: Table, item: ItemColumns, column: int, request: Request) -> bool:
    """Whether a column such as 'emotion' is the question, which each text has a row for, and not the answer."""
    key = name_key(table.header[column])
    if table.name(column) in request.account.columns.get("where", ()):
        return True
    if key not in names.SECOND_TEXT or all(map(request.vocabulary.knows, table.values(column))):
        return False
    rows = rows_by_item(table, item, column)
    crossed = sum(len(values) > 1 and len(set(values)) == len(values) for values in rows)
    return crossed > 1 and crossed >= 0.9 * len(rows)


def columns_with_labels(table: Table, columns: list[int], request: Request) -> list[int]:
    return [column for column in _people(table, columns) if holds_labels(table, column, request)]


def _flagged(table: Table, free: list[int], request: Request) -> list[LabelOrigin]:
    wanted = list(dict.fromkeys(request.options.label_columns))
    if table.export and not table.export.questions:
        return []
    if table.export and (main := table.export.main_question) is not None:
        # The file gives this question as one-hot columns, which the table has already joined.
        wanted = [table.name(main) if name.startswith(f"{table.name(main)}.") else name for name in wanted]
    are_sets = request.options.are_sets
    groups = one_hot.groups(table, table.export.questions * are_sets if table.export else free, request)
    prefixes = [name.casefold().rstrip("._*") for name in wanted]
    if all(prefix in groups and prefix not in map(str.casefold, table.header) for prefix in prefixes):
        return [of_group(table, prefix, groups[prefix], request) for prefix in prefixes]
    columns = [
        flagged(table, "--label-column", name, table.export.questions if table.export else ()) for name in wanted
    ]
    for prefix, group in groups.items():
        if group.keys() == set(columns) and request.vocabulary.is_fixed:
            return [of_group(table, prefix, group, request)]
        if are_sets and len(columns) > 1 and group.keys() >= set(columns):
            return [of_group(table, prefix, {at: group[at] for at in columns}, request)]
    return of_columns(table, list(dict.fromkeys(columns)))


def label_like(table: Table, column: int, request: Request) -> bool:
    """Whether a column gives away what somebody, or a model, thought of the item."""
    key = name_key(table.header[column])
    if key in names.LABEL or key in map(name_key, request.options.label_columns):
        return True
    is_named = names.NUMBERED_LABEL.fullmatch(key) or names.NAMED_LABEL.fullmatch(key) or names.PREDICTION.search(key)
    if is_named or names.VOTES.fullmatch(table.header[column]) or request.vocabulary.knows(key.rpartition("_")[2]):
        return True
    return bool(_people(table, [column]) or "final" in key) and holds_labels(table, column, request)


def _question(table: Table, export: ExportColumns, item: ItemColumns, request: Request) -> list[int]:
    if export.main_question is not None:
        return [export.main_question]
    taken = table.names(item.texts)
    questions = export.questions
    if len(questions) > 1:
        questions = [column for column in questions if table.name(column) not in taken]
        questions = [column for column in questions if not _asks(table, item, column, request)] or questions
        questions = [column for column in questions if holds_labels(table, column, request)] or questions
    if len(questions) > 1 and not request.vocabulary.is_fixed:
        questions = with_name(table, questions, names.is_label_name) or questions
    if len(questions) > 1:
        raise UserError(
            f"it answers several questions: {listed(table.names(questions))}. Choose one with --label-column."
        )
    return questions


def _found(table: Table, item: ItemColumns, free: list[int], request: Request) -> list[LabelOrigin]:
    exact = with_name(table, free, names.LABEL.__contains__)
    groups = one_hot.groups(table, free, request)
    grouped = {column for group in groups.values() for column in group}
    numbered = with_name(table, (column for column in free if column not in grouped), names.NUMBERED_LABEL.fullmatch)
    # Beside label_1, annotator_1 says who gave that label.
    numbered = with_name(table, numbered, lambda key: "label" in key) or numbered
    if exact and len(numbered) > 1 and _is_summary(table, exact, numbered):
        request.account.warn(
            f"{quoted(table.name(exact[0]))} is not read, since it stands beside one column for each annotator. If it "
            "is their agreed label, name it with --gold-column."
        )
        return of_columns(table, numbered)
    if exact or numbered:
        columns = sorted(exact + numbered)
        _mention_others(table, [column for column in free if column not in columns], request)
        return of_columns(table, columns)
    if groups:
        return only_group(table, groups, request)
    return of_columns(table, _by_evidence(table, [at for at in free if not _asks(table, item, at, request)], request))


def _is_summary(table: Table, exact: list[int], numbered: list[int]) -> bool:
    """Beside label_1 and label_2, 'label' is their outcome. Beside label_2 and label_3 it is the first annotator."""
    first = name_key(table.header[numbered[0]]).removesuffix("_label")
    return len(exact) == 1 and first.endswith(("0", "1", "_a")) and "." not in table.header[numbered[0]]


def _people(table: Table, columns: list[int]) -> list[int]:
    return with_name(table, columns, lambda key: not names.NOT_A_PERSON.search(key))


def _mention_others(table: Table, others: list[int], request: Request) -> None:
    # Any column of counts looks like labels that are numbers.
    is_telling = request.vocabulary.is_fixed and not all(map(is_number, request.vocabulary.labels))
    if is_telling and (rivals := columns_with_labels(table, others, request)):
        request.account.warn(
            f"Labels also stand in {listed(table.names(rivals))}, and are not read. --label-column chooses."
        )


def _by_evidence(table: Table, free: list[int], request: Request) -> list[int]:
    people = _people(table, free)
    holding = [column for column in people if holds_labels(table, column, request)]
    named = with_name(table, people, names.NAMED_LABEL.fullmatch)
    likely = with_name(
        table, people, names.LIKELY_LABEL.union(names.TASK_LABELS.get(request.options.task, ())).__contains__
    )
    if named := [column for column in named if column in holding or not table.values(column)]:
        return named
    likely = [column for column in likely if column in holding] or (
        likely if not holding or not any(map(table.values, likely)) else []
    )
    if len(likely) > 1:
        raise UserError(f"the labels could be in {listed(table.names(likely))}. Choose with --label-column.")
    if likely:
        _mention_others(table, [column for column in holding if column not in likely], request)
        return likely
    found = holding if request.vocabulary.is_fixed else _sharing_labels(table, holding)
    if found:
        verb = "is read as the labels" if len(found) == 1 else "are read as one annotator each"
        request.account.warn(
            f"No column is called 'label', so {listed(table.names(found))} {verb}. --label-column names another."
        )
    return found


def _sharing_labels(table: Table, columns: list[int]) -> list[int]:
    """With no study to go by, annotators show as columns that use the same few values."""
    values = {column: set(map(label_key, set(table.values(column)))) for column in columns}
    if len(columns) < 2:
        return columns
    shared = [a for a in columns if any(b != a and values[a] & values[b] for b in columns)]
    widest = max((values[column] for column in shared), key=len, default=set())
    return shared if all(values[column] & widest for column in shared) else []
