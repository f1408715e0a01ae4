from dataclasses import replace

import pytest

from flead_common.study.model_pin import pin_model
from flead_common.study.settings import Settings
from flead_server.storage.history import Record
from flead_server.storage.identity import changes, frozen_settings

SECURE = Settings(labels=("a", "b"), privacy="secure", has_texts=True)


def changed(settings, **values):
    pin = pin_model("mlp-2", None, None)
    return changes(Record(0, 0.0, pin, frozen_settings(settings), {}), replace(settings, **values), pin)


@pytest.mark.parametrize(
    ("key", "value"), [("privacy", "plain"), ("class_counts", False), ("has_texts", False), ("open_sample", 5)]
)
def test_what_annotators_agreed_to_is_frozen(key, value):
    assert changed(SECURE, **{key: value}) == {key: getattr(SECURE, key)}


def test_the_size_of_a_linear_head_is_frozen_only_where_there_is_one():
    assert not changed(SECURE, dimensions=5)
    assert changed(replace(SECURE, tuning="linear"), dimensions=5) == {"dimensions": 24}
