"""Reading every annotator's labels, from files, a DataFrame or records."""

from collections.abc import Sequence
from dataclasses import replace

from flead_common.study.labels import LabelRules
from flead_common.study.presets import Values, settings_from
from flead_common.tables import Pooled, ReadOptions, Source, read_pooled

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
