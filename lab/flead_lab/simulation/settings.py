"""A study's settings for a pooled file, which supplies what an operator would have to type."""

from collections.abc import Sequence

from flead_common.errors import UserError
from flead_common.items.annotations import Texts
from flead_common.study.model_pin import sized_model
from flead_common.study.presets import Values, settings_from, with_defaults
from flead_common.study.settings import Settings
from flead_common.tables import Pooled
from flead_common.tables.vocabulary import is_number
from flead_lab.files import require_numbers


def settings_for(values: Values, labels: Sequence[str], items: Sequence[Texts]) -> Settings:
    """Complete the setting `values` for a simulation, from the file's `labels` and `items`."""
    if not items or len(labels) < 2:
        raise UserError(f"The file has {len(labels)} different labels, and training needs two. Check its columns.")
    complete = with_defaults({"labels": tuple(labels), **values})
    if isinstance(model := complete.get("model"), str):
        complete["model"] = sized_model(model, items[0])
    # No round of the lab's is resumed from an earlier one, and a whole model's checkpoint is large.
    # A secure round gives the plain mean, so two annotators are enough. One visit's noise is part of its result.
    as_run: Values = {"privacy": "plain"}
    if complete.get("tuning") == "linear":
        as_run = {"has_texts": complete.get("task") != "features"}
    settings = settings_from({"keep_checkpoints": 2, **as_run, **complete})
    if unknown := [label for label in labels if label not in settings.labels]:
        raise UserError(f"labels: the file also has {', '.join(map(repr, unknown))}. Add them, or leave labels out.")
    return settings


def labels_of(files: Sequence[Pooled], values: Values) -> tuple[str, ...]:
    """The labels of all `files`. Numbers are sorted, even if the first file lacks one.

    Raises `UserError` if the setting `values` make a scale of words whose order is unknown.
    """
    labels = tuple(dict.fromkeys(label for file in files for label in file.labels))
    if "labels" not in values and str(values.get("ordered")).lower() in ("true", "yes"):
        require_numbers(labels, "--set labels=low,middle,high")
    return tuple(sorted(labels, key=float)) if len(files) > 1 and all(map(is_number, labels)) else labels
