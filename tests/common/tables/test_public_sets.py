"""The counts that the sets' publishers state. The files are not part of the project."""

from pathlib import Path

import pytest

DATASETS = Path(__file__).resolve().parents[4] / "shared" / "datasets"
SPANISH = DATASETS / "sentimp/sp_extended_without_discarded.csv"
SCALE = ("-1", "0", "1")
pytestmark = pytest.mark.skipif(not DATASETS.is_dir(), reason="needs ../shared/datasets")


def test_one_annotator_of_sentimp(files):
    reading = files.read(SPANISH, SCALE, label_columns=("label_2",))
    assert (reading.labelled, reading.counts) == (417, {"-1": 245, "0": 63, "1": 109})


def test_the_typos_of_sentimp(files):
    assert files.refusal(SPANISH, SCALE, label_columns=("label_4",)).count("column 'label_4': '--1'") == 2
    aliased = files.read(SPANISH, SCALE, label_columns=("label_4",), aliases=[("--1", "-1")])
    discarded = files.read(SPANISH, SCALE, label_columns=("label_4",), discard=["--1"])
    assert aliased.counts["-1"] == discarded.counts["-1"] + 2


def test_label_studio(files):
    reading = files.read(DATASETS / "exports/labelstudio_json_text_sentiment.json", ("positive", "negative"))
    assert reading.counts == {"positive": 10, "negative": 10}


def test_prodigy(files):
    pooled = files.pooled(DATASETS / "exports/prodigy_textcat_multi_annotator.jsonl")
    assert pooled.counts == {"accept": 1705, "reject": 1388}
    assert pooled.account.skipped["ignored in Prodigy"].count == 279


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_doccano(files, kind):
    path = DATASETS / f"exports/doccano_legacy_classification.{kind}"
    assert files.read(path, aliases=[("15", "neg"), ("17", "pos")]).counts == {"pos": 2, "neg": 1}


@pytest.mark.parametrize(
    ("name", "items", "annotators", "labels", "has_gold"),
    [
        ("sentimp/uk_extended_without_discarded.csv", 480, 3, 3, True),
        ("convabuse/ConvAbuseEMNLPfull.csv", 4185, 8, 5, False),
        ("lewidi2023/ConvAbuse_train.json", 2398, 8, 5, False),
        ("lewidi2023/HS-Brexit_train.json", 784, 6, 2, True),
        ("lewidi2023/MD-Agreement_test.json", 3057, 246, 2, True),
        ("lewidi2025/Paraphrase_train.json", 400, 4, 11, False),
        ("lewidi2025/CSC_train.json", 5628, 872, 6, False),
    ],
)
def test_items_and_annotators(files, name, items, annotators, labels, has_gold):
    pooled = files.pooled(DATASETS / name)
    assert (len(pooled.items), len(pooled.annotations), len(pooled.labels)) == (items, annotators, labels)
    assert {item.gold is not None for item in pooled.items} == {has_gold}
    # In ConvAbuse's first release, people met some conversations twice.
    assert ["28 times" in warning for warning in pooled.warnings] == [True] * name.startswith("convabuse")


def test_convabuse_with_its_columns_named(files):
    turns = ("prev_agent", "prev_user", "agent", "user")
    path = DATASETS / "convabuse/ConvAbuseEMNLPfull.csv"
    scale = tuple(f"is_abuse.{label}" for label in range(-3, 2))
    names = {"id_column": "conv_id", "annotator_column": "annotator_id"}
    pooled = files.pooled(path, text_columns=turns, label_columns=scale, **names)
    assert (len(pooled.items), len(pooled.annotations)) == (4185, 8)
