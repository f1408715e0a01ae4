"""Which round is exported, and what `export` and `predict` refuse."""

import csv

import pytest
from safetensors.numpy import load_file

from flead_common.averaging.mean import rounds_to_average
from flead_common.scoring.sums import Sums
from flead_server.storage.history import CurvePoint, Record


def record(last, losses, labels=20, tuning="lora"):
    """`losses` are those of rounds 0, 1 and so on. A pair gives a round's own number of labels too."""
    scored = [each if isinstance(each, tuple) else (each, labels) for each in losses]
    curve = [
        CurvePoint.of(number, dict.fromkeys("ab", Sums(n, 0, n * loss))) for number, (loss, n) in enumerate(scored)
    ]
    return Record(last, 0.0, None, {"tuning": tuning, "task": "text_classification"}, {}, curve=tuple(curve))


@pytest.mark.parametrize(
    ("history", "best"),
    [
        (record(3, [0.1, 0.9, 0.5, 0.7]), 2),
        (record(3, [1.0, 0.9, 0.5, 0.7], labels=5), 3),
        (record(3, [1.0, 0.9, 0.5, (0.7, 21)]), 3),
        (record(3, [1.0, 0.9, 0.5]), 3),
        (record(3, [1.0, 0.5, 0.9]), 1),
        (record(3, []), 3),
        (record(3, [1.0, 0.5, 0.9], tuning="linear"), 3),
    ],
    ids=["lowest", "too few labels", "set changed", "still falling", "rising", "no holdout", "closed form"],
)
def test_the_best_round(history, best):
    assert history.best_round(range(4))[0] == best


@pytest.mark.parametrize(
    ("chosen", "most", "stored", "averaged"),
    [
        (6, 3, range(7), [4, 5, 6]),
        (6, 1, range(7), [6]),
        (4, 9, range(7), [3, 4]),
        (6, 3, {4, 6}, [4, 6]),
        (1, 3, {0}, [1]),
    ],
)
def test_the_rounds_that_are_averaged(chosen, most, stored, averaged):
    assert rounds_to_average(chosen, most, stored) == averaged


def test_pruning_keeps_what_the_best_round_is_averaged_with():
    history = record(12, [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, *[0.9] * 5])
    assert history.rounds_to_keep(2) == {0, 6, 11, 12}
    assert history.rounds_to_keep(2, 3) == {0, 4, 5, 6, 10, 11, 12}


def test_an_export_is_the_mean_of_the_last_rounds(tiny_study, flead, tmp_path):
    study = tiny_study("ana", privacy="plain", min_annotators=1, rounds=6, averaged_rounds=3)
    study.server()
    ana = study.scripted("ana")
    for number in range(1, 7):
        ana.answer(number, step=1.0, labels=0, correct=0, loss=0.0)
    study.wait_for_round(6)

    def bias(name, *flags):
        said = flead("export", study.folder.path, tmp_path / name, *flags)
        return said, load_file(tmp_path / name / "model.safetensors")["classifier.bias"].mean()

    assert "rounds 4, 5" in flead("status", study.folder.path)
    said, mean = bias("mean")
    assert "rounds 4, 5" in said
    assert (mean, bias("last", "--round=last")[1]) == pytest.approx((5, 6))
    (study.folder.checkpoints / "round-000004" / "weights.safetensors").write_bytes(b"")
    _, mean = bias("damaged")
    assert "round 4 " in flead.stderr and "weights.safetensors" in flead.stderr
    assert mean == pytest.approx(5.5)
    study.folder.study_yaml.write_text("rounds: many")
    _, mean = bias("unreadable")
    assert "an export is one round" in flead.stderr
    assert mean == pytest.approx(6)


def test_export_skips_damage_and_overwrites_nothing(tiny_study, flead, tmp_path):
    study = tiny_study("ana", "bo", privacy="plain", rounds=2, labels="-1,0,=1")
    path = study.folder.path
    assert "nothing to export" in flead("export", path, tmp_path / "none", status=2)
    study.server()
    for number in (1, 2):
        for name in ("ana", "bo"):
            study.scripted(name).answer(number, step=0.01, labels=0, correct=0, loss=0.0)
    study.wait_for_round(2)
    assert "round 2 " in flead("export", path, tmp_path / "last")
    assert len({file.stat().st_mode for file in (tmp_path / "last").iterdir()}) == 1
    assert "already exists" in flead("export", path, tmp_path / "last", status=2)
    (tmp_path / "last" / "notes.txt").write_text("mine")
    flead("export", path, tmp_path / "last", "--round=1", "--force")
    assert "model of round 1 " in (tmp_path / "last" / "README.md").read_text(encoding="utf-8")
    assert (tmp_path / "last" / "notes.txt").read_text() == "mine"
    assert "not an exported model" in flead("export", path, study.settings.model, "--force", status=2)
    assert " 0, 1, 2." in flead("export", path, tmp_path / "none", "--round=7", status=2)
    (study.folder.checkpoints / "round-000002" / "weights.safetensors").write_bytes(b"")
    assert "damaged" in flead("export", path, tmp_path / "none", "--round=2", status=2)
    assert "round 1 " in flead("export", path, tmp_path / "whole")
    assert not (tmp_path / "none").exists()

    texts = tmp_path / "texts.csv"
    texts.write_text("id,text\n007,=great()\nb,the film\nc,the film\n")
    flead("predict", tmp_path / "whole", texts, "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "text", "label", "p_-1", "p_0", "p_=1"]
    assert [row[:2] for row in rows] == [["007", "'=great()"], ["b", "the film"], ["c", "the film"]]
    assert sum(map(float, rows[0][3:])) == pytest.approx(1, abs=1e-12)
    flead("predict", tmp_path / "whole", texts, "--out", tmp_path / "out.csv")
    for out, words in ((study.labels("ana"), "not earlier predictions"), (tmp_path / "out.xlsx", "are CSV")):
        assert words in flead("predict", tmp_path / "whole", texts, "--out", out, status=2)
    assert "would be lost" in flead("predict", tmp_path / "whole", texts, "--out", texts, status=2)
    assert "'flead export'" in flead("predict", study.settings.model, texts, "--out", tmp_path / "x", status=2)
