"""Settings that go together: those that a task starts from, and the named presets."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice

from flead_common.errors import UserError, did_you_mean
from flead_common.study.labels import require_scale
from flead_common.study.migration import refuse_removed
from flead_common.study.schema import build
from flead_common.study.settings import Settings
from flead_common.study.tasks import DEFAULT_TASK, TASKS

_FUNCTION_WORDS = re.compile(
    "the|and|of|to|is|it|you|that|this|for|with|are|was|be|have|not|they|we|he|she|my|your|our|what|but|at|from|i|in|on"
)
_WORD = re.compile(r"(?<![@#/.\w])[^\W\d_]+")
_LEAST_SHARE = 0.12
_MOST_TEXTS = 5000


def is_english(texts: Iterable[str]) -> bool:
    """Whether texts are in English, which decides the model that a new study starts from.

    About a quarter of English prose is the words above, and little of its script is outside ASCII.
    """
    words = [word for text in islice(texts, _MOST_TEXTS) for word in _WORD.findall(text.lower())]
    # A script without spaces has few and long words, so such a word counts by its letters.
    size = sum(1 if word.isascii() else len(word) for word in words)
    return sum(bool(_FUNCTION_WORDS.fullmatch(word)) for word in words) >= _LEAST_SHARE * size


Values = Mapping[str, object]
"""Keys of `study.yaml`, and `preset`."""

_BY_TUNING: Mapping[str, Values] = {"head": {"batch_size": 32, "rounds": 4}, "linear": {"rounds": 1, "holdout": 0}}
_BY_TASK_AND_TUNING: Mapping[tuple[str, str], Values] = {
    # These two heads are a single small layer, and the features' network starts from nothing.
    ("token_tagging", "head"): {"learning_rate": 3e-3, "batch_size": 8},
    ("images", "head"): {"learning_rate": 3e-3},
    ("features", "full"): {"learning_rate": 1e-3, "local_epochs": 2, "batch_size": 32},
}

_TABLE_4 = {
    ("sentimp",): (25, 10, 5e-5, 16),
    ("emoevent-offensive",): (20, 15, 5e-5, 32),
    ("emoevent-binary", "emoevent-multiple"): (20, 15, 5e-5, 64),
    ("gabhate",): (10, 20, 5e-4, 32),
    ("convabuse",): (10, 20, 5e-4, 64),
    ("tass18",): (20, 10, 5e-6, 32),
}
"""The FLEAD paper's epochs a round, rounds, rate and batch size, which are the same for each language of a set."""

ENGLISH_MODEL = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
LARGE_MODEL = "MoritzLaurer/deberta-v3-large-zeroshot-v2.0"
MULTILINGUAL_MODEL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
COMMERCIAL_VARIANTS = {
    ENGLISH_MODEL: f"{ENGLISH_MODEL}-c",
    LARGE_MODEL: f"{LARGE_MODEL}-c",
    MULTILINGUAL_MODEL: "MoritzLaurer/bge-m3-zeroshot-v2.0-c",
}
"""For each preset's model, one that its publisher trained only on data that allows commercial use."""

_OF_ROUNDS = (
    *("start", "lora_rank", "lora_layers", "local_epochs", "learning_rate", "rate_decay", "batch_size", "proximal_mu"),
    *("sam_radius", "holdout", "min_labels", "round_interval", "sample", "weighting", "max_update_norm"),
    *("server_optimizer", "server_learning_rate", "server_momentum", "averaged_rounds"),
)
"""The settings that do nothing in one visit."""
_UNSET = (None, "", 0, "0")

PRESETS: Mapping[str, Values] = {
    "one-visit": {"tuning": "linear", "model": ENGLISH_MODEL},
    "one-visit-large": {"tuning": "linear", "model": LARGE_MODEL},
    "one-visit-multilingual": {"tuning": "linear", "model": MULTILINGUAL_MODEL},
    "crowd": {
        "sample": 100,
        "rounds": 60,
        "local_epochs": 1,
        "min_labels": 1,
        "weighting": "examples",
        "server_optimizer": "fedavgm",
        "server_momentum": 0.5,
    },
    **{
        f"paper-{name}": dict(zip(("local_epochs", "rounds", "learning_rate", "batch_size"), row, strict=True))
        | {"tuning": "full"}
        for names, row in _TABLE_4.items()
        for name in names
    },
}


def with_defaults(values: Values) -> dict[str, object]:
    """What is given comes first, then the `preset` that it names, and then what its task and tuning start from."""
    given = dict(values)
    name = str(given.pop("preset", None) or "")
    if name and name not in PRESETS:
        raise UserError(f"preset: there is no '{name}'.{did_you_mean(name, PRESETS)} Use one of {', '.join(PRESETS)}.")
    task = str(given.get("task"))
    chosen = {**(TASKS[task].defaults if task in TASKS else {}), **PRESETS.get(name, {}), **given}
    tuning = str(chosen.get("tuning"))
    return {**_BY_TUNING.get(tuning, {}), **_BY_TASK_AND_TUNING.get((task, tuning), {}), **chosen}


def for_new_study(values: Values, *, is_english: bool = True) -> dict[str, object]:
    """The values, with what a study that hands out its texts starts from. A stored study never passes through here.

    That is one visit, unless the task or a setting calls for rounds. In rounds every text goes to everyone, because
    the shared model gives away the labels of a text that only a few people had.
    """
    chosen = {**PRESETS.get(str(values.get("preset")), {}), **values}
    task = TASKS.get(str(chosen.get("task", DEFAULT_TASK)))
    if task is None or str(chosen.get("has_texts")).lower() not in ("true", "yes"):
        return dict(values)
    wants_rounds = str(chosen.get("rounds", 1)) != "1" or any(chosen.get(key) not in _UNSET for key in _OF_ROUNDS)
    if chosen.get("tuning", None if wants_rounds or not task.linear else "linear") != "linear":
        return {"overlap": None, **values}
    model = task.defaults.get("model", ENGLISH_MODEL if is_english else MULTILINGUAL_MODEL)
    return {"tuning": "linear", "model": model, **chosen}


def licence_note(model: str) -> str | None:
    """What `flead init` and the model card say of a preset's model."""
    if model not in COMMERCIAL_VARIANTS:
        return None
    return (
        f"{model} has the MIT licence, but it was partly trained on data that is licensed for non-commercial use only. "
        f"If that matters to you, its publisher offers {COMMERCIAL_VARIANTS[model]}, which was trained without such "
        "data. FLEAD has not been tested with that model."
    )


def settings_from(values: object) -> Settings:
    """Validate `values`, a mapping as in study.yaml, after filling in the defaults of its preset and task."""
    if isinstance(values, Mapping):
        refuse_removed(values)
        values = with_defaults(values)
    settings = build(Settings, values)
    settings.require_fit_for(settings.task)
    settings.label_type.require_usable(ordered=settings.ordered)
    if settings.is_scale:
        require_scale(settings.labels)
    return settings
