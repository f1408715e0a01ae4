"""Step 5: stops the reading where the columns can be read in several ways, and offers the flags for each way.

The cells only decide which ways are offered. The user chooses among them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from flead_common.errors import UserError
from flead_common.tables.cells import is_list, label_combinations
from flead_common.tables.mapping import names
from flead_common.tables.phrases import flag, listed, quoted
from flead_common.tables.table import ReadContext, Table

_COLUMNS_SHOWN = 60
_MOST_OFFERS = 10
_MOST_CLASSES = 101


class Offer(NamedTuple):
    """One way to read the file: 'If CONDITION, pass FLAGS'. The flags are added to those that were given."""

    condition: str
    flags: tuple[str, ...]

    def __str__(self) -> str:
        return f"If {self.condition}, pass {' '.join(map(flag, self.flags))}"


class Question(NamedTuple):
    """One thing that is unclear about a file, and the `offers` that would each decide it."""

    problem: str
    offers: Sequence[Offer]


class AmbiguousColumns(UserError):
    """A file that can be read in several ways. One offer from each of the `questions` says which is meant."""

    questions: Sequence[Question] = ()


def ambiguous(table: Table, *questions: Question) -> AmbiguousColumns:
    """The error that asks the `questions`. Its message lists the table's columns with samples, then the offers."""
    lines = [f"{questions[0].problem} The columns are:"]
    for column in table.columns[:_COLUMNS_SHOWN]:
        sample = ", ".join(quoted(value, 24) for value in list(dict.fromkeys(table.values(column)))[:3])
        # An export's columns are not where the file has them, so a position would mislead.
        place = "" if table.export else f"{column + 1:>2}  "
        lines.append(f"  {place}{quoted(table.name(column), 40)}: {sample or 'empty'}")
    if len(table.columns) > _COLUMNS_SHOWN:
        lines.append(f"  and {len(table.columns) - _COLUMNS_SHOWN:,} more")
    for at, question in enumerate(questions):
        lines += [f"Also, {question.problem}"] * (at > 0) + [f"  {offer}" for offer in question.offers]
    error = AmbiguousColumns("\n".join(lines))
    error.questions = [question for question in questions if question.offers]
    return error


def flag_value(table: Table, column: int) -> str:
    """How a flag names the column: by its name if that is short and unique, and otherwise by its position."""
    name = table.header[column]
    is_plain = table.keys[column] and table.keys.count(table.keys[column]) == 1 and len(name) <= 40
    return name if table.export or (is_plain and name.isprintable()) else str(column + 1)


def column_flags(table: Table, option: str, columns: Iterable[int]) -> tuple[str, ...]:
    """OPTION=COLUMN for each of the `columns`."""
    return tuple(f"{option}={flag_value(table, column)}" for column in columns)


def offer_each(table: Table, columns: Iterable[int], condition: str, option: str) -> list[Offer]:
    """For each column, 'If COLUMN CONDITION, pass OPTION=COLUMN'."""
    return [Offer(f"{quoted(table.name(at))} {condition}", column_flags(table, option, [at])) for at in columns]


def range_flags(columns: Sequence[int]) -> tuple[str, ...]:
    """--label-column for many columns, with each run of neighbours as FIRST-LAST."""
    runs = ([at + 1 for _, at in run] for _, run in groupby(enumerate(columns), lambda pair: pair[1] - pair[0]))
    return tuple(f"--label-column={run[0]}" + f"-{run[-1]}" * (len(run) > 1) for run in runs)


def may_hold_labels(table: Table, column: int, context: ReadContext) -> bool:
    """False where the cells rule it out: they are not the study's labels or, with no study, are free text."""
    values, vocabulary = table.values(column), context.vocabulary
    if vocabulary.is_fixed:
        return sum(count for value, count in Counter(values).items() if vocabulary.knows(value)) >= 0.6 * len(values)
    kinds = set(vocabulary.parts_of(values))
    is_free_text = 2 * len(kinds) > len(values) and 2 * sum(kind.count(" ") > 2 for kind in kinds) > len(kinds)
    is_serial = len(kinds) >= max(10, vocabulary.serial_share * len(values))
    return context.options.task == "token_tagging" or not (len(kinds) > _MOST_CLASSES or is_free_text or is_serial)


def text_questions(table: Table, free: Sequence[int], named: Sequence[int], context: ReadContext) -> list[Question]:
    """What to ask when the text's column is not known.

    The offers are for `named`, the columns that have a text's name, or else for those of the `free` columns that hold
    words. The file may also be a survey, or lack a header.
    """
    wordy = [at for at in free if table.has_words(at) and not names.is_label_name(table.keys[at])]
    wordy = [at for at in wordy if not all(map(context.vocabulary.knows, table.values(at)))]
    wordy.sort(key=lambda at: -sum(map(len, table.values(at))))
    found = list(named) or [at for at in wordy if table.is_prose(at)][:_MOST_OFFERS] or wordy[:1]
    offers = offer_each(table, found, "is the text", "--text-column")
    if len(found) == 2 and context.options.task != "token_tagging":
        offers.append(Offer("an item is the pair of both", column_flags(table, "--text-column", sorted(found))))
    problem = f"the text could be in {listed(table.names(named))}." if named else "no column is called 'text'."
    if not named and (blank := [at for at in free if names.is_text_name(table.keys[at]) and table.is_empty(at)]):
        problem = f"{listed(table.names(blank))} is empty. Fill in the texts. If another column has them,"
    problem += " --text-column names it."
    if table.export:
        return [Question(problem, offers)]
    roles = names.named_roles(table.header, context.options.task)
    rest = [at for at in free if at not in found]
    worded = [at for at in rest if table.header[at].count(" ") > 1 and may_hold_labels(table, at, context)]
    if context.needs_labels and len(worded) > 1 and not any(map(table.is_prose, free)):
        who = [at for at in table.columns if at not in worded][:1]
        flags = column_flags(table, "--annotator-column", who) or ("--no-annotator-column",)
        return [Question(problem, [Offer("rows are people, and columns are items", (*flags, *range_flags(worded)))])]
    if found and not roles and context.report.header_row and not context.options.no_header:
        labels = [at for at in rest if context.needs_labels and may_hold_labels(table, at, context)]
        flags = ("--no-header", f"--text-column={found[0] + 1}", *(range_flags(labels) if len(labels) == 1 else ()))
        headless = Offer(f"row {context.report.header_row} is an item, and not a header", flags)
        if any(table.header[at] in table.values(at) or context.vocabulary.knows(table.header[at]) for at in labels):
            return [Question("it seems to have no header.", [headless])]
        if table.header[found[0]].count(" ") > 1:
            return [Question(problem, [headless, *offers])]
    asks_labels = context.needs_labels and not context.options.label_columns and "label" not in roles
    of_labels = label_question(table, rest, context)
    return [Question(problem, offers), *[of_labels] * bool(asks_labels and of_labels.offers)]


def label_question(
    table: Table, free: Sequence[int], context: ReadContext, problem: str = "", *, is_long: bool = False
) -> Question:
    """Ask which columns hold the labels.

    Args:
        table: The table to ask about.
        free: The candidates. Each that could hold labels is offered alone, and with those like it as annotators or as
            one-hot columns.
        context: The reading's flags and vocabulary.
        problem: The question's first sentence, if it is not that no column is called 'label'.
        is_long: The file has a row for each annotator, so columns are not offered as annotators.
    """
    is_tagging = context.options.task == "token_tagging"
    fit = [at for at in free if is_tagging or may_hold_labels(table, at, context)]
    # Tools begin the names of their own bookkeeping with an underscore.
    fit = [at for at in fit if not table.header[at].startswith("_") and not names.METADATA.search(table.keys[at])]
    if not context.vocabulary.is_fixed and len(table.sample) >= 10 and not is_tagging:
        kinds = {at: set(table.values(at)) for at in fit}
        varied = set[str]().union(*(own for own in kinds.values() if len(own) > 1))
        fit = [at for at in fit if kinds[at] & varied]
    fit = [at for at in fit if table.values(at)] or fit
    joined = [at for at in fit if _joins_labels(set(context.vocabulary.parts_of(table.values(at)))) and not is_tagging]
    fit = [at for at in fit if at not in joined]
    answers = [at for at in fit if not names.METADATA_OR_GOLD.search(table.keys[at])]
    offers = [] if table.export else list(_groups_offered(table, answers, context, is_long=is_long))
    offers += offer_each(table, fit[:_MOST_OFFERS], "holds the labels", "--label-column")
    if not problem:
        problem = "no column is called 'label'." if offers else "no column holds labels, or is called 'label'."
    if joined:
        problem += f" {listed(table.names(joined))} has several labels in a cell: give each vote a row of its own."
    return Question(f"{problem} --label-column names the labels.", offers)


def _joins_labels(cells: set[str]) -> bool:
    return 2 * (len(label_combinations(cells)) + sum(map(is_list, cells))) > len(cells)


def _grouped(columns: Iterable[int], key: Callable[[int], str]) -> dict[str, list[int]]:
    """The groups of two `columns` or more that have the same `key`."""
    groups: dict[str, list[int]] = defaultdict(list)
    for column in columns:
        groups[key(column)].append(column)
    return {name: group for name, group in groups.items() if len(group) > 1}


def _groups_offered(table: Table, fit: list[int], context: ReadContext, *, is_long: bool) -> Iterator[Offer]:
    """Offer groups of columns as annotators, and groups of ticks as one column for each label.

    Annotators' columns have names that differ in a number, or else values that overlap.
    """
    one_hot, is_tagging = context.label_type.one_hot(table, context), context.options.task == "token_tagging"
    numbered = [own for key, own in _grouped(fit, lambda at: names.family(table.keys[at])).items() if "#" in key]
    kinds = {at: set(" ".join(table.values(at)).split() if is_tagging else table.values(at)) for at in fit}
    alike = (
        a for a in fit if any((table.header[a] or a) != (table.header[b] or b) and kinds[a] & kinds[b] for b in fit)
    )
    for group in [] if is_long else numbered[:_MOST_OFFERS] or [list(alike)]:
        flags = column_flags(table, "--label-column", group) if len(group) <= 6 else range_flags(group)
        if group and not one_hot.flagged(group, group):
            yield Offer(f"{listed(table.names(group), 4)} are annotators who answer one question", flags)
    for group in _grouped(filter(table.is_ticks, fit), lambda at: table.header[at].rpartition(".")[0]).values():
        if not context.vocabulary.is_fixed and one_hot.fits(group):
            joined = "+".join(flag_value(table, at) for at in group)
            yield Offer(f"{listed(table.names(group), 4)} each stand for a label", (f"--label-column={joined}",))
