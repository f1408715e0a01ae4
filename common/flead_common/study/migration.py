"""From what earlier versions stored to today's form, for the formats that both sides read.

Each table has one step for each earlier version, which gives the next version with every value written out. No other
module knows what a missing key once meant. To change a format, add a step: the table's length gives the new version.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from flead_common.errors import UserError
from flead_common.seeds import digest

if TYPE_CHECKING:
    from flead_common.study.kit import Terms

T = TypeVar("T")
Content = dict[str, Any]
Steps = Mapping[int, Callable[[T], T]]
"""By the version that each step starts from."""

REMOVED_SETTINGS = {
    "secure_sum": "key holders now open every secure sum. Remove it",
    "secure_threshold": "a secure sum now needs three annotators. Remove it, and set quorum if you want more",
    "sum_noise": "key holders now add the noise that epsilon and delta call for. Remove it",
    "secure_wait": "annotators no longer wait for each other. Remove it",
}


def newest(steps: Steps[T]) -> int:
    return len(steps) + 1


def upgraded(content: T, version: int, steps: Steps[T]) -> T:
    for each in range(version, newest(steps)):
        content = steps[each](content)
    return content


def unchanged(content: T) -> T:
    """The step to a version that only added keys, where the step after it fills them in."""
    return content


def refuse_removed(values: Mapping[str, object]) -> None:
    if found := [
        f"{key}: this setting is gone, since {why}." for key, why in REMOVED_SETTINGS.items() if key in values
    ]:
        raise UserError(" ".join(found))


def without_removed(values: Content) -> Content:
    """Settings as text, with what the removed ones asked for carried over as far as it can be."""
    kept = {key: value for key, value in values.items() if key not in REMOVED_SETTINGS}
    threshold = str(values.get("secure_threshold"))
    if values.get("privacy") == "secure" and threshold.isdecimal():
        key = "quorum" if str(values.get("quorum")).isdecimal() else "min_annotators"
        if (own := str(values.get(key, 0))).isdecimal():
            kept[key] = max(int(own), int(threshold))
    return kept


def _settings_2(values: Content) -> Content:
    """A study that lacks one of these keys keeps what it meant then, and does not get today's default."""
    return without_removed({"privacy": "plain", "start": "random", "class_counts": False, "order_weight": 0.0} | values)


def _kit_3(kit: Content) -> Content:
    terms = {"label_epsilon": None, "class_counts": False, "has_texts": False, "open_sample": 0} | kit["terms"]
    terms |= {"epsilon": 3.0, "delta": 1e-6, "one_visit": False}
    terms.pop("secure_sum", None)
    # Only kits that name these terms come from a release that had one visit.
    is_later = bool(kit["terms"].keys() & {"has_texts", "class_counts"})
    added = {"is_helper": False, "holders": [], "may_be_one_visit": is_later}
    return added | kit | {"terms": terms}


def whole_config(training_config: Content) -> Content:
    """The training settings in checkpoints and packed models used to leave these values out."""
    linear = {"question": "none", "dimensions": 24, "encoder_layers": "none"}
    loss = {"ordered": False, "order_weight": 0.0, "sam_radius": 0.0, "rate_decay": 0.0}
    return {"start": "random", "decision": "accuracy"} | linear | loss | without_removed(training_config)


def _packed_model_2(facts: Content) -> Content:
    return facts | {"recipe": whole_config(facts["recipe"])}


SETTINGS_STEPS: Steps[Content] = {1: _settings_2}
KIT_STEPS: Steps[Content] = {1: unchanged, 2: _kit_3}
PACKED_MODEL_STEPS: Steps[Content] = {1: _packed_model_2}


def earlier_fingerprints(terms: "Terms") -> set[str]:
    """What kits of versions 1 and 2 with these terms had as their fingerprint. Rosters and consents have stored it."""
    first = [terms.study, terms.task, terms.labels, terms.model.fingerprint, terms.privacy]
    noise = [] if terms.label_epsilon is None else [float(terms.label_epsilon)]
    later = {key: value for key in ("class_counts", "has_texts", "open_sample") if (value := getattr(terms, key))}
    return {digest(*first, *noise, *[each] * bool(each)) for each in (later, later | {"secure_sum": "anytime"})}
