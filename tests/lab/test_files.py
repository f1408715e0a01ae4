import csv
import json

import pytest

import flead as api
from tests.support.pools import QUICK, flags, write_pool


@pytest.fixture
def pool(tmp_path):
    return write_pool(tmp_path / "pool.csv", 40)


def records_of(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


@pytest.mark.slow
def test_a_path_a_frame_and_records_give_what_their_reading_gives(pool, tiny_model, tmp_path):
    records, settings = records_of(pool), {**QUICK, "model": str(tiny_model), "rounds": 1}
    frame, read = pytest.importorskip("pandas").DataFrame(records), api.read(pool)
    guesses = [{"text": record["text"], "label": record["label"]} for record in records[:40]]
    assert api.stats(str(pool)) == api.stats(frame) == api.stats(records) == api.stats(read)
    assert api.score(guesses, frame) == api.score(guesses, read)
    assert api.score(guesses, records[:40]).accuracy == 1

    hardware, plan = api.Hardware(threads=1), api.Plan(methods=["soft"], settings=settings)
    first, second = (
        api.simulate(labels, str(tmp_path / name), settings, hardware=hardware)
        for name, labels in {"frame": frame, "read": read}.items()
    )
    assert (first.checkpoint, first.reading.rows) == (second.checkpoint, 120)
    results = api.compare(frame[frame.index % 40 < 30], plan, test=frame[frame.index % 40 >= 30], hardware=hardware)
    assert [api.summary(results)[key]["rows"] for key in ("reading", "test_reading")] == [90, 30]
    assert "with 30 labels" in api.write_report(results, str(tmp_path / "report")).read_text("utf-8")
    audited = api.audit(records, settings, epsilons=[], hardware=hardware)
    for result in (api.stats(read), api.score(guesses, read), first, results, results.runs[0], results.corpus, audited):
        assert len(repr(result)) < 500


def test_labels_are_read_by_the_studys_aliases(pool, tiny_model):
    records = records_of(pool)
    settings = {"model": str(tiny_model), "aliases": {"typo": records[0]["label"]}}
    plan = api.Plan(methods=["majority-class"], settings=settings)
    results = api.compare([records[0] | {"label": "typo"}, *records[1:]], plan)
    assert results.corpus.labels == api.read(pool).labels


def test_a_command_says_how_it_read_the_file(flead, pool, tiny_model, tmp_path):
    report = api.read(pool).account
    command = ("compare", pool, "--methods=majority-class", "--out", tmp_path / "out", *flags(tiny_model))
    assert flead(*command).startswith(f"{report}\n")
    assert json.loads((tmp_path / "out/results.json").read_text())["reading"] == report.as_json()
