"""`predict` keeps one chunk of a file in memory, and gives what it would give for the whole."""

import csv
import json
import tracemalloc

import pytest

from flead import UserError, predict
from flead.api import predicting
from flead.cli.commands import predict as command
from flead_common.learning import devices
from flead_common.learning.predictor import Predictor
from flead_common.learning.tasks.task import open_task
from flead_common.tables import ReadOptions, read_items
from flead_common.tables.formats import detect, text_files
from tests.support.tiny import LABELS, labelled

TEXTS = [f'{text}, "é"' for text, _ in labelled(60)]
RECORDS = [{"id": f"n{number}", "text": text} for number, text in enumerate(TEXTS)]
CSV = "id,text\r\n" + "".join(
    '{},"{}\nmore"\r\n'.format(each["id"], each["text"].replace('"', '""')) for each in RECORDS
)
FILES = {
    "quoted.csv": (CSV.encode("utf-8-sig"), True),
    "lines.txt": ("\n".join(TEXTS).encode(), True),
    "stray.tsv": (("id\ttext\n" + "1\tthe film\n" * 40 + '2\t"the\n3\tbook"s\n' + "4\ta trip\n" * 40).encode(), True),
    "late-key.jsonl": ("\n".join(map(json.dumps, [{"text": "a"}] * 30 + RECORDS)).encode(), True),
    "list.json": (json.dumps(RECORDS, indent=1).encode(), False),
    "late-accent.csv": (("text\n" + "the film\n" * 80 + "café crème\n").encode("cp1252"), False),
    "wide.csv": (CSV.encode("utf-16"), False),
    "hinted.csv": (f"sep=,\r\n{CSV}".encode(), False),
    "fenced.csv": (f"```csv\n{CSV}```".encode(), False),
}


@pytest.fixture(scope="module")
def model(tiny_model, tmp_path_factory):
    open_task("text_classification", tiny_model, LABELS).save(folder := tmp_path_factory.mktemp("model"))
    return folder


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setattr(devices, "ALL_CORES", 1)


def count_small_files_as_large(monkeypatch):
    monkeypatch.setattr(detect, "_LARGE", 500)
    monkeypatch.setattr(text_files, "_BLOCK", 251)


@pytest.mark.parametrize("name", FILES)
def test_a_large_file_gives_the_same_items_as_a_small_one(name, tmp_path, monkeypatch):
    (content, is_streamed), path, loaded = FILES[name], tmp_path / name, []
    path.write_bytes(content)
    whole = read_items(path, ReadOptions())
    count_small_files_as_large(monkeypatch)
    monkeypatch.setattr(type(path), "read_bytes", lambda _: loaded.append(name) or content)
    streamed = read_items(path, ReadOptions())
    assert len(whole) >= 60 and streamed == whole and streamed.warnings == whole.warnings
    assert loaded == [name] * (not is_streamed)


def test_a_file_that_changes_while_it_is_streamed_is_refused(tmp_path, monkeypatch):
    count_small_files_as_large(monkeypatch)
    (path := tmp_path / "texts.csv").write_text(CSV, "utf-8")

    def take(items):
        path.write_text("text\nthe film\n")
        list(items)

    with pytest.raises(UserError, match="changed while it was being read"):
        predicting.stream_items(path, ReadOptions(), take)


@pytest.mark.parametrize("suffix", ["txt", "jsonl"])
def test_reading_keeps_no_more_of_a_longer_file(model, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(predicting, "_CHUNK", 50)
    text, peaks = "the film " * 100, []
    for count in (2000, 4000):
        (path := tmp_path / f"{count}.{suffix}").write_text(
            f"{json.dumps({'text': text}) if suffix == 'jsonl' else text}\n" * count
        )
        tracemalloc.start()
        with predicting.items_for(model, path, None) as items:
            assert sum(map(len, items.chunks())) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.1 * 2000 * len(text)


def test_chunks_change_neither_the_records_nor_the_warnings(model, monkeypatch, caplog):
    records = [{"text": " "}] * 4 + [{"text": text} for text in [*TEXTS[:5], "the " * 99] * 2] + RECORDS[:1]
    records = [{"id": "", "note": "x"} | record for record in records]
    options = ReadOptions(text_columns=("text",))
    whole, warned = predict(model, records, options=options), list(caplog.messages)
    caplog.clear()
    monkeypatch.setattr(predicting, "_CHUNK", 3)
    assert predict(model, records, options=options) == [pytest.approx(record, abs=1e-5) for record in whole]
    assert caplog.messages == warned and "2 of 13 texts are cut" in warned[-1]
    assert [record["id"] for record in whole] == [""] * 16 + ["n0"]


def test_progress_covers_all_chunks_and_a_failure_leaves_the_earlier_file(flead, model, tmp_path, monkeypatch):
    (texts := tmp_path / "texts.csv").write_text(CSV, "utf-8")
    monkeypatch.setattr(predicting, "_CHUNK", 25)
    shown, out, columns = [], tmp_path / "out.csv", Predictor.columns
    monkeypatch.setattr(command.Console, "progress", lambda _, stage, *amounts: shown.append(amounts))
    flead("predict", model, texts, "--out", out)
    assert shown == sorted(shown) and {(0, 60), (25, 60), (50, 60)} <= set(shown)
    with out.open(encoding="utf-8-sig", newline="") as file:
        assert [row["id"] for row in csv.DictReader(file)] == [record["id"] for record in RECORDS]

    def failing(self, items, progress):
        if len(items) == 10:
            raise UserError("The last chunk fails.")
        return columns(self, items, progress)

    earlier, files = out.read_bytes(), set(tmp_path.iterdir())
    monkeypatch.setattr(Predictor, "columns", failing)
    assert "last chunk" in flead("predict", model, texts, "--out", out, status=2)
    assert (out.read_bytes(), set(tmp_path.iterdir())) == (earlier, files)
