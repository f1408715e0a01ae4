"""Which columns hold labels: one, one for each annotator, or a one-hot group."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

from flead_common.errors import UserError
from flead_common.labels import label_key
from flead_common.reading import names, one_hot
from flead_common.reading.columns import ItemColumns, flagged, with_name
from flead_common.reading.names import name_key
from flead_common.reading.phrases import listed, quoted
from flead_common.reading.table import ExportColumns, Request, Table
from flead_common.reading.vocabulary import is_number

_MOST_CLASSES = 30


@dataclass(frozen=True)
class LabelSource:
    """Where one label of a row comes from."""

    name: str
    columns: list[int]
    cell: Callable[[list[str]], str]


def label_sources(table: Table, item: ItemColumns, request: Request) -> list[LabelSource]:
    """More than one means a wide file. None means that the file has nowhere to put a label yet."""
    free = [column for column in range(len(table.header)) if column not in item.used]
    if request.options.label_columns:
        sources = _flagged(table, free, request)
    elif table.export:
        sources = _sources(table, _question(table, table.export, item, request))
    else:
        sources = _found(table, free, request)
    request.account.columns["label"] = [table.name(column) for source in sources for column in source.columns]
    return sources


def _sources(table: Table, columns: list[int]) -> list[LabelSource]:
    given = table.names(columns)
    return [
        LabelSource(name if given.count(name) == 1 else f"{name} (column {column + 1})", [column], itemgetter(column))
        for name, column in zip(given, columns, strict=True)
    ]


def _group_source(table: Table, prefix: str, group: one_hot.OneHot) -> LabelSource:
    return LabelSource(prefix or " / ".join(table.names(list(group))), list(group), partial(one_hot.chosen, group))


def _flagged(table: Table, free: list[int], request: Request) -> list[LabelSource]:
    wanted = list(dict.fromkeys(request.options.label_columns))
    if table.export and not table.export.questions:
        return []
    if table.export and (main := table.export.main_question) is not None:
        # The file gives this question as one-hot columns, which the table has already joined.
        wanted = [table.name(main) if name.startswith(f"{table.name(main)}.") else name for name in wanted]
    groups = {} if table.export else one_hot.groups(table, free, request)
    prefixes = [name.casefold().rstrip("._*") for name in wanted]
    if all(prefix in groups and prefix not in map(str.casefold, table.header) for prefix in prefixes):
        return [_group_source(table, prefix, groups[prefix]) for prefix in prefixes]
    columns = [
        flagged(table, "--label-column", name, table.export.questions if table.export else ()) for name in wanted
    ]
    for prefix, group in groups.items():
        if group.keys() == set(columns) and request.vocabulary.is_fixed:
            return [_group_source(table, prefix, group)]
    return _sources(table, list(dict.fromkeys(columns)))


def _holds_labels(table: Table, column: int, request: Request) -> bool:
    values = table.values(column)
    if not request.vocabulary.is_fixed:
        kinds = set(values)
        return 0 < len(kinds) <= _MOST_CLASSES and max(map(len, kinds)) <= 60
    known = {value for value in set(values) if request.vocabulary.knows(value)}
    return bool(known) and sum(value in known for value in values) >= 0.6 * len(values)


def _question(table: Table, export: ExportColumns, item: ItemColumns, request: Request) -> list[int]:
    if export.main_question is not None:
        return [export.main_question]
    taken = table.names(item.texts)
    questions = export.questions
    if len(questions) > 1:
        questions = [column for column in questions if table.name(column) not in taken]
        questions = [column for column in questions if _holds_labels(table, column, request)] or questions
    if len(questions) > 1 and not request.vocabulary.is_fixed:
        questions = with_name(table, questions, names.is_label_name) or questions
    if len(questions) > 1:
        raise UserError(
            f"it answers several questions: {listed(table.names(questions))}. Choose one with --label-column."
        )
    return questions


def _found(table: Table, free: list[int], request: Request) -> list[LabelSource]:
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
        return _sources(table, numbered)
    if exact or numbered:
        columns = sorted(exact + numbered)
        _mention_others(table, [column for column in free if column not in columns], request)
        return _sources(table, columns)
    if len(groups) > 1:
        raise UserError(f"it has several groups of one-hot columns: {listed(groups)}. Choose one with --label-column.")
    if groups:
        if not request.vocabulary.is_fixed:
            request.account.warn(
                f"{listed(table.names(sorted(grouped)))} are read as one column for each label. If each is an "
                "annotator, name each with --label-column."
            )
        return [_group_source(table, *entry) for entry in groups.items()]
    return _sources(table, _by_evidence(table, free, request))


def _is_summary(table: Table, exact: list[int], numbered: list[int]) -> bool:
    """Beside label_1 and label_2, 'label' is their outcome. Beside label_2 and label_3 it is the first annotator."""
    first = name_key(table.header[numbered[0]]).removesuffix("_label")
    return len(exact) == 1 and first.endswith(("0", "1", "_a")) and "." not in table.header[numbered[0]]


def _people(table: Table, columns: list[int]) -> list[int]:
    return with_name(table, columns, lambda key: not names.NOT_A_PERSON.search(key))


def _mention_others(table: Table, others: list[int], request: Request) -> None:
    # Any column of counts looks like labels that are numbers.
    if request.vocabulary.is_fixed and not all(map(is_number, request.vocabulary.labels)):
        rivals = [column for column in _people(table, others) if _holds_labels(table, column, request)]
        if rivals:
            request.account.warn(
                f"Labels also stand in {listed(table.names(rivals))}, and are not read. --label-column chooses."
            )


def _by_evidence(table: Table, free: list[int], request: Request) -> list[int]:
    people = _people(table, free)
    holding = [column for column in people if _holds_labels(table, column, request)]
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
