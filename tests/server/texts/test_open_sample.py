import math
import random
from dataclasses import asdict, replace

import numpy as np
import pytest

import flead
from flead.terminal.status_text import status_lines
from flead_client.state import StateFolder
from flead_client.texts.assignment import AssignmentClient
from flead_common.averaging.optimizer import MODEL
from flead_common.errors import OutsideTerms, UserError
from flead_common.study.kit import Kit
from flead_common.texts.tally import most_blanks
from flead_server.events import Events
from flead_server.storage import stored
from flead_server.texts.files import TextFiles
from flead_server.texts.open_sample import (
    OpenPredictions,
    OpenSampleReport,
    OpenSampleScores,
    OpenTotals,
    read_agreements,
)
from flead_server.texts.service import TextService

NAMES = ("ana", "bo", "cy")
VOTES = [("good", "good", "good"), ("good", "bad", None), ("bad", "bad", "good"), ("bad", "bad", "bad")]


def voted(texts_study, votes, **settings):
    study = texts_study(*NAMES, open_sample=len(votes), overlap=1, labels="good,bad", **settings)
    with study.operator.serve():
        study.annotators = [study.annotator(name) for name in NAMES]
    study.opened = sorted(
        (item for item in study.annotators[0].current.items if item.is_open), key=lambda item: item.key
    )
    for annotator, own in zip(study.annotators, zip(*votes, strict=True), strict=True):
        annotator.votes.update({item.key: "good" for item in annotator.current.items})
        annotator.votes.update(zip([item.key for item in study.opened], own, strict=True))
    study.tallies = TextService(study.folder, study.operator.settings, Events()).tallies
    return study


@pytest.fixture
def study(texts_study):
    return voted(texts_study, VOTES)


def summed(study):
    tally, length = study.tallies.ballot()
    total = sum(each.tally(tally) for each in study.annotators)
    assert len(total) == length
    study.tallies.receive(total, NAMES)
    return tally


def agreement(study):
    (report,) = read_agreements(study.folder, study.operator.settings)
    return report


def test_it_goes_to_everyone_and_is_never_trained_on(study):
    for annotator in study.annotators:
        assert len(annotator.current.items) == 4 + 12 and len(annotator.examples()) == 12
        assert not {each.texts for each in annotator.examples()} & {item.texts for item in study.opened}


def test_before_done_only_a_full_ballot_for_the_announced_items_is_given(study):
    ana, (tally, _) = study.annotators[0], study.tallies.ballot()
    assert ana.tally(tally) is not None and ana.tally("another") is None
    del ana.votes[study.opened[2].key]
    assert ana.open_left == 1 and ana.tally(tally) is None


def test_a_blank_costs_one_item_whose_votes_nobody_can_read(study):
    ana, (tally, _) = study.annotators[0], study.tallies.ballot()
    del ana.votes[study.opened[0].key]
    ana.say_done()
    first, second = (sum(each.tally(tally) for each in study.annotators).reshape(4, 3) for _ in range(2))
    assert first[0].min() > 30_000 and (first[0] != second[0]).any() and (first[1:] == second[1:]).all()
    summed(study)
    report = agreement(study)
    # Of the other items' 8 votes, 2 are good and 6 bad, and the coincidences of the two labels add up to 4.
    assert (report.items, report.left_blank) == (3, 1)
    assert report.krippendorff_alpha == pytest.approx(1 - 7 * 4 / (2 * 2 * 6))
    assert "1 more left out, since someone left it blank" in " ".join(status_lines(study.operator.status()))


def test_a_sample_with_a_blank_on_every_item_has_no_figures(study):
    for annotator, blanks in zip(study.annotators, (study.opened[:2], study.opened[2:]), strict=False):
        for item in blanks:
            del annotator.votes[item.key]
        annotator.say_done()
    summed(study)
    report = study.operator.status().agreement
    assert (report.items, report.left_blank, report.krippendorff_alpha) == (0, 4, None)


@pytest.mark.parametrize(("annotators", "allowed"), [(3, 29), (4, 3), (15, 1), (50, 0)])
def test_in_a_crowd_blanks_cannot_cost_most_of_the_sample(annotators, allowed):
    assert most_blanks(30, annotators) == allowed


def test_the_totals_give_the_agreement_that_is_worked_out_by_hand(study):
    assert not read_agreements(study.folder, study.operator.settings)
    summed(study)
    report = agreement(study)
    # Of 11 votes, 5 are good and 6 bad, and the coincidences of the two labels add up to 4.
    assert report.krippendorff_alpha == pytest.approx(1 - 10 * 4 / (2 * 5 * 6))
    assert (report.items, report.annotators, report.unsure_share) == (4, 3, pytest.approx(1 / 12))
    assert [(each.text, each.votes, each.unsure) for each in report.contested] == [
        (study.opened[1].texts[0], {"good": 1, "bad": 1}, 1),
        (study.opened[2].texts[0], {"good": 1, "bad": 2}, 0),
    ]
    table = flead.read(TextFiles(study.folder).totals_table(1))
    assert flead.stats(table).krippendorff_alpha == pytest.approx(report.krippendorff_alpha)


def test_the_votes_are_summed_once_for_life(study):
    assert study.tallies.ballot() and study.tallies.is_wanted()
    tally, files = summed(study), TextFiles(study.folder)
    before = files.totals(1).read_bytes()
    study.operator.add(["one more"])
    study.made.invite("late")
    again = TextService(study.folder, study.operator.settings, Events()).tallies
    assert again.ballot()[0] == tally
    again.receive(np.zeros(12), NAMES)
    assert not again.is_wanted() and files.totals(1).read_bytes() == before


def test_a_model_is_scored_on_each_item_for_as_long_as_its_checkpoint_stands(study):
    summed(study)
    files = TextFiles(study.folder)
    rows = dict(zip(stored.read(files.totals(1), OpenTotals).items, [[0.8, 0.2]] * 2 + [[0.2, 0.8]] * 2, strict=True))
    chosen = dict(zip(rows, ["good", "good", "bad", "bad"], strict=True))
    stored.store(files.predictions, asdict(OpenPredictions(0, study.made.store.record(0).hashes[MODEL], rows, chosen)))
    scores = agreement(study).model
    # The items' shares of votes for the model's choice are 1, 1/2, 2/3 and 1. Those for good are 1, 1/2, 1/3 and 0.
    assert scores.cross_entropy == pytest.approx(-(19 * math.log(0.8) + 5 * math.log(0.2)) / 24)
    assert scores.baseline_cross_entropy == pytest.approx(-(11 * math.log(11 / 24) + 13 * math.log(13 / 24)) / 24)
    stored.store(files.predictions, asdict(OpenPredictions(0, "another", rows, chosen)))
    assert agreement(study).model is None


def test_label_sets_are_counted_as_a_yes_or_no_to_each_label(texts_study):
    votes = [("bad;good", "good", "none"), ("bad", None, "none"), ("none", "none", "none")]
    study = voted(texts_study, votes, task="multi_label")
    assert study.annotators[2].tally(study.tallies.ballot()[0]).any(), "zeros would not count as a ballot"
    summed(study)
    files = TextFiles(study.folder)
    numbers = stored.read(files.totals(1), OpenTotals).items
    rows = dict(zip(numbers, [[0.8, 0.2], [0.2, 0.8], [0.2, 0.2]], strict=True))
    chosen = dict(zip(numbers, ["good", "bad", "none"], strict=True))
    stored.store(files.predictions, asdict(OpenPredictions(0, study.made.store.record(0).hashes[MODEL], rows, chosen)))

    report = agreement(study)
    # Each label has 2 yes and 6 no. Their coincidences add up to 2 for good, and to 4 for bad.
    assert report.alpha_by_label == pytest.approx({"good": 1 - 7 * 2 / 24, "bad": 1 - 7 * 4 / 24})
    assert report.krippendorff_alpha == pytest.approx(1 - 7 * 3 / 24)
    assert [each.votes for each in report.contested] == [{"good": 2, "bad": 1}, {"good": 0, "bad": 1}]
    assert report.model.accuracy == pytest.approx(2 / 3)
    assert report.model.cross_entropy == pytest.approx(-(29 * math.log(0.8) + 7 * math.log(0.2)) / 36)


@pytest.mark.parametrize("task", ["text_classification", "multi_label"])
def test_status_and_flead_score_give_the_same_figures(texts_study, task):
    draw, sets = random.Random(0), ["none", "bad;good"] * (task == "multi_label")
    votes = [draw.choices(["good", "bad", None, *sets], k=3) for _ in range(24)]
    summed(study := voted(texts_study, [(None,) * 3, *votes], task=task))
    files, rows, chosen, table = TextFiles(study.folder), {}, {}, []
    for number in stored.read(files.totals(1), OpenTotals).items:
        good = draw.random()
        rows[number], chosen[number] = [good, 1 - good], "good" if good > 0.5 else "bad"
        table.append({"text": f"text {number}", "label": chosen[number], "p_good": good, "p_bad": 1 - good})
    stored.store(files.predictions, asdict(OpenPredictions(0, study.made.store.record(0).hashes[MODEL], rows, chosen)))
    shown = study.operator.status().agreement.model
    pooled = [
        {"text": item.texts[0], "annotator": name, "label": vote}
        for item, own in zip(study.opened[1:], votes, strict=True)
        for name, vote in zip(NAMES, own, strict=True)
        if vote
    ]
    scored = flead.score(table, pooled if sets else files.totals_table(1), task=task)
    for name in ("cross_entropy", "accuracy", "macro_f1"):
        assert getattr(shown, name) == pytest.approx(getattr(scored, name))


def test_a_later_sample_keeps_to_the_kit_and_waits_for_the_one_before(study):
    more = [f"more {number}" for number in range(9)]
    for size, texts, why in [
        (5, more, "agreed to open_sample: 4"),
        (2, more[:2], "none of"),
        (2, more, "one at a time"),
    ]:
        with pytest.raises(UserError, match=why):
            study.operator.add(texts, open_sample=size)
    summed(study)
    assert study.operator.add(more, open_sample=3).added == 9
    ana, kit = study.annotators[0], Kit.read(study.made.kit("ana"))
    with study.operator.serve():
        earlier = AssignmentClient(replace(kit, may_be_one_visit=True), StateFolder(kit, study.made.path / "old"), dict)
        with pytest.raises(OutsideTerms, match="your kit allows one"):
            earlier.sync()
        ana.sync()
    assert (list(map(len, ana.current.samples)), ana.open_left) == ([4, 3], 3)


def test_a_removed_text_leaves_the_ballot_valid_and_the_table_without_it(study):
    tally, (first, second) = study.tallies.ballot(), (item.texts[0] for item in study.opened[:2])
    study.operator.remove(first)
    with study.operator.serve():
        for annotator in study.annotators:
            annotator.sync()
    assert study.tallies.ballot() == tally and study.annotators[0].tally(tally[0])[:3].min() > 30_000
    summed(study)
    study.operator.remove(second)
    report = agreement(study)
    assert (report.items, report.left_blank, report.krippendorff_alpha) == (2, 0, pytest.approx(0))
    assert [each.texts for each in flead.read(TextFiles(study.folder).totals_table(1)).items] == [
        item.texts for item in study.opened[2:]
    ]


@pytest.mark.parametrize(("cross_entropy", "warnings"), [(0.452, 1), (0.44, 0)])
def test_a_model_within_a_hundredth_of_guessing_on_the_sample_gets_a_warning(cross_entropy, warnings):
    scores = OpenSampleScores(1, cross_entropy, 0.454, 0.7, 0.0)
    assert len(OpenSampleReport(25, 6, 0.3, 0.0, [], scores).warnings) == warnings
