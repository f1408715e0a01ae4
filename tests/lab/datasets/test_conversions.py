"""The converted public sets keep their votes, and their splits share nothing."""

from itertools import combinations

import pytest

from flead_common.items.annotations import group_key
from flead_common.tables import ReadOptions, read_pooled
from flead_lab.datasets.conversions import CONVERSIONS

SPLITS = ("train", "dev", "test")


@pytest.fixture
def converted(shared_datasets, tmp_path):
    def convert(name, **tasks):
        CONVERSIONS[name](shared_datasets / name, tmp_path)
        paths = {tmp_path / f"{stem.replace('_', '-')}.csv": task for stem, task in tasks.items()}
        return [read_pooled(path, None, ReadOptions(task=task)) for path, task in paths.items()]

    return convert


def agreement_with_gold(pooled):
    given = [(item, label) for annotations in pooled.annotations.values() for item, label in annotations]
    return sum(pooled.items[item].gold == label for item, label in given) / len(given)


@pytest.mark.slow
def test_gimpel(converted):
    train, dev, spans = converted(
        "gimpel_pos", train="token_tagging", dev="token_tagging", spans_dev="span_classification"
    )
    assert (len(train.annotations), len(train.labels)) == (177, 12) and agreement_with_gold(dev) > 0.6
    assert not {item.texts.as_span.words for item in train.items} & {"@USER", "URL"}
    assert not {group_key(item.texts) for item in train.items} & {group_key(item.texts) for item in dev.items}
    assert [item.texts for item in spans.items] == [item.texts.as_span for item in dev.items]


def test_humour(converted):
    splits = converted("humour", **dict.fromkeys(SPLITS, "preference"))
    texts = [{text for item in split.items for text in item.texts} for split in splits]
    assert len(texts[0]) == 2418 and not any(one & other for one, other in combinations(texts, 2))
    assert splits[0].is_anonymous and splits[0].counts["first"] / splits[0].labelled == pytest.approx(0.5, abs=0.02)


def test_labelme(converted):
    [train] = converted("labelme", train="features")
    assert (len(train.items), len(train.annotations), train.labelled) == (1000, 59, 2547)
    assert len(train.items[0].texts[0].split()) == 512 and agreement_with_gold(train) > 0.7


@pytest.mark.slow
def test_cifar10h(converted):
    splits = converted("cifar10h", **dict.fromkeys(SPLITS, "images"))
    assert [len(split.items) for split in splits] == [7000, 1000, 2000]
    assert sum(split.labelled for split in splits) == 511_000 and agreement_with_gold(splits[1]) > 0.9
