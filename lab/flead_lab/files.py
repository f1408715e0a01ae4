"""Reading every annotator's labels, from files, a DataFrame or records."""

from collections.abc import Sequence
from dataclasses import replace

from flead_common.errors import UserError
from flead_common.study.labels import LabelRules, label_key
from flead_common.study.presets import Values, settings_from
from flead_common.tables import Pooled, ReadOptions, Source, read_pooled
from flead_common.tables.phrases import listed
from flead_common.tables.vocabulary import is_number

Labels = Pooled | Source
"""What `read` takes, or what it returns."""


def read(path: Source, options: ReadOptions | None = None, *, labels: Sequence[str] | None = None) -> Pooled:
    """Read every annotator's labels. Check `warnings` and `report` on the result.

    Args:
        path: A file, a folder, a pandas DataFrame or a list of dicts.
        options: Which columns hold what, where their names do not say.
        labels: The allowed labels. By default, those that the file uses.
    """
    return read_pooled(path, LabelRules(tuple(labels)) if labels else None, options or ReadOptions())


def read_for(values: Values, source: Labels, options: ReadOptions | None = None) -> Pooled:
    """Read `source` with `options`, under the task, labels, aliases and `discard` among a study's setting `values`.

    A `source` that has been read already is returned as it is.
    """
    if isinstance(source, Pooled):
        return source
    values, options = {key: value for key, value in values.items() if "." not in key}, options or ReadOptions()
    if "labels" in values:
        settings = settings_from(values)
        return read_pooled(source, settings.rules, replace(options, task=settings.task))
    # The other settings are checked before a long file is read.
    aliases = values.get("aliases")
    given = aliases.values() if isinstance(aliases, dict) else ()
    targets = [target.strip() for target in given if isinstance(target, str) and target.strip()]
    settings = settings_from({**values, "labels": tuple(dict.fromkeys(("<one>", "<other>", *targets)))})
    aliases, discard = (*options.aliases, *settings.aliases.items()), options.discard + settings.discard
    return read_pooled(source, None, replace(options, task=settings.task, aliases=aliases, discard=discard))


def require_numbers(labels: Sequence[str], remedy: str = "--labels=low,middle,high") -> None:
    """Refuse a scale whose `labels` are words, since a file does not say their order. The error shows `remedy`."""
    if words := [label for label in labels if not is_number(label_key(label))]:
        raise UserError(
            f"--ordered: only numbers have an order of their own, and the labels include {listed(words, 5)}. List "
            f"the labels from lowest to highest, as in {remedy}, or leave a stray one out with --discard."
        )
