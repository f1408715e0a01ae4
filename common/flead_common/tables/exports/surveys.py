"""Surveys, as Qualtrics, Google Forms and Microsoft Forms save them: people are rows, and items are columns.

A survey also asks about the form and the person. Unless each such question is known by its name, flags name the items.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from flead_common.study.labels import label_key
from flead_common.tables.ambiguity import Offer, Question, ambiguous, range_flags
from flead_common.tables.cells import is_prose
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import first_named, flagged, flagged_labels
from flead_common.tables.phrases import counted, listed
from flead_common.tables.table import ExportColumns, ReadContext, Row, Table
from flead_common.tables.vocabulary import is_number

_STAMP = re.compile(
    r"timestamp|marca_temporal|horodateur|zeitstempel|carimbo_de_data_hora|informazioni_cronologiche|tijdstempel|"
    r"отметка_времени|start_?(date|time)|completion_time|date_submitted"
)
_WHO = re.compile(
    r"((what_is_|please_enter_|enter_)?your_)?(((first|full|user|nick)_?)?(name|code|initials|e_?mail(_address)?)|"
    r"(annotator|rater|coder|worker|judge|participant|respondent|prolific|person|subject)(_?(p?id|name|code))?)|"
    r"(what_is_)?your_id|nombre|nom|correo.*"
)
_OF_THE_FORM = re.compile(
    rf"{_STAMP.pattern}|id|respon(se|dent)_?id|status|progress|finished|duration\w*|\w+_(date|time)|user_language|"
    r"distribution_channel|(total_)?(score|points)|quiz_feedback|age|gender|consent|comments?|feedback|anything_else"
)
_TO_THE_PERSON = re.compile(
    r"(?i)\byour?\b.*[?:]\W*$|^(please|i (have|am|agree|confirm|consent|understand))\b|\b(consent|take part|"
    r"participate|how old|age|gender|native|proficiency|experience|education|attention|feedback|comments|"
    r"(this|the) (survey|study|task|form|questionnaire|instructions))\b"
)
_IMPORT_ID = re.compile(r"""\{["']ImportId["']: ?["']([^"']*)""")
_QUESTION_ID = re.compile(r"(\d+_)?QID\d+([_#-]\d+)*")
_GRID = re.compile(r"(?s)(.+?) \[(.+)\]|(.+?) - (.+)")
_YES_OR_NO = {"yes", "no"}
_NOT_A_RESPONSE = ("survey preview", "survey test", "spam")


def as_survey(table: Table, context: ReadContext) -> tuple[Table, ReadContext]:
    """A survey reshaped to a row for each answer, and the flags that remain. Any other table is left as it is."""
    options, report = context.options, context.report
    if table.export or options.text_columns or not options.are_texts or not table.sample:
        return table, context
    responses, questions = _qualtrics(table)
    is_qualtrics = responses is not table
    if not is_qualtrics and not _is_form(table, context):
        return table, context
    who = _respondent(table, responses, context)
    if options.label_columns:
        items = flagged_labels(table, options.label_columns)
    else:
        items = _items(table, responses, [at for at in questions if at != who], context)
    report.export = "Qualtrics" if is_qualtrics else "survey"
    report.ignored = table.names(at for at in table.columns if at not in items and at != who)
    texts = _texts(table, responses, questions, items)
    status = first_named(table, table.columns, ["status"]) if is_qualtrics else None

    def rows() -> Iterator[Row]:
        for number, cells in responses.rows():
            person = ("" if who is None else cells[who].strip()) or f"{report.unit} {number}"
            is_trial = status is not None and cells[status].strip().lower() in _NOT_A_RESPONSE
            for text, column in zip(texts, items, strict=True):
                yield number, [person, "a preview, a test or spam" * is_trial, text, cells[column]]

    header = [f"each {report.unit}" if who is None else table.name(who), "", "the header", "the cells below it"]
    roles = ExportColumns(fields=[2], questions=[3], main_question=3, id=None, annotator=0, gold=None, skip_reason=1)
    unflagged = replace(options, label_columns=(), annotator_column=None, no_annotator_column=False)
    return Table(header, rows, roles), replace(context, options=unflagged)


def _qualtrics(table: Table) -> tuple[Table, list[int]]:
    """The responses under the questions' wording, and the questions' columns; or the same table if it is not
    Qualtrics's.

    Below its header of short names, Qualtrics has a row of the questions, and mostly one of their ids.
    """
    everything, top = table.columns, table.sample[:2]
    wording = top[0][: len(everything)]
    ids = [_IMPORT_ID.match(cell) for cell in top[-1][: len(everything)]]
    if 2 * sum(map(bool, ids)) > len(ids):
        questions = [column for column, found in enumerate(ids) if found and _QUESTION_ID.fullmatch(found[1])]
        return Table(wording, lambda: islice(table.rows(), 2, None)), questions
    if {"start_date", "response_id"} <= set(map(names.name_key, wording)):
        questions = [column for column in everything if re.match(r"(\d+_)?Q\d", table.header[column])]
        return Table(wording, lambda: islice(table.rows(), 1, None)), questions or everything
    return table, everything


def _is_form(table: Table, context: ReadContext) -> bool:
    """A form begins with the time of the response, and has no column of texts or of labels.

    Flags that name both the people and several label columns describe a survey too.
    """
    options = context.options
    short = [key for key in table.keys if key.count("_") < 2 and not _OF_THE_FORM.fullmatch(key)]
    if any(names.is_text_name(key) or key in names.LABEL or names.NUMBERED_LABEL.fullmatch(key) for key in short):
        return False
    if any(map(_STAMP.fullmatch, table.keys[:3])):
        return True
    names_people = options.annotator_column or options.no_annotator_column
    is_wide = len(options.label_columns) > 1 or any(re.fullmatch(r"\d+-\d+", name) for name in options.label_columns)
    return bool(names_people and is_wide) and not any(map(table.is_prose, table.columns))


def _respondent(table: Table, responses: Table, context: ReadContext) -> int | None:
    """The column that names who answered, or else numbers the responses. Without one, each row is a person."""
    if context.options.annotator_column is not None:
        return flagged(table, "--annotator-column", context.options.annotator_column)
    named = [at for at in table.columns if _WHO.fullmatch(table.keys[at]) or _WHO.fullmatch(responses.keys[at])]
    numbered = [at for at in table.columns if table.keys[at] in ("id", "response_id")]
    rows = len(responses.sample)
    for column in named + numbered:
        given = responses.values(column)
        # Microsoft Forms writes 'anonymous' for everybody.
        if 2 * len(given) > rows and len(set(given)) >= min(2, rows):
            return column
    return None


def _stem(question: str) -> str:
    """A grid repeats its question in each column: 'How is it meant? [The text]', or 'How is it meant? - The text'."""
    return (grid[1] or grid[3]) if (grid := _GRID.fullmatch(question)) else ""


def _texts(table: Table, responses: Table, questions: list[int], items: list[int]) -> list[str]:
    """Each item's text, without the question of its grid. Columns with one wording get their own names before it."""
    texts = [responses.header[at] for at in items]
    stems = {_stem(text) for text in texts}
    if len(stems) == 1 and "" not in stems and sum(_stem(responses.header[at]) in stems for at in questions) > 1:
        texts = [grid[2] or grid[4] for text in texts if (grid := _GRID.fullmatch(text))]
    own = table.names(items) if responses is not table else [f"column {at + 1}" for at in items]
    counts = Counter(texts)
    return [text if counts[text] == 1 else f"{name}: {text}" for name, text in zip(own, texts, strict=True)]


def _off_scale(responses: Table, questions: list[int], context: ReadContext) -> list[int]:
    """The questions whose answers are not the study's labels, or with no study are unlike those of all the others."""
    answers = {at: own for at in questions if (own := _answers(responses, at, context))}
    if context.vocabulary.is_fixed:
        return [at for at in answers if answers[at].isdisjoint(context.vocabulary.spellings)]
    scale = {answer for answer, _ in Counter(one for own in answers.values() for one in own).most_common(1)}
    for _ in range(3):
        scale = scale.union(*(own for own in answers.values() if own & scale))

    def is_one_rare_label(at: int) -> bool:
        """An item on which everybody gave one rare answer shares none with the scale either."""
        are_labels = all(one.count(" ") < 4 and _is_generic({one}) == _is_generic(scale) for one in answers[at])
        return len(set(responses.values(at))) == 1 and are_labels and not answers[at] <= _YES_OR_NO

    return [at for at in answers if answers[at].isdisjoint(scale) and not is_one_rare_label(at)]


def _holds_texts(table: Table, column: int, context: ReadContext) -> bool:
    parts = context.vocabulary.parts_of(table.values(column))
    return (
        is_prose(parts)
        and len(set(parts)) >= min(8, len(table.sample)) > 1
        and not all(map(context.vocabulary.knows, parts))
    )


def _answers(responses: Table, column: int, context: ReadContext) -> set[str]:
    """The `label_key` of every answer to one question."""
    return {label_key(part[:200]) for part in set(context.vocabulary.parts_of(responses.values(column)))}


def _is_generic(answers: set[str]) -> bool:
    """Whether the answers are all numbers, yes or no, which may answer any kind of question."""
    return all(is_number(answer) or answer in _YES_OR_NO for answer in answers)


def _unlike(table: Table, responses: Table, questions: list[int], context: ReadContext) -> set[int]:
    """The questions before and after the items that are worded or, in Qualtrics, named otherwise than most are."""

    def style(column: int) -> tuple[object, ...]:
        wording = responses.header[column].strip()
        if _stem(wording):
            return ("grid",) if stems[_stem(wording)] > 1 else (False, False)
        return wording.endswith("?"), wording.count(" ") < 2

    stems = Counter(_stem(responses.header[at]) for at in questions)
    named = {at: re.sub(r"[\d_]+", "", table.keys[at]) * (responses is not table) for at in questions}
    styles, kin = Counter(map(style, questions)), Counter(named.values())
    usual = ("grid",) if ("grid",) in styles else max(styles, key=styles.__getitem__, default=None)
    unlike = {at for at in questions if style(at) != usual or kin[named[at]] == 1 < max(kin.values())}
    like = [at for at in questions if at not in unlike] or [0]
    outside = {at for at in unlike if usual == ("grid",) or not like[0] < at < like[-1]}
    # Answers such as 'positive', which the items get too, would make no sense about a person.
    return {at for at in outside if _is_generic(_answers(responses, at, context)) or usual == ("grid",)}


def _items(table: Table, responses: Table, questions: list[int], context: ReadContext) -> list[int]:
    """The columns that are items: every question that is not known to be about the form or the person.

    If the wording or the answers of some questions set them apart from the rest, the user is asked.
    """
    wording = responses.header
    keys = {at: (table.keys[at], responses.keys[at]) for at in questions}
    questions = [at for at in questions if not any(p.fullmatch(key) for p in (_OF_THE_FORM, _WHO) for key in keys[at])]
    # A quiz has two more columns for each question.
    questions = [at for at in questions if not re.search(r" \[(Score|Feedback)\]$|^(Points|Feedback) - ", wording[at])]
    # A form may as well ask about one text in each response, which then stands in a cell.
    texts = [at for at in questions if responses is table and _holds_texts(table, at, context)]
    questions = [at for at in questions if at not in texts]
    off_scale = _off_scale(responses, questions, context)
    stems, counts = Counter(_stem(wording[at]) for at in questions), Counter(wording[at] for at in questions)
    grids = {stem: [at for at in questions if _stem(wording[at]) == stem] for stem in stems if stem and stems[stem] > 1}
    apart = {at for at in questions if _stem(wording[at]) not in grids and _TO_THE_PERSON.search(wording[at])}
    apart |= _unlike(table, responses, questions, context)
    # What is neither worded nor answered as an item is none.
    questions = [at for at in questions if at not in apart or (at not in off_scale and responses.values(at))]
    apart = apart.union(off_scale).intersection(questions)
    if repeated := [at for at in questions if counts[wording[at]] > 1]:
        problem = f"{counted(len(repeated), 'question')} of this survey have no text of their own: "
        problem += f"{listed(dict.fromkeys(wording[at] for at in repeated), 3)}."
    elif len(grids) > 1:
        problem = f"this survey has several grids of questions: {listed(grids)}."
    elif apart or texts or not questions:
        problem = "it is not clear which questions of this survey are its items."
        problem += f" {listed([wording[at] for at in sorted(apart)], 4)} may be about something else." * bool(apart)
    else:
        return questions
    on_scale = [at for at in questions if at not in off_scale]
    alike = [at for at in on_scale if at not in repeated and (repeated or at not in apart)]
    span = [at for at in on_scale if alike and alike[0] <= at <= alike[-1] and at not in repeated]
    choices = dict.fromkeys(map(tuple, filter(None, [*grids.values(), *([] if grids else [span, alike]), on_scale])))
    offers = [
        Offer(
            f"it has {counted(len(own), 'item')}, from {listed([wording[own[0]]])} to {listed([wording[own[-1]]])}",
            range_flags(own),
        )
        for own in choices
    ]
    offers += [Offer(f"each row is an item, in {listed([wording[at]])}", (f"--text-column={at + 1}",)) for at in texts]
    raise ambiguous(responses, Question(f"{problem} --label-column names the items.", offers))
