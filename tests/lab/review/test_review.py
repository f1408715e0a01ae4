import csv
import json

import numpy as np
import openpyxl
import pytest
from scipy.stats import binomtest

from flead_lab.evaluation.results import Corpus, Results, Run
from flead_lab.report import write_report
from flead_lab.review import FILE, sign_test

# The gold label is always 'a'. FLEAD is right on item 0 and the vote on item 1; on item 2 they make the same mistake.
OURS, THEIRS = [0, 1, 1] + [1] * 12, [2, 0, 1] + [2] * 12


def compared(folder, **predictions):
    texts = [(f"=text {item}",) for item in range(15)]
    votes = np.array([(item, 0, 0) for item in range(15)])
    corpus = Corpus(("a", "b", "c"), ("ann",), texts, votes, np.zeros(15, np.int64))
    runs = [Run(method=name, items=np.arange(15), probabilities=np.eye(3)[said]) for name, said in predictions.items()]
    return write_report(Results(name="x", corpus=corpus, runs=runs), folder).parent


@pytest.fixture
def report(tmp_path):
    return compared(tmp_path / "report", flead=OURS, majority=THEIRS)


@pytest.fixture
def rated(flead, report, tmp_path):
    """A sheet in which each proposed label has the given rating, and whose rows were then reversed."""

    def make(name, **ratings):
        flead("review", "sheet", report, "--out", path := tmp_path / name)
        book = openpyxl.load_workbook(path)
        rows = list(book.active.iter_rows(min_row=2, values_only=True))
        book.active.delete_rows(2, len(rows))
        for identity, _, label, _ in rows[::-1]:
            book.active.append([identity, "text", label, ratings.get(label)])
        book.save(path)
        return path

    return make


def test_the_sheet_has_the_shared_mistakes_and_does_not_tell_whose(flead, report, tmp_path):
    swapped = compared(tmp_path / "swapped", flead=THEIRS, majority=OURS)
    for folder in (report, swapped):
        assert "25 labels to rate, on 13 items" in flead("review", "sheet", folder, "--out", folder / "sheet.csv")
    assert (report / "sheet.csv").read_bytes() == (swapped / "sheet.csv").read_bytes()
    rows = list(csv.DictReader((report / "sheet.csv").read_text("utf-8-sig").splitlines()))
    assert list(rows[0]) == ["id", "text", "proposed label", "rating"]
    assert {row["text"] for row in rows} == {f"'=text {item}" for item in range(2, 15)}
    assert {row["proposed label"] for row in rows} == {"b", "c"}
    assert "on 4 items" in flead("review", "sheet", report, "--out", tmp_path / "few.xlsx", "--items", 4)


def test_two_raters_are_averaged(flead, report, rated):
    sheets = rated("one.xlsx", b="agree", c="Disagree"), rated("two.xlsx", b="P", c="partly agree")
    found = json.loads(flead("review", "score", report, *sheets, "--json"))
    assert found["methods"]["flead"] == {"agree": 0.5, "partly agree": 0.5, "disagree": 0}
    assert found["methods"]["majority"] == pytest.approx({"agree": 1 / 26, "partly agree": 0.5, "disagree": 12 / 26})
    assert (found["items"], found["preferred"], found["p"]) == (13, {"flead": 12, "majority": 0}, 2 / 2**12)
    assert "agree more with the vote's" in flead("review", "score", report, rated("three.xlsx", b="D", c="A"))


def test_an_item_counts_only_when_both_its_labels_are_rated(flead, report, rated):
    output = flead("review", "score", report, rated("half.xlsx", b="agree"))
    assert "1 item, 1 rater" in output and "cannot tell them apart" in output
    assert "12 rows unrated" in flead.stderr


def test_slips_are_explained_and_ratings_are_not_overwritten(flead, report, rated, tmp_path):
    assert "'maybe'" in flead("review", "score", report, rated("odd.xlsx", b="maybe"), status=2)
    assert "no item is rated" in flead("review", "score", report, blank := rated("blank.xlsx"), status=2)
    assert "--force" in flead("review", "sheet", report, "--out", blank, status=2)
    other = compared(tmp_path / "other", flead=THEIRS, majority=THEIRS)
    assert "none of this report's" in flead("review", "score", other, blank, status=2)
    assert FILE in flead("review", "score", tmp_path, blank, status=2)
    assert "flead,majority" in flead("review", "score", compared(tmp_path / "alone", flead=OURS), blank, status=2)
    (report / "mistakes.json").write_text('{"version": 2}')
    assert "newer" in flead("review", "score", report, blank, status=2)


@pytest.mark.parametrize(("wins", "losses"), [(1, 0), (7, 7), (3, 11), (700, 600), (25_300, 25_000)])
def test_the_sign_test_is_scipys(wins, losses):
    assert sign_test(wins, losses) == pytest.approx(binomtest(wins, wins + losses).pvalue)
