"""The flags that every command that reads a file takes."""

import argparse

from flead_common.study.kit import Terms
from flead_common.study.labels import LabelRules
from flead_common.study.model_pin import vector_size
from flead_common.study.tasks import DEFAULT_TASK, TASKS
from flead_common.tables import ReadOptions


def _alias(given: str) -> tuple[str, str]:
    # From the second character, so that a cell that starts with = can have an alias too.
    cell, _, label = given[1:].partition("=")
    if not label.strip():
        raise argparse.ArgumentTypeError(f"'{given}' is not of the form FROM=TO, such as pos=positive")
    return given[0] + cell, label.strip()


def _condition(given: str) -> tuple[str, str]:
    column, sign, value = given.partition("=")
    if not column.strip() or not sign:
        raise argparse.ArgumentTypeError(f"'{given}' is not of the form COLUMN=VALUE, such as emotion=joy")
    return column, value


class _Once(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: object, *_: object) -> None:
        if args.labels is not None:
            parser.error("--labels is given twice. Give it once, with commas between the labels, as in --labels=yes,no")
        args.labels = value


def add_labels_flag(parser: argparse.ArgumentParser, explanation: str) -> None:
    parser.add_argument("--labels", action=_Once, metavar="A,B,C", help=explanation)


def add_show_flag(parser: argparse.ArgumentParser) -> None:
    """For a command that hands out texts."""
    parser.add_argument(
        "--show", action="append", metavar="COLUMN", help="let annotators see this column beside each item; repeatable"
    )


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading the file", "Needed only when a message asks for one. A COLUMN is a name, or a position counted from 1."
    )
    add = group.add_argument
    add("--text-column", action="append", metavar="COLUMN", help="the text, vector or image; twice for a pair")
    add("--label-column", action="append", metavar="COLUMN", help="the labels; one for each annotator, or a run: 3-7")
    who = group.add_mutually_exclusive_group()
    who.add_argument("--annotator-column", metavar="COLUMN", help="who labelled each row")
    who.add_argument("--no-annotator-column", action="store_true", help="no column says who labelled a row")
    add("--annotator", metavar="NAME", help="read only this annotator's labels")
    add("--id-column", metavar="COLUMN", help="the item's id")
    add("--gold-column", metavar="COLUMN", help="the agreed label, which is used only for scoring")
    add("--alias", action="append", type=_alias, metavar="FROM=TO", help="read FROM as the label TO: --alias=pos=1")
    add("--discard", action="append", metavar="MARK", help="leave out the labels that are this mark")
    add("--where", action="append", type=_condition, metavar="COLUMN=VALUE", help="read only the rows with this value")
    add("--keep-last", action="store_true", help="a later row corrects an item's label, whatever other columns say")
    add("--encoding", metavar="NAME", help="such as utf-8, cp1252 or cp932")
    add("--separator", metavar="SIGN", help="between the cells of a CSV: one character, or comma, semicolon or tab")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--no-header", action="store_true", help="the first row is an item, not the columns' names")


def add_task_flag(parser: argparse.ArgumentParser) -> None:
    """For a command that has no study, kit or model to tell it."""
    parser.add_argument(
        "--task", choices=TASKS, default=DEFAULT_TASK, help=f"what the items are (default: {DEFAULT_TASK})"
    )


def given_rules(args: argparse.Namespace) -> LabelRules | None:
    """The labels of --labels, or None without that flag."""
    return None if args.labels is None else LabelRules(tuple(label.strip() for label in args.labels.split(",")))


def read_options(args: argparse.Namespace, terms: Terms | None = None) -> ReadOptions:
    """What the file flags in `args` say. A kit's `terms` decide the task, where there are any."""
    return ReadOptions(
        task=terms.task if terms else getattr(args, "task", DEFAULT_TASK),
        vector_size=vector_size(terms.model.name) if terms else None,
        text_columns=tuple(args.text_column or ()),
        label_columns=tuple(args.label_column or ()),
        annotator_column=args.annotator_column,
        id_column=args.id_column,
        gold_column=args.gold_column,
        annotator=args.annotator,
        no_annotator_column=args.no_annotator_column,
        no_header=args.no_header,
        encoding=args.encoding,
        separator=args.separator,
        sheet=args.sheet,
        aliases=tuple(args.alias or ()),
        discard=tuple(args.discard or ()),
        where=tuple(args.where or ()),
        keep_last=args.keep_last,
        show=tuple(getattr(args, "show", None) or ()),
    )
