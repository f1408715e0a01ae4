"""Surveys, as Google Forms, Microsoft Forms and Qualtrics save them: people are rows, and items are columns."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from flead_common.tables import names
from flead_common.tables.columns import first_named, flagged, is_prose
from flead_common.tables.names import name_key
from flead_common.tables.phrases import counted, flag, quoted
from flead_common.tables.table import ExportColumns, Request, Row, Table

_STAMP = re.compile(
    r"timestamp|marca_temporal|horodateur|zeitstempel|carimbo_de_data_hora|informazioni_cronologiche|tijdstempel|"
    r"отметка_времени|start_?(date|time)|completion_time|date_submitted|respon(se|dent)_?id"
)
_WHO = re.compile(
    r"((what_is_|please_enter_|enter_)?your_)?((first|full|user|nick)_?)?(name|code|initials|id|e_?mail(_address)?)|"
    r"(annotator|rater|coder|worker|judge|participant|respondent|prolific|person|subject)(_?(p?id|name|code))?|"
    r"nombre|nom|correo.*"
)
_ABOUT_THE_FORM = re.compile(
    r"status|progress|finished|duration.*|.*(_date|_time)|distribution_channel|user_language|total_score|score|age|gender|"
    r".*(consent|to_take_part|to_participate|how_old|your_(age|gender)|native_speaker|any_comments|feedback$).*"
)
_IMPORT_ID = re.compile(r"""\{["']ImportId["']: ?["']([^"']*)""")
_QUESTION_ID = re.compile(r"(\d+_)?QID\d+([_#-]\d+)*")
_NOT_A_RESPONSE = ("survey preview", "survey test", "spam")
_MOST_CLASSES = 30


def as_survey(table: Table, request: Request) -> tuple[Table, Request]:
    """A table with a row for each answer, or the same table if it is no survey. --label-column chooses items."""
    options = request.options
    if table.export or options.text_columns or not options.are_texts or not table.sample:
        return table, request
    responses, questions = _qualtrics(table)
    is_sure = responses is not table
    if not is_sure and any(map(table.values, _named_texts(table))):
        return table, request
    items = _items(responses, questions, request)
    if not (items and is_sure) and not _looks_like_a_survey(table, items):
        return table, request
    worded = dict(zip(items, _without_stem([responses.header[column] for column in items]), strict=True))
    if options.label_columns:
        items = list(dict.fromkeys(flagged(table, "--label-column", name) for name in options.label_columns))
    who = _people(table, responses, items, request)
    account = request.account
    account.export = "Qualtrics" if is_sure else "survey"
    account.ignored = table.names([at for at in range(len(table.header)) if at not in items and at != who])
    texts = [worded.get(column, responses.header[column]) for column in items]
    if not is_sure:
        account.warn(
            f"It is read as a survey, with a person in each row and {counted(len(items), 'item')} as columns, from "
            f"{quoted(texts[0])} to {quoted(texts[-1])}. If its rows are the items, name their column, as in "
            f"{flag('--text-column', 'COLUMN')}."
        )
    status = first_named(table, range(len(table.header)), ["status"]) if is_sure else None

    def rows() -> Iterator[Row]:
        for number, cells in responses.rows():
            person = ("" if who is None else cells[who].strip()) or f"{account.unit} {number}"
            is_trial = status is not None and cells[status].strip().lower() in _NOT_A_RESPONSE
            for text, column in zip(texts, items, strict=True):
                yield number, [person, "a preview, a test or spam" * is_trial, text, cells[column]]

    header = [f"each {account.unit}" if who is None else table.name(who), "", "the header", "the cells below it"]
    roles = ExportColumns(fields=[2], questions=[3], main_question=3, id=None, annotator=0, gold=None, skip_reason=1)
    unflagged = replace(options, label_columns=(), annotator_column=None, text_columns=(header[2],))
    return Table(header, rows, roles), replace(request, options=unflagged)


def _named_texts(table: Table) -> list[int]:
    keys = map(name_key, table.header)
    return [column for column, key in enumerate(keys) if key in names.TEXT or key in names.LIKELY_TEXT]


def _qualtrics(table: Table) -> tuple[Table, list[int]]:
    """Below its short names Qualtrics has a row of the questions, and mostly one of their ids."""
    everything, top = list(range(len(table.header))), table.sample[:2]
    ids = [_IMPORT_ID.match(cell) for cell in top[-1][: len(everything)]]
    if 2 * sum(map(bool, ids)) > len(ids):
        questions = [column for column, found in enumerate(ids) if found and _QUESTION_ID.fullmatch(found[1])]
        return Table(top[0][: len(everything)], lambda: islice(table.rows(), 2, None)), questions
    if {"start_date", "response_id"} <= set(map(name_key, top[0])):
        questions = [column for column in everything if re.match(r"(\d+_)?Q\d", table.header[column])]
        return Table(top[0][: len(everything)], lambda: islice(table.rows(), 1, None)), questions or everything
    return table, everything


def _items(table: Table, columns: list[int], request: Request) -> list[int]:
    """The columns that are answered with the study's labels, or else with the same few words as most others."""
    keys = {column: name_key(table.header[column]) for column in columns}
    columns = [at for at in columns if keys[at] and not any(p.fullmatch(keys[at]) for p in (_STAMP, _WHO))]
    columns = [at for at in columns if not _ABOUT_THE_FORM.fullmatch(keys[at]) or len(keys[at]) > 80]
    columns = [at for at in columns if not names.ASIDE.fullmatch(keys[at])]
    # A quiz has two more columns for each question.
    columns = [at for at in columns if not table.header[at].endswith((" [Score]", " [Feedback]"))]
    answers = {column: request.vocabulary.keys_in(table.values(column)) for column in columns}
    few = [at for at in columns if 0 < len(answers[at]) <= _MOST_CLASSES and max(map(len, answers[at])) <= 60]
    scale = set(request.vocabulary.spellings) if request.vocabulary.is_fixed else set()
    if not any(answers[column] & scale for column in few):
        used = Counter(answer for column in few for answer in answers[column])
        scale = {answer for answer, _ in used.most_common(1)}
        for _ in range(3):
            scale = scale.union(*(answers[column] for column in few if answers[column] & scale))
    items = [column for column in few if answers[column] & scale]
    if not items or (len(table.sample) == 1 and not request.vocabulary.is_fixed):
        return few
    # An item that got only rare answers shares none, but it stands among the others.
    full = [at for at in few if 2 * len(table.values(at)) > len(table.sample)]
    inside = [at for at in full if items[0] < at < items[-1]]
    beside = [at for at in full if at in (items[0] - 1, items[-1] + 1) and len(answers[at]) == 1]
    return sorted({*items, *inside, *beside})


def _looks_like_a_survey(table: Table, items: list[int]) -> bool:
    """A form that asks for one item in each response has a column of texts, and annotators have short names."""
    keys = [name_key(name) for name in table.header]
    others = [column for column in range(len(keys)) if column not in items and not _STAMP.fullmatch(keys[column])]
    texts = [
        column
        for column in others
        if is_prose(table, column)
        and len(table.values(column)) == len(table.sample)
        and not any(p.search(keys[column]) for p in (_ABOUT_THE_FORM, names.ASIDE))
        and not _WHO.fullmatch(keys[column])
    ]
    if len(items) < 2 or (texts and len(items) < 10) or all(names.is_label_name(keys[column]) for column in items):
        return False
    is_worded = 2 * sum(len(table.header[column].split()) > 2 for column in items) > len(items)
    return (is_worded and not texts) or (any(map(_STAMP.fullmatch, keys)) and (is_worded or not texts))


def _people(table: Table, responses: Table, items: list[int], request: Request) -> int | None:
    """A column that names each respondent. Without one, each row is a person of its own."""
    if request.options.annotator_column is not None:
        return flagged(table, "--annotator-column", request.options.annotator_column)
    found = []
    for column in (column for column in range(len(table.header)) if column not in items):
        keys = {name_key(table.header[column]), name_key(responses.header[column])}
        given = responses.values(column)
        is_apart = len(given) == len(responses.sample) and 2 * len(set(given)) > len(given)
        if is_apart and any(_WHO.fullmatch(key) or key == "response_id" for key in keys):
            found.append((not keys.isdisjoint(("id", "response_id")), column))
    return min(found)[1] if found else None


def _without_stem(questions: list[str]) -> list[str]:
    """A grid repeats its question in each column: 'How is it meant? [The text]', or 'How is it meant? - The text'."""
    if len(set(questions)) < 2:
        return questions
    for opening, closing in ((" [", "]"), (" - ", "")):
        stem = questions[0].partition(opening)[0] + opening
        if all(question.startswith(stem) and question.endswith(closing) for question in questions):
            return [question.removeprefix(stem).removesuffix(closing) for question in questions]
    return questions
