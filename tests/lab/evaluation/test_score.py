import json
import math

import pytest

from flead_common.tables import ReadOptions, read_pooled
from flead_lab.evaluation.scoring import score

VOTES = "id,text,label_1,label_2,label_3\n1,up,1,1,1\n2,level,0,0,1\n3,down,-1,-1,0\n"
SAID = "id,text,label,p_-1,p_0,p_1\n3,down,-1,0.5,0.25,0.25\n1,up,1,0,0.5,0.5\n2,level,1,0.25,0.25,0.5\n"
LOSS = (math.log(2) + 5 / 3 * math.log(2) + 4 / 3 * math.log(2)) / 3


@pytest.fixture
def scored(flead, tmp_path):
    def run(said, votes=VOTES, *flags, status=0):
        (tmp_path / "said.csv").write_text(said)
        (tmp_path / "votes.csv").write_text(votes)
        output = flead("score", tmp_path / "said.csv", tmp_path / "votes.csv", "--json", *flags, status=status)
        return " ".join(output.split()) if status else json.JSONDecoder().raw_decode(output)[0]

    return run


def without(table, column):
    return "\n".join(",".join(row[:column] + row[column + 1 :]) for row in (line.split(",") for line in table.split()))


def test_a_small_file_worked_out_by_hand(scored, flead, tmp_path):
    found = scored(SAID, VOTES, "--ordered")
    expected = {
        "accuracy": 2 / 3,
        "macro_f1": (1 + 0 + 2 / 3) / 3,
        "cross_entropy": LOSS,
        "dist_ce": (1 / 2 + 5 / 12 + 1 / 4) / 3,
        "wasserstein": (1 / 2 + (1 / 4 + 1 / 6) + (1 / 6 + 1 / 4)) / 3,
        "any_annotator": 1,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["by_label"]["0"]["predicted_as"] == {"-1": 0, "0": 0, "1": 1}
    assert (found["joined_on"], found["warnings"]) == ("id", [])
    assert f"{LOSS:.3f}" in flead("score", tmp_path / "said.csv", tmp_path / "votes.csv")
    assert score(tmp_path / "said.csv", read_pooled(tmp_path / "votes.csv", None, ReadOptions())).wasserstein is None


@pytest.mark.parametrize(
    ("said", "votes", "joined_on"),
    [
        (without(SAID, 0), VOTES, "text"),
        (SAID, without(VOTES, 0), "text"),
        (without(SAID, 1), VOTES, "id"),
        (SAID + SAID.split()[1], VOTES, "id"),
        (SAID.replace("\n2,", "\n1,"), VOTES.replace("\n2,", "\n1,"), "id"),
        (SAID.replace("level", "up"), VOTES.replace("level", "up"), "id"),
        (SAID.replace("p_1", "p_+1.0").replace(",", ";").replace("0.", "0,"), VOTES, "id"),
    ],
)
def test_the_join_does_not_change_the_scores(scored, said, votes, joined_on):
    found = scored(said, votes)
    assert (found["joined_on"], found["items"], found["cross_entropy"]) == (joined_on, 3, pytest.approx(LOSS))


def test_ids_of_another_file_are_noticed(scored):
    shuffled = SAID.replace("3,down", "2,down").replace("2,level", "3,level")
    assert "different texts" in scored(shuffled)["warnings"][0]
    assert scored(shuffled, VOTES, "--join", "text")["cross_entropy"] == pytest.approx(LOSS)


def test_items_on_one_side_only_are_counted(scored):
    found = scored(SAID.replace("3,down", "4,sideways"))
    assert (found["items"], found["missing"], found["unmatched"]) == (2, 1, 1)
    assert "'down'" in found["warnings"][0]


def test_labels_alone_are_certain_and_a_column_of_predictions_comes_before_label(scored):
    found = scored("id,label,prediction\n1,1,1\n2,0,1\n3,-1,-1\n")
    assert (found["accuracy"], found["cross_entropy"]) == pytest.approx((2 / 3, -math.log(1e-12) / 3))
    assert "no p_ columns" in found["warnings"][0]


def test_a_label_that_only_the_model_knows_keeps_its_probability(scored):
    found = scored("text,p_a,p_b,p_c\nup,0.25,0.25,0.5\ndown,0,1,0\n", "text,label\nup,a\ndown,b\n")
    assert (found["accuracy"], found["cross_entropy"]) == pytest.approx((1 / 2, math.log(4) / 2))


@pytest.mark.parametrize(("second", "is_offered"), [("b", False), ("bee", True)])
def test_an_alias_is_offered_only_if_an_annotators_label_has_no_match(scored, second, is_offered):
    found = scored("text,p_a,p_b,p_c\nup,1,0,0\ndown,0,1,0\n", f"text,label\nup,a\ndown,{second}\n")
    assert "'c'" in found["warnings"][0] and ("--alias" in found["warnings"][0]) == is_offered


def test_gold_decides_the_hard_metrics_and_votes_the_soft_ones(scored):
    votes = "text,label_1,label_2,gold\nup,a,a,b\n"
    found = scored("text,p_a,p_b\nup,0.25,0.75\n", votes, "--gold-column", "gold")
    assert (found["accuracy"], found["cross_entropy"]) == pytest.approx((1, math.log(4)))
    share = 1 / (1 + math.exp(-2))
    softened = scored("text,p_a,p_b\nup,0.25,0.75\n", votes, "--soft-target", "softmax")
    assert softened["cross_entropy"] == pytest.approx(-share * math.log(0.25) - (1 - share) * math.log(0.75))


def test_a_score_for_each_text_gives_each_pairs_chance(scored):
    pairs = "first,second,votes_first,votes_second\npun,sigh,3,1\n"
    found = scored(f"text,score\nsigh,1\npun,{1 + math.log(3)}\n", pairs, "--task", "preference")
    assert (found["accuracy"], found["dist_ce"]) == pytest.approx((1, 0))


@pytest.mark.parametrize(
    ("task", "votes", "said"),
    [
        (
            "token_tagging",
            "sentence,position,word,label\ndogs bark,1,dogs,N\ndogs bark,2,bark,V\n",
            "sentence,position,word,label,p_N,p_V\ndogs bark,2,bark,V,0.25,0.75\ndogs bark,1,dogs,N,0.75,0.25\n",
        ),
        (
            "span_classification",
            "text,span,label\ndogs bark,dogs,N\ndogs bark,bark,V\n",
            "text,label,p_N,p_V\ndogs [[bark]],V,0.25,0.75\n[[dogs]] bark,N,0.75,0.25\n",
        ),
        ("features", "f1,f2,label\n1,2,N\n3,4.5,V\n", "vector,label,p_N,p_V\n3 4.5,V,0.25,0.75\n1 2,N,0.75,0.25\n"),
        (
            "preference",
            "first,second,label\npun,sigh,first\nsigh,gag,second\n",
            "first,second,label,p_first,p_second,score_first,score_second\n"
            "sigh,gag,second,0.25,0.75,0,1.1\npun,sigh,first,0.75,0.25,1.1,0\n",
        ),
    ],
)
def test_the_other_tasks_are_joined_on_their_items(scored, task, votes, said):
    found = scored(said, votes, "--task", task)
    assert (found["items"], found["accuracy"], found["dist_ce"]) == (2, 1, 0.25)


@pytest.mark.parametrize(
    ("said", "words"),
    [
        (SAID.replace("0,0.5,0.5", "0,nan,0.5"), "row 3, column 'p_0': 'nan' is not a number"),
        (SAID.replace("0,0.5,0.5", "0,50,50"), "row 3: its probabilities"),
        (SAID.replace("0,0.5,0.5", "-1,1,1"), "row 3: its probabilities"),
        ("id,text\n1,up\n", "--prediction-column"),
        ("id,label\n7,1\n", "No prediction is for a labelled item"),
        ("id,label\n1,pos\n", "--alias"),
        ("label,p_0,p_1\n1,0,1\n", "not clear which item"),
        ("id,text,label\n", "no row with a prediction"),
    ],
)
def test_bad_predictions_are_explained(scored, said, words):
    assert words in scored(said, status=2)
