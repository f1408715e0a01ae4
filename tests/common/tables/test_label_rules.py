import re

import pytest

from flead_common.errors import UserError
from flead_common.study.labels import LabelRules, label_key

SCALE = ("-1", "0", "1")


@pytest.mark.parametrize(
    ("cell", "key"),
    [
        ("1.0", "1"),
        ("1,0", "1"),
        ("+1", "1"),
        ("１", "1"),
        ("1.0E+00", "1"),
        ("10", "10"),
        ("−1", "-1"),
        ("–1,00", "-1"),
        ("-0.0", "0"),
        ("0,50", "0.5"),
        ("1,000", "1,000"),
        ("--1", "--1"),
        (" Not\xa0 Sure\u200b", "not sure"),
        ("NaN", "nan"),
    ],
)
def test_spellings_share_a_key(cell, key):
    assert label_key(cell) == key


@pytest.mark.parametrize(
    ("rules", "key"),
    [
        ({"labels": ("yes",)}, "labels"),
        ({"labels": ("Yes", "yes")}, "labels"),
        ({"labels": ("1", "1.0")}, "labels"),
        ({"labels": ("a", "\u200b")}, "labels"),
        ({"labels": ("a", "b"), "aliases": {"A": "b"}}, "aliases"),
        ({"labels": ("a", "b"), "aliases": {"c": "a", "C": "b"}}, "aliases"),
        ({"labels": ("a", "b"), "aliases": {"c": "d"}}, "aliases"),
        ({"labels": ("a", "b"), "discard": ("B",)}, "discard"),
        ({"labels": ("a", "b"), "aliases": {"x": "a"}, "discard": ("x",)}, "discard"),
    ],
)
def test_rules_that_no_file_could_follow_are_refused_by_key(rules, key):
    with pytest.raises(UserError, match=f"^{key}: "):
        LabelRules(**rules)


def test_an_alias_may_repeat_its_own_label():
    assert LabelRules(("a", "b"), {"A": "a"}).meanings() == {"a": "a", "b": "b"}


def test_none_na_and_zero_are_labels_and_a_blank_is_not(files):
    reading = files.read("text,label\na,None\nb,NA\nc,0\nd,\ne, \n", ("None", "NA", "0"))
    assert reading.counts == {"None": 1, "NA": 1, "0": 1}
    assert reading.report.skipped["not yet labelled"].first_rows == [5, 6]


def test_labels_come_out_as_the_study_spells_them(files):
    rules = LabelRules(("Yes", "No"), {"y": "Yes"}, ("x",))
    reading = files.read("text,label\na, YES\nb,Y\nc,X\nd,nope\ne,?\n", rules, aliases=[("nope", "no")], discard=["?"])
    assert reading.counts == {"Yes": 2, "No": 1}
    assert reading.report.skipped["marked to be left out"].count == 2


def test_each_unknown_label_is_placed_and_given_the_nearest(files):
    message = files.refusal('text,label\n"two\nlines",--1\nb,0\nc,3\n', SCALE)
    assert re.search(r"row 2, column 'label': '--1' .*'-1'", message)
    assert "row 4, column 'label': '3' is not a label. Its text" in message
    assert "--alias=3" not in message
    assert "--alias=--1=-1" in message


def test_an_alias_flag_must_lead_to_a_label(files):
    assert "'maybe' is not a label" in files.refusal("text,label\n", aliases=[("m", "maybe")])


def test_inferred_labels_are_sorted_by_value_and_slips_are_pointed_out(files):
    cells = ["10", "2.0", "-1"] * 12 + ["--1"]
    pooled = files.pooled("text,label\n" + "".join(f"t{at},{cell}\n" for at, cell in enumerate(cells)))
    assert pooled.labels == ("-1", "2", "10", "--1")
    assert "--alias=--1=-1" in pooled.warnings[0]
